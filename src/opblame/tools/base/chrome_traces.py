"""Imports a Chrome trace whose events are ops. Several tools write one."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from opblame.build.builder import CaptureBuilder
from opblame.build.launches import make_launch, unmatched_launch
from opblame.build.mlir.source_stage import source_of_names
from opblame.build.precision_check import check_precision
from opblame.build.program import Program
from opblame.formats.chrome.events import EventReader
from opblame.formats.chrome.timeline_reader import read_timeline
from opblame.formats.pseudocode import name_nodes
from opblame.formats.timeline.events import Timeline
from opblame.formats.timeline.op_times import Trace, TracedOp
from opblame.io.streams import InputFile
from opblame.model.capture import About
from opblame.model.cold_start import cold_note
from opblame.model.compilation import SOURCE, Launch, Node, Place
from opblame.model.errors import OpblameError
from opblame.model.graph import Graph
from opblame.model.notes import Unmeasured
from opblame.model.profile import Profile
from opblame.model.timing import Inference, LaunchTime
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.import_steps import read_model, summed_profile
from opblame.tools.base.tool import Progress

MIN_NOTED_SHARE = 0.02
"""Time that is in no row gets a note if it is this share of the trace."""
_SCOPES_NOTED = 3


class ReadTrace(NamedTuple):
    """This is all that a trace's file has."""

    timeline: Timeline
    other_text: str
    """This stands before the events and after them."""
    is_cut_off: bool


def _device_alarm(timeline: Timeline) -> Unmeasured | None:
    """Returns an alarm if work ran on a device, where only the host's events count."""
    work = timeline.work.table()
    if device_ns := timeline.unread_device_ns + int((work["end"] - work["start"]).sum()):
        why = f"kernels took {device_ns / 1e6:,.3f} ms on a device, which do not count"
    elif sign := timeline.device_sign():
        why = f"{sign} hands work to a device, whose times are not in the trace"
    else:
        return None
    return Unmeasured(f"THE TIMES ARE THE HOST'S: {why}")


def _scope_notes(trace: Trace) -> list[str]:
    """Names the scopes that hold much time outside their ops."""
    large = [scope for scope in trace.scopes if scope.nanoseconds > MIN_NOTED_SHARE * trace.nanoseconds]
    if not large:
        return []
    large.sort(key=lambda scope: -scope.nanoseconds)
    parts = [
        f"{scope.nanoseconds / 1e6:,.3f} ms ({scope.nanoseconds / trace.nanoseconds:.0%}) in {scope.name}"
        for scope in large[:_SCOPES_NOTED]
    ]
    return [f"unattributed time lies between the ops of a scope: {', '.join(parts)}"]


def read_events(file: InputFile, about: About, known: Container[str] = ()) -> ReadTrace:
    """Reads all the events, and notes what is damaged. `known` has the names that its ops may have."""
    reader = EventReader(file, exact=True)
    timeline = read_timeline(reader, str(file), known)
    about.notes += [note for note in reader.notes() if note not in about.notes]
    return ReadTrace(timeline, reader.other_text, reader.is_cut_off)


def host_trace(timeline: Timeline, about: About) -> Trace:
    """Divides the host's time, for a capture that has no other timeline. An alarm says if it should have."""
    trace = Trace(timeline)
    alarm = _device_alarm(timeline)
    if not trace.ops and alarm:
        raise OpblameError(
            f"{timeline.shown} has no op of the host, and a device's work that is not read",
            "trace both the host and the device: in PyTorch, with ProfilerActivity.CPU and CUDA",
        )
    if not trace.ops:
        raise OpblameError(
            f"{timeline.shown} has no event of an op with a duration", "trace while the model runs"
        )
    if alarm:
        about.notes.append(alarm)
    return trace


