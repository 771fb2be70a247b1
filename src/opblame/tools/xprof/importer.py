"""Imports XLA's profile. Its nodes are the framework's ops, which the embedded HLO names with their lines."""

import numpy as np
from google.protobuf.message import DecodeError

from opblame.build.builder import CaptureBuilder
from opblame.build.device.launches import NO_OP, kernels_of_graph
from opblame.build.device.run import DeviceRun
from opblame.build.program import Program
from opblame.formats.timeline.events import XlaModule, module_titles
from opblame.io.streams import InputFile
from opblame.model.compilation import GRAPH, SOURCE
from opblame.model.errors import OpblameError
from opblame.model.profile import Profile
from opblame.tools.base.chrome_traces import host_profile, host_trace
from opblame.tools.base.device_import import with_host_timeline
from opblame.tools.base.file_kinds import CHROME_TRACE
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.tool import Progress
from opblame.tools.xla.dump import hlo_program
from opblame.tools.xla.framework_ops import FrameworkOps, named_instructions
from opblame.tools.xla.hlo import NO_WORK_OPCODES, HloModule
from opblame.tools.xla.optimised_module import OptimisedModule
from opblame.tools.xprof import XSPACE
from opblame.tools.xprof.embedded_hlo import EmbeddedHlo
from opblame.tools.xprof.messages import parse
from opblame.tools.xprof.planes import KernelOrigin, PlaneReader

_GRAPH_OF_KERNELS = "command_buffer"
"""An instruction of this name replays many others, and its events do not say which each kernel is of."""


def _embedded_module(module: XlaModule, embedded: dict[XlaModule, bytes]) -> bytes | None:
    namesakes = [data for other, data in embedded.items() if other.name == module.name]
    return namesakes[0] if len(namesakes) == 1 and not module.program else embedded.get(module)


def _op_of(origin: KernelOrigin, titles: dict[XlaModule, str]) -> tuple[str, str, str] | None:
    """Returns the name of an event's instruction or op, the framework's name for it, and its type."""
    if origin.instruction and not origin.instruction.startswith(_GRAPH_OF_KERNELS):
        name = f"{titles.get(origin.module, '')}:{origin.instruction}"
        return name, origin.scope if "/" in origin.scope else name, ""
    name, _, op_type = origin.tensorflow_op.rpartition(":")
    return (name, name, op_type) if name and op_type else None


def _hlo_that_ran(reader: PlaneReader) -> tuple[HloModule, list[str | None], bool]:
    """Returns the modules that ran, the instruction of each origin, and whether that is one whole module."""
    origins = reader.origins.in_order
    titles = module_titles(origin.module for origin in origins if origin.module.name)
    embedded = EmbeddedHlo()
    for module, title in titles.items():
        if data := _embedded_module(module, reader.modules):
            embedded.add_module(title, parse("Hlo", data).module)
    scheduled = {each.name for each in embedded.hlo.scheduled() if each.opcode not in NO_WORK_OPCODES}
    ops = [_op_of(origin, titles) for origin in origins]
    named_only = {op[0]: op for op in ops if op and op[0] not in scheduled}
    if named_only:
        embedded.add_named_only(list(named_only.values()))
    return embedded.hlo, [op[0] if op else None for op in ops], len(titles) == 1 and not named_only


def _import_device_timeline(reader: PlaneReader, builder: CaptureBuilder) -> Profile:
    hlo, instructions, is_one_module = _hlo_that_ran(reader)
    if "" in hlo.computations:
        builder.note("the profile lacks the HLO of some kernels, so those have neither fused ops nor lines")
    ops = FrameworkOps(named_instructions(hlo))
    builder.add_source(ops.nodes, Program(ops.listing))
    program = hlo_program(hlo, builder.listings[SOURCE], ops.source_line_of)
    module = OptimisedModule(hlo, program.listing, builder.nodes)
    builder.add_phase(GRAPH, program._replace(graph=module.graph if is_one_module else None))
    launches = module.launches
    for name, position in module.launch_of_instruction.items():
        if launches[position].nodes:
            nodes_name = launches[position].name.removeprefix(f"{launches[position].type} ")
            launches[position] = launches[position]._replace(name=f"{nodes_name} ({name})")
    builder.add_launches(launches)

    run = DeviceRun(reader.timeline)
    positions = [NO_OP if name is None else module.launch_of_instruction[name] for name in instructions]
    op_of_work = np.array(positions)[reader.origin_of_work]
    return with_host_timeline(kernels_of_graph(run, builder, op_of_work), run)


def _import(file: InputFile, data: bytes, builder: CaptureBuilder) -> Profile:
    space = parse("XSpace", data)
    builder.about.notes += [f"the profiler reports: {text}" for text in (*space.errors, *space.warnings)]
    reader = PlaneReader(space, str(file))
    if len(reader.timeline.work):
        return _import_device_timeline(reader, builder)
    return host_profile(host_trace(reader.timeline, builder.about), builder)


def import_files(files: ImportFiles, builder: CaptureBuilder, progress: Progress) -> Profile:
    """Imports one profile. The Chrome trace that is written beside it has nothing more."""
    [file] = files.of(XSPACE)
    builder.about.model = file.name
    builder.about.setup = "XLA"
    for trace in files.of(CHROME_TRACE):
        builder.note(f"{trace.name} is not read, since {file.name} has the same events and more")
    progress("reading the profile")
    try:
        return _import(file, files.plain(file).read_bytes(), builder)
    except (DecodeError, OverflowError) as error:
        raise OpblameError(
            f"{file} is a profile of XLA, but is cut off or damaged", "copy it again"
        ) from error
