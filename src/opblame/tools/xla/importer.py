"""Imports the folder of `--xla_dump_to`, with a trace of its run if there is one."""

from collections.abc import Sequence
from typing import NamedTuple

from opblame.build.builder import CaptureBuilder
from opblame.build.program import Program
from opblame.formats.timeline.op_times import TracedOp
from opblame.io.streams import InputFile
from opblame.model.capture import About
from opblame.model.compilation import Fate
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.notes import Unmeasured, unmeasured_in
from opblame.model.profile import Profile
from opblame.model.text import list_some
from opblame.model.timing import LaunchTime
from opblame.tools.base.chrome_traces import host_trace, note_coverage, read_events
from opblame.tools.base.file_kinds import CHROME_TRACE
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.import_steps import summed_profile
from opblame.tools.base.tool import Progress
from opblame.tools.xla.dump import OPTIMISED_SUFFIX, UNOPTIMISED_SUFFIX, Dump
from opblame.tools.xla.dumped_modules import DumpedModule, find_modules
from opblame.tools.xla.framework_ops import FrameworkOps, named_instructions
from opblame.tools.xla.hlo import NO_WORK_OPCODES, HloModule
from opblame.tools.xla.hlo_reader import read_hlo
from opblame.tools.xla.module_events import ModuleEvents, events_of_module, time_of_other_modules
from opblame.tools.xla.optimised_module import OptimisedModule


class _TracedModule(NamedTuple):
    """The module that is imported, with its part of the trace."""

    module: DumpedModule
    events: ModuleEvents
    all_ops: list[TracedOp]
    """The ops of the whole trace, of whichever module."""


def import_files(files: ImportFiles, builder: CaptureBuilder, progress: Progress) -> Profile:
    """Imports one module of the dump: the largest, or with a trace the largest that ran."""
    about = builder.about
    modules = find_modules(files)
    trace_file = files.one(CHROME_TRACE, "traces")
    traced = _find_traced_module(modules, trace_file, about) if trace_file else None
    module = traced.module if traced else modules[0]
    if unread := [other.prefix for other in modules if other is not module]:
        chosen = "the largest module that ran" if traced else "the largest module"
        about.notes.append(
            f"only {chosen} is read; for {list_some(unread)}, name their files, as in module_0001.*"
        )
    if not module.has_optimised_file():
        about.notes.append(
            f"there is no *{OPTIMISED_SUFFIX}, so {module.final_file().name} stands for the final module"
        )
    final = module.read_final()
    about.model = module.prefix.partition("__")[0] or module.first_file_name
    about.setup = "XLA"

    optimised = _add_stages(builder, module, final, progress)
    if not optimised.has_unmatched_work:
        _mark_removed_nodes(builder)
    times = _launch_times(optimised, traced.events.ops if traced else [])
    if traced:
        _note_coverage(traced, about)
    return summed_profile(builder, times, sum(time.ms for time in times), [])


def _find_traced_module(modules: Sequence[DumpedModule], file: InputFile, about: About) -> _TracedModule:
    """Reads the trace, and returns the largest module that it has times of."""
    instructions = {module.prefix: module.timeable_instructions() for module in modules}
    all_instructions = {name for names in instructions.values() for name in names}
    trace = host_trace(read_events(file, about, all_instructions).timeline, about)
    note_coverage(trace, about)
    all_ops = list(trace.ops.values())
    for module in modules:
        names = instructions[module.prefix]
        lookalikes = [
            other.identity
            for other in modules
            if other is not module and not names.isdisjoint(instructions[other.prefix])
        ]
        events = events_of_module(all_ops, module.identity, names, lookalikes)
        if any(op.nanoseconds for op in events.ops):
            return _TracedModule(module, events, all_ops)

    largest = modules[0]
    if unmeasured_in(about.notes):  # An alarm says already why the trace has no times.
        return _TracedModule(largest, ModuleEvents([]), all_ops)
    largest.read_final()  # If the module is damaged, this raises the better error.
    title = largest.prefix or largest.first_file_name
    raise OpblameError(f"{file} has no time for any instruction of {title}", ONE_BUILD)


def _add_stages(
    builder: CaptureBuilder, module: DumpedModule, final: HloModule, progress: Progress
) -> OptimisedModule:
    """Adds a `source` made of the op names in the metadata, and all the stages after it."""
    dump = Dump({name: file.text for name, file in module.files.items()})
    instructions = [*named_instructions(read_hlo(dump.text(UNOPTIMISED_SUFFIX))), *named_instructions(final)]
    if not instructions:
        builder.note("the module has no metadata, so its own instructions are the nodes")
        for instruction in final.entry.instructions:
            if instruction.opcode not in NO_WORK_OPCODES:
                instruction.op_name = instruction.name
                instruction.op_type = instruction.opcode
                instructions.append(instruction)
    ops = FrameworkOps(instructions)
    builder.add_source(ops.nodes, Program(ops.listing))
    dump.add_passes(builder, ops.source_line_of, progress)
    return dump.add_optimised_module(builder, ops.source_line_of, final)


def _mark_removed_nodes(builder: CaptureBuilder) -> None:
    running = {node for launch in builder.launches for node in launch.nodes}
    fates: dict[int, Fate] = {node: "removed" for node in range(len(builder.nodes)) if node not in running}
    builder.add_fates(fates)


def _launch_times(module: OptimisedModule, ops: Sequence[TracedOp]) -> list[LaunchTime]:
    times = [LaunchTime(ms=0.0, calls=0)] * len(module.launches)
    for op in ops:
        launch = module.launch_of_instruction[op.type]
        so_far = times[launch]
        times[launch] = LaunchTime(ms=so_far.ms + op.nanoseconds / 1e6, calls=so_far.calls + op.calls)
    return times


def _note_coverage(traced: _TracedModule, about: About) -> None:
    """Says first of all how much of the trace the times cover."""
    events = traced.events
    if events.doubt:
        about.notes.append(Unmeasured(f"THE TIMES MAY BE OF SEVERAL MODULES: {events.doubt}"))
    note = "only the events of this module's instructions count"
    if others := time_of_other_modules(traced.all_ops, events.ops):
        counted_ns = sum(op.nanoseconds for op in events.ops)
        share = counted_ns / (counted_ns + others.total() or 1)
        rest = [f"{name} {nanoseconds / 1e6:,.3f} ms" for name, nanoseconds in others.most_common()]
        note += f", which are {share:.0%} of XLA's time; the rest is in {list_some(rest)}"
    about.notes.insert(0, note)
