"""Joins an MLIR compiler's files, a binary and a profile in one capture."""

from collections.abc import Mapping, Sequence

from opblame.build.builder import CaptureBuilder
from opblame.build.mlir.dump_linker import DumpLinker
from opblame.build.mlir.line_table import add_instructions, places_in, start_from_binary
from opblame.build.mlir.source_stage import source_of_names
from opblame.build.precision_check import check_precision
from opblame.formats.mlir.onnx_dialect import SourceLines, Timer
from opblame.model.compilation import SOURCE
from opblame.model.errors import OpblameError
from opblame.model.profile import Profile
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.tool import Progress
from opblame.tools.mlir.binary import NativeCode, read_native_code
from opblame.tools.mlir.file_kinds import COMPILER_LOG
from opblame.tools.mlir.named_ops import add_remarks, match_named_ops
from opblame.tools.mlir.stage_reader import StageReader
from opblame.tools.mlir.times import imported_profile
from opblame.tools.onnx_mlir.markers import timed_instructions
from opblame.tools.onnx_mlir.reports import Reports
from opblame.tools.onnx_mlir.timers import node_types_from_timers


def import_files(files: ImportFiles, builder: CaptureBuilder, progress: Progress) -> Profile | None:
    """Adds the stages and the launches that the files show. Returns their times, if they have any."""
    about = builder.about
    code = read_native_code(files, about, progress)
    stages = DumpLinker(builder)
    reader = StageReader(files, stages, about, progress)
    reader.read(line_table_files={place.file for place in places_in(code.binary)} if code else ())
    timer_at_address = timed_instructions(code.binary) if code else {}

    reports = reader.reports
    about.notes += reports.notes()
    log_names = ", ".join(file.name for file in files.of(COMPILER_LOG))
    _check_one_model(reports, log_names)
    if reader.model:
        check_precision(reader.model, reports.timers, log_names, about.model)

    # onnx-mlir names its ops in three places, and in each of them in the order of the program.
    op_sequences = [
        list(reports.timers),
        list(dict.fromkeys(timer_at_address.values())),
        list(dict.fromkeys((remark.op, remark.name) for remark in reports.remarks)),
    ]
    if not stages.phases:
        _start_without_ir(files, stages, op_sequences, code)
    matches = match_named_ops(stages, op_sequences, log_names)
    if code:
        _add_machine_code(stages, code, timer_at_address, matches)
    add_remarks(stages, reports, matches)
    progress("tracing time to lines")
    profile = imported_profile(stages, reports, matches, code, timer_at_address)

    is_onnx_mlir = "onnx-mlir" in about.versions or any(op_sequences)
    about.model = stages.title(SOURCE)
    about.setup = "onnx-mlir" if is_onnx_mlir else "an MLIR compiler"
    return profile


def _check_one_model(reports: Reports, log_names: str) -> None:
    if foreign := reports.foreign_timer():
        raise OpblameError(
            f"the times in {log_names} are of several models: only some inferences have {' '.join(foreign)}",
            "log each model to a file of its own, and import them separately",
        )


def _start_without_ir(
    files: ImportFiles, stages: DumpLinker, op_sequences: Sequence[list[Timer]], code: NativeCode | None
) -> None:
    """Makes `source` of the names of onnx-mlir's ops, or else of the binary."""
    notes = stages.builder.about.notes
    node_types = node_types_from_timers([timer for sequence in op_sequences for timer in sequence])
    if node_types:
        nodes, listing = source_of_names(node_types)
        stages.start(files.paths[0].name, nodes, listing)
        notes.append("without the model, the nodes are the names that onnx-mlir gave; add the .onnx")
    elif code:
        start_from_binary(stages, code.binary, code.name)
    else:
        why = f" ({notes[-1]})" if notes else ""
        raise OpblameError(f"{files.paths[0]} has no whole dump, time or remark{why}", "copy it again")


def _add_machine_code(
    stages: DumpLinker,
    code: NativeCode,
    timer_at_address: Mapping[int, Timer],
    matches: Mapping[Timer, SourceLines],
) -> None:
    """Adds `asm`, and tells it the nodes of the instructions that run under a timer."""
    source = stages.phases[SOURCE].listing
    nodes_of_timer = {timer: (source.nodes_of(lines), basis) for timer, (lines, basis) in matches.items()}
    nodes_at_address = {
        address: nodes_of_timer[timer] for address, timer in timer_at_address.items() if timer in matches
    }
    unlisted_functions = add_instructions(
        stages,
        code.binary,
        code.read_from,
        sampled={sample.address for sample in code.samples},
        timed=nodes_at_address,
        by_labels=code.lines_from_labels,
    )
    if unlisted_functions:
        stages.builder.about.notes.append(
            f"functions with no line of the IR and no sample are not listed: {unlisted_functions:,}"
        )
