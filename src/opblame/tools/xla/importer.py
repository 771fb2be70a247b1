"""The folder of `--xla_dump_to`, with a trace of its run if there is one."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from opblame.build.builder import CaptureBuilder
from opblame.build.mlir.source_stage import source_of_names
from opblame.build.program import Program
from opblame.formats.chrome.op_times import Trace, XlaModule
from opblame.io.streams import InputFile
from opblame.model.capture import About
from opblame.model.compilation import Fate
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.notes import Unmeasured, unmeasured_in
from opblame.model.profile import Profile
from opblame.model.text import some
from opblame.model.timing import LaunchTime
from opblame.tools.base.chrome_traces import read_trace
from opblame.tools.base.file_kinds import CHROME_TRACE
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.import_steps import summed_profile
from opblame.tools.base.tool import Progress
from opblame.tools.xla.dump import FIRST, LAST, Dump
from opblame.tools.xla.file_kinds import HLO_DUMP
from opblame.tools.xla.hlo import Hlo, read_hlo
from opblame.tools.xla.module_events import OwnEvents, other_modules, own_events
from opblame.tools.xla.optimised_module import Compiled
from opblame.tools.xla.origins import PLUMBING, scheduled

_MODULE = re.compile(r"(?:\d+\.)?module_(\d+)\.[^.]*")
_HEADER = re.compile(r"^HloModule ([^\s,]+)", re.MULTILINE)


class _Module(NamedTuple):
    title: str
    """The start of its files' names."""
    files: dict[str, InputFile]
    identity: XlaModule


def _modules(files: ImportFiles) -> list[_Module]:
    """The largest comes first. A program compiles small ones too, for its constants and conversions."""
    groups: dict[str, dict[str, InputFile]] = {}
    for file in files.of(HLO_DUMP):
        found, name = _MODULE.match(file.name), file.name.removesuffix(".gz").removesuffix(".zst")
        groups.setdefault(found[0] if found else "", {})[name] = file
    modules = []
    for title, own in groups.items():
        headers = (_HEADER.search(file.start.decode(errors="replace")) for file in own.values())
        stated = next((header[1] for header in headers if header), "")
        number = _MODULE.match(title)
        modules.append(_Module(title, own, XlaModule(stated, str(int(number[1])) if number else "")))
    return sorted(modules, key=lambda each: -max(file.path.stat().st_size for file in each.files.values()))


def _instructions(module: _Module) -> set[str]:
    """Returns the names of those that can have an event. A module that cannot be read has none."""
    try:
        hlo = _last(module.files, [])
    except OpblameError:
        return set()
    return {each.name for each in scheduled(hlo) if each.opcode not in ("parameter", "constant")}


def _traced_module(
    modules: Sequence[_Module], file: InputFile, about: About
) -> tuple[_Module, Trace, OwnEvents]:
    """Returns the largest module that the trace has times of."""
    names = [_instructions(module) for module in modules]
    trace = read_trace(file, about, set[str]().union(*names))
    ops = list(trace.ops.values())
    for module, own in zip(modules, names, strict=True):
        others = [
            other.identity
            for other, theirs in zip(modules, names, strict=True)
            if other is not module and not own.isdisjoint(theirs)
        ]
        events = own_events(ops, module.identity, own, others)
        if any(op.nanoseconds for op in events.ops):
            return module, trace, events
    if not unmeasured_in(about.notes):
        _last(modules[0].files, [])  # It says so if the module is damaged.
        title = modules[0].title or next(iter(modules[0].files))
        raise OpblameError(f"{file} times no instruction of {title}", ONE_BUILD)
    return modules[0], trace, OwnEvents([], "")


def _times(compiled: Compiled, trace: Trace, events: OwnEvents, about: About) -> list[LaunchTime]:
    times = [LaunchTime(0.0, 0)] * len(compiled.launches)
    for op in events.ops:
        position = compiled.positions[op.type]
        ms, calls = times[position].ms, times[position].calls
        times[position] = LaunchTime(ms + op.nanoseconds / 1e6, calls + op.calls)
    if events.doubt:
        about.notes.append(Unmeasured(f"THE TIMES MAY BE OF SEVERAL MODULES: {events.doubt}"))
    note = "only the events of this module's instructions count"
    if others := other_modules(list(trace.ops.values()), events.ops):
        own = sum(op.nanoseconds for op in events.ops)
        parts = [f"{name} {nanoseconds / 1e6:,.3f} ms" for name, nanoseconds in others.most_common()]
        note += f", which are {own / (own + others.total() or 1):.0%} of XLA's time; not {some(parts)}"
    about.notes.insert(0, note)
    return times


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


def import_files(files: ImportFiles, builder: CaptureBuilder, progress: Progress) -> Profile:
    about = builder.about
    modules = _modules(files)
    trace_file = files.one(CHROME_TRACE, "traces")
    traced = _traced_module(modules, trace_file, about) if trace_file else None
    name, module, _ = traced[0] if traced else modules[0]
    if others := [each.title for each in modules if each.title != name]:
        about.notes.append(
            f"only the largest module{' that ran' if traced else ''} is read; "
            f"for {some(others)}, name their files, as in module_0001.*"
        )
    dump = Dump({key: file.text for key, file in module.items()})
    last = _last(module, about.notes)
    about.model, about.setup = name.partition("__")[0] or next(iter(module)), "XLA"
    types = _named_ops(read_hlo(dump.text(FIRST))) | _named_ops(last)
    if not types:
        about.notes.append("the module has no metadata, so its own instructions are the nodes")
        for each in (each for each in last.entry.instructions if each.opcode not in (*PLUMBING, "constant")):
            each.op_name, types[each.name] = each.name, each.opcode
    nodes, source = source_of_names(types)
    builder.add_source(nodes, Program(source))
    lines = {node.name: node.line for node in nodes}
    compiled = dump.add_stages(builder, lambda op: lines.get(op, 0), progress, last)
    running = {node for launch in compiled.launches for node in launch.nodes}
    if not compiled.has_untied_work:
        builder.add_fates(dict[int, Fate].fromkeys(set(range(len(nodes))) - running, "removed"))
    times = _times(compiled, *traced[1:], about) if traced else [LaunchTime(0.0, 0)] * len(compiled.launches)
    return summed_profile(builder, times, sum(time.ms for time in times), [])
