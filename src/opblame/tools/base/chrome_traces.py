"""Imports a Chrome trace whose events are ops. Several tools write one."""

from collections.abc import Container

from opblame.build.builder import CaptureBuilder
from opblame.build.launches import make_launch, unmatched_launch
from opblame.build.mlir.source_stage import source_of_names
from opblame.build.precision_check import check_precision
from opblame.build.program import Program
from opblame.formats.chrome.events import EventReader
from opblame.formats.chrome.op_times import Trace
from opblame.formats.pseudocode import name_nodes
from opblame.io.streams import InputFile
from opblame.model.capture import About
from opblame.model.cold_start import cold_note
from opblame.model.compilation import SOURCE, Place
from opblame.model.errors import OpblameError
from opblame.model.notes import Unmeasured
from opblame.model.profile import Profile
from opblame.model.timing import Inference, LaunchTime
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.import_steps import read_model, summed_profile
from opblame.tools.base.tool import Progress

MIN_NOTED_SHARE = 0.02
"""Time that is in no row gets a note if it is this share of the trace."""
_SCOPES_NOTED = 3


def _device_alarm(trace: Trace) -> Unmeasured | None:
    if trace.device_nanoseconds:
        why = f"kernels took {trace.device_nanoseconds / 1e6:,.3f} ms on a device, which do not count"
    elif trace.device_sign:
        why = f"{trace.device_sign} hands work to a device, whose times are not in the trace"
    else:
        return None
    return Unmeasured(f"THE TIMES ARE THE HOST'S: {why}")


def _scope_notes(trace: Trace) -> list[str]:
    """Names the scopes that hold much time outside their ops."""
    large = [each for each in trace.scopes if each.nanoseconds > MIN_NOTED_SHARE * trace.nanoseconds]
    if not large:
        return []
    large.sort(key=lambda each: -each.nanoseconds)
    parts = [
        f"{each.nanoseconds / 1e6:,.3f} ms ({each.nanoseconds / trace.nanoseconds:.0%}) in {each.name}"
        for each in large[:_SCOPES_NOTED]
    ]
    return [f"unattributed time lies between the ops of a scope: {', '.join(parts)}"]


def read_trace(file: InputFile, about: About, known: Container[str]) -> Trace:
    """Reads the trace, and notes what it leaves out. `known` has the names that its ops may have."""
    trace = Trace(reader := EventReader(file, exact=True), str(file), known)
    about.notes += [note for note in reader.notes() if note not in about.notes]
    alarm = _device_alarm(trace)
    if not trace.ops and alarm:
        raise OpblameError(
            f"{file} has a device's work, which is not read, and no op of the host",
            "trace the host too: in PyTorch, add ProfilerActivity.CPU",
        )
    if not trace.ops:
        raise OpblameError(f"{file} has no event of an op with a duration", "trace while the model runs")
    if trace.threads > 1:
        about.notes.append(f"times are summed over {trace.threads} threads, and are no wall time")
    if alarm:
        about.notes.append(alarm)
    if trace.clipped_nanoseconds > MIN_NOTED_SHARE * trace.nanoseconds:
        about.notes.append(
            f"events outlast those that they began in by {trace.clipped_nanoseconds / 1e6:,.3f} ms, "
            "which do not count"
        )
    if trace.cold_nanoseconds:
        about.first_ms = trace.cold_nanoseconds / 1e6
        about.notes.append(cold_note(about.first_ms, trace.later_step_nanoseconds / 1e6))
    return trace


def import_trace(
    file: InputFile, files: ImportFiles, builder: CaptureBuilder, progress: Progress
) -> tuple[Profile, Trace]:
    """Makes a launch of each op of the trace. The nodes are those of the model, or else the ops."""
    about = builder.about
    if model := read_model(files, about):
        name_nodes(model)
    progress("reading the trace")
    trace = read_trace(file, about, {op.name for _, op in model.walk()} if model else ())
    ops = list(trace.ops.values())
    about.notes += _scope_notes(trace)
    if model:
        types = {op.name: op.type for _, op in model.walk()}
        ran = [(types.get(op.name, op.type), op.name) for op in ops]
        check_precision(model, ran, file, about.model)
        builder.add_source_graph(model)
    else:
        nodes, listing = source_of_names({op.name: op.type for op in ops})
        scopes = {op.name: op.scope for op in ops}
        builder.add_source([node._replace(scope=scopes[node.name]) for node in nodes], Program(listing))
    nodes = builder.capture().nodes
    numbers = {node.name: index for index, node in enumerate(nodes)}
    if model and not any(op.name in numbers for op in ops):
        raise OpblameError(
            f"no event of {file} has the name of a node of {about.model}",
            "import it without the model: its ops and modules are then the nodes",
        )
    launches = []
    for op in ops:
        kernel = op.self_times.most_common(1)[0][0]
        if (node := numbers.get(op.name)) is None:
            launches.append(unmatched_launch(op.name, op.type, kernel))
        else:
            place = Place(SOURCE, nodes[node].line)
            name = None if model else op.name
            launches.append(
                make_launch(
                    nodes, [node], "exact", op_type=op.type, kernel=kernel, site=place, lead=place, name=name
                )
            )
    builder.add_launches(launches)
    about.model = about.model or file.name
    total = trace.nanoseconds / 1e6
    times = [LaunchTime(op.nanoseconds / 1e6, op.calls) for op in ops]
    return summed_profile(
        builder, times, total, [Inference(total / (trace.steps or 1), [])] * trace.steps
    ), trace
