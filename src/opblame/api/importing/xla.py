"""The folder of `--xla_dump_to`, with a trace of its run if there is one."""

import re
from collections import Counter
from collections.abc import Callable

from opblame.analysis.graph_stages import GraphStages
from opblame.api.importing.files import Files
from opblame.api.importing.sums import add_sums
from opblame.api.importing.traces import read_trace
from opblame.formats.dumps.source import source_of_names
from opblame.formats.streams import InputFile
from opblame.formats.xla.dump import FIRST, LAST, Dump
from opblame.formats.xla.hlo import Hlo, read_hlo
from opblame.formats.xla.origins import PLUMBING
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.program import Fate
from opblame.model.timing import LaunchTime
from opblame.store.writer import CaptureWriter
from opblame.views.common import some

_MODULE = re.compile(r"(?:\d+\.)?module_\d+\.[^.]*")


def _largest_module(files: Files, notes: list[str]) -> tuple[str, dict[str, InputFile]]:
    """A program compiles small ones too, for its constants and conversions."""
    modules: dict[str, dict[str, InputFile]] = {}
    for file in files.of("hlo"):
        found, name = _MODULE.match(file.name), file.name.removesuffix(".gz").removesuffix(".zst")
        modules.setdefault(found[0] if found else "", {})[name] = file
    sizes = Counter(
        {key: max(file.path.stat().st_size for file in own.values()) for key, own in modules.items()}
    )
    chosen, *others = (key for key, _ in sizes.most_common())
    if others:
        notes.append(
            f"only the largest module is read; for {some(others)}, name their files, as in module_0001.*"
        )
    return chosen, modules[chosen]


def _last(module: dict[str, InputFile], notes: list[str]) -> Hlo:
    file = next((file for name, file in module.items() if name.endswith(LAST)), None)
    if file is None:
        file = next(
            (
                each
                for each in reversed(module.values())
                if b"ENTRY " in each.start or b"HloModule" in each.start
            ),
            None,
        )
        if file is None:
            raise OpblameError(
                f"{next(iter(module.values()))} has buffers, and no module", f"add its *{LAST}"
            )
        notes.append(f"there is no *{LAST}, so {file.name} stands for the final module")
    hlo = read_hlo(file.text())
    if not hlo.is_whole:
        raise OpblameError(f"{file} starts like an HLO module, but is cut off or damaged", "copy it again")
    return hlo


def _named_ops(hlo: Hlo) -> dict[str, str]:
    """The framework's ops, with their types. JAX states none, and ends a name with it."""
    return {
        each.op_name: each.op_type or each.op_name.rpartition("/")[2].partition("[")[0]
        for computation in hlo.computations.values()
        for each in computation.instructions
        if each.op_name not in ("", "XLA_Args", "XLA_Retvals") and each.opcode not in PLUMBING
    }


def add_files(files: Files, writer: CaptureWriter, progress: Callable[[str], None]) -> None:
    about, tracer = writer.about, GraphStages(writer)
    name, module = _largest_module(files, about.notes)
    dump = Dump({key: file.text for key, file in module.items()})
    last = _last(module, about.notes)
    about.model, about.setup = name.partition("__")[0] or next(iter(module)), "XLA"
    types = _named_ops(read_hlo(dump.text(FIRST))) | _named_ops(last)
    if not types:
        about.notes.append("the module has no metadata, so its own instructions are the nodes")
        for each in (each for each in last.entry.instructions if each.opcode not in (*PLUMBING, "constant")):
            each.op_name, types[each.name] = each.name, each.opcode
    nodes, source = source_of_names(types)
    tracer.start_listing(nodes, source)
    lines = {node.name: node.line for node in nodes}
    compiled = dump.add_stages(writer, tracer, (nodes, source), lambda op: lines.get(op, 0), progress, last)
    running = {node for launch in compiled.launches for node in launch.nodes}
    writer.add_fates(dict[int, Fate].fromkeys(set(range(len(nodes))) - running, "removed"))
    times, total = [LaunchTime(0.0, 0)] * len(compiled.launches), 0.0
    if files.of("trace"):
        ops = read_trace(files, about, compiled.positions).ops.values()
        for op in (op for op in ops if op.name in compiled.positions):
            times[compiled.positions[op.name]] = LaunchTime(op.nanoseconds / 1e6, op.calls)
        if not (total := sum(time.ms for time in times)):
            raise OpblameError(f"{files.of('trace')[0]} times no instruction of {about.model}", ONE_BUILD)
        about.notes.append("only the events of this module's instructions count")
    add_sums(writer, compiled.launches, times, total, [])
