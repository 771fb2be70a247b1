"""Joins an MLIR compiler's files, a binary and a profile in one capture."""

from opblame.build.builder import CaptureBuilder
from opblame.build.mlir.dump_linker import DumpLinker
from opblame.build.mlir.line_table import add_instructions, places_in, start_from_binary
from opblame.build.mlir.source_stage import source_of_names
from opblame.build.precision_check import check_precision
from opblame.model.compilation import SOURCE
from opblame.model.errors import OpblameError
from opblame.model.profile import Profile
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.tool import Progress
from opblame.tools.mlir.binary import read_native
from opblame.tools.mlir.file_kinds import COMPILER_LOG
from opblame.tools.mlir.stage_order import StageOrder
from opblame.tools.mlir.times import add_remarks, imported_profile, named_ops
from opblame.tools.onnx_mlir.markers import timed_instructions
from opblame.tools.onnx_mlir.timers import nodes_of_reports


def import_files(files: ImportFiles, builder: CaptureBuilder, progress: Progress) -> Profile | None:
    about = builder.about
    native = read_native(files, about, progress)
    stages = DumpLinker(builder)
    program = StageOrder(files, stages, about, progress)
    program.read({place.file for place in places_in(native.binary)} if native else ())
    reports, markers = program.reports, timed_instructions(native.binary) if native else {}
    about.notes += reports.notes()
    logs = ", ".join(file.name for file in files.of(COMPILER_LOG))
    if foreign := reports.foreign_timer():
        raise OpblameError(
            f"the times in {logs} are of several models: only some inferences have {' '.join(foreign)}",
            "log each model to a file of its own, and import them apart",
        )
    if program.model:
        check_precision(program.model, reports.timers, logs, about.model)
    lists = [list(reports.timers), list(dict.fromkeys(markers.values()))]
    lists.append(list(dict.fromkeys((remark.op, remark.name) for remark in reports.remarks)))
    if not stages.phases and (types := nodes_of_reports([timer for each in lists for timer in each])):
        stages.start(files.paths[0].name, *source_of_names(types))
        about.notes.append("without the model, the nodes are the names that onnx-mlir gave; add the .onnx")
    elif not stages.phases and native:
        start_from_binary(stages, native.binary, native.name)
    elif not stages.phases:
        why = f" ({about.notes[-1]})" if about.notes else ""
        raise OpblameError(f"{files.paths[0]} has no whole dump, time or remark{why}", "copy it again")

    named = named_ops(stages, lists, about, logs)
    if native:
        source = stages.phases[SOURCE].listing
        timed = {at: (source.nodes_of(named[t][0]), named[t][1]) for at, t in markers.items() if t in named}
        sampled = {sample.address for sample in native.samples}
        left_out = add_instructions(
            stages,
            native.binary,
            native.holder,
            sampled=sampled,
            timed=timed,
            by_labels=native.by_labels,
        )
        if left_out:
            about.notes.append(f"functions with no line of the IR and no sample are not listed: {left_out:,}")
    add_remarks(stages, reports, named)
    progress("tracing time to lines")
    profile = imported_profile(stages, reports, named, native, markers)

    is_onnx_mlir = "onnx-mlir" in about.versions or any(lists)
    about.model = stages.title(SOURCE)
    about.setup = "onnx-mlir" if is_onnx_mlir else "an MLIR compiler"
    return profile