def note_coverage(trace: Trace, about: About) -> None:
    """Notes what the host's times are sums of, and what they leave out."""
    if trace.threads > 1:
        about.notes.append(f"times are summed over {trace.threads} threads, and are not wall time")
    if trace.clipped_nanoseconds > MIN_NOTED_SHARE * trace.nanoseconds:
        about.notes.append(
            f"events outlast those that they began in by {trace.clipped_nanoseconds / 1e6:,.3f} ms, "
            "which do not count"
        )
    if trace.cold_nanoseconds:
        about.first_ms = trace.cold_nanoseconds / 1e6
        about.notes.append(cold_note(about.first_ms, trace.later_step_nanoseconds / 1e6))


def _add_model(builder: CaptureBuilder, model: Graph, ops: Sequence[TracedOp], file: InputFile) -> None:
    types = {op.name: op.type for _, op in model.walk()}
    ran = [(types.get(op.name, op.type), op.name) for op in ops]
    check_precision(model, ran, file, builder.about.model)
    builder.add_source_graph(model)


def _add_ops_as_nodes(builder: CaptureBuilder, ops: Sequence[TracedOp]) -> None:
    nodes, listing = source_of_names({op.name: op.type for op in ops})
    scopes = {op.name: op.scope for op in ops}
    builder.add_source([node._replace(scope=scopes[node.name]) for node in nodes], Program(listing))


def _launches(ops: Sequence[TracedOp], nodes: Sequence[Node], has_model: bool) -> list[Launch]:
    """Returns a launch for each op. It computes the node of the same name, if there is one."""
    node_by_name = {node.name: index for index, node in enumerate(nodes)}
    launches = []
    for op in ops:
        [(kernel, _)] = op.self_times.most_common(1)
        node = node_by_name.get(op.name)
        if node is None:
            launches.append(unmatched_launch(op.name, op.type, kernel))
            continue
        place = Place(SOURCE, nodes[node].line)
        name = None if has_model else op.name
        launches.append(
            make_launch(
                nodes, [node], "exact", op_type=op.type, kernel=kernel, site=place, lead=place, name=name
            )
        )
    return launches


def _summed(trace: Trace, builder: CaptureBuilder) -> Profile:
    about = builder.about
    note_coverage(trace, about)
    about.notes += _scope_notes(trace)
    about.waiting_ms = trace.waiting_nanoseconds / 1e6
    total_ms = trace.nanoseconds / 1e6
    times = [LaunchTime(op.nanoseconds / 1e6, op.calls) for op in trace.ops.values()]
    inferences = [Inference(total_ms / trace.steps, []) for _ in range(trace.steps)]
    return summed_profile(builder, times, total_ms, inferences)


def host_profile(trace: Trace, builder: CaptureBuilder) -> Profile:
    """Makes a node and a launch of each op of the host, in order."""
    ops = list(trace.ops.values())
    _add_ops_as_nodes(builder, ops)
    builder.add_launches(_launches(ops, builder.capture().nodes, has_model=False))
    return _summed(trace, builder)


def import_trace(
    file: InputFile, files: ImportFiles, builder: CaptureBuilder, progress: Progress
) -> tuple[Profile, Trace, Timeline]:
    """Makes a launch of each op of the host, in order. The nodes are those of the model, or else the ops."""
    about = builder.about
    model = read_model(files, about)
    node_names: set[str] = set()
    if model:
        name_nodes(model)
        node_names = {op.name for _, op in model.walk()}
    progress("reading the trace")
    timeline = read_events(file, about, node_names).timeline
    trace = host_trace(timeline, about)
    if not model:
        about.model = file.name
        return host_profile(trace, builder), trace, timeline

    ops = list(trace.ops.values())
    _add_model(builder, model, ops, file)
    builder.add_launches(_launches(ops, builder.capture().nodes, has_model=True))
    if not any(launch.nodes for launch in builder.launches):
        raise OpblameError(
            f"no event of {file} has the name of a node of {about.model}",
            "import it without the model: its ops and modules are then the nodes",
        )
    return _summed(trace, builder), trace, timeline
