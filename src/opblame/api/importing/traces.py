"""A Chrome trace of any tool, such as PyTorch's."""

from collections.abc import Callable, Container

from opblame.analysis.graph_stages import GraphStages
from opblame.api.importing.files import Files
from opblame.api.importing.sums import add_sums, read_model
from opblame.formats.chrome.events import EventReader
from opblame.formats.chrome.ops import Trace
from opblame.formats.dumps.source import source_of_names
from opblame.formats.pseudocode import name_nodes
from opblame.model.capture import About
from opblame.model.errors import OpblameError
from opblame.model.notes import Unmeasured
from opblame.model.program import SOURCE, Launch, Place, group_name
from opblame.model.timing import Inference, LaunchTime
from opblame.store.writer import CaptureWriter


def read_trace(files: Files, about: About, known: Container[str]) -> Trace:
    file = files.one("trace", "traces") or files.of("glow-trace")[0]
    trace = Trace(reader := EventReader(file), str(file), known)
    about.notes += [note for note in reader.notes() if note not in about.notes]
    if not trace.ops:
        raise OpblameError(f"{file} has no event of an op with a duration", "trace while the model runs")
    if trace.threads > 1:
        about.notes.append(f"times are summed over {trace.threads} threads, and are no wall time")
    if trace.device_nanoseconds:
        about.notes.append(
            Unmeasured(
                f"THE TIMES ARE THE HOST'S: kernels took {trace.device_nanoseconds / 1e6:,.3f} ms on a "
                "device, which do not count"
            )
        )
    return trace


def add_files(files: Files, writer: CaptureWriter, progress: Callable[[str], None]) -> None:
    about, tracer = writer.about, GraphStages(writer)
    if model := read_model(files, about):
        name_nodes(model)
    progress("reading the trace")
    trace = read_trace(files, about, {op.name for _, op in model.walk()} if model else ())
    ops, shown = list(trace.ops.values()), files.of("trace", "glow-trace")[0]
    if model:
        tracer.start(model)
    else:
        nodes, listing = source_of_names({op.name: op.type for op in ops})
        scopes = {op.name: op.scope for op in ops}
        tracer.start_listing([node._replace(scope=scopes[node.name]) for node in nodes], listing)
    nodes = writer.so_far().nodes
    numbers = {node.name: index for index, node in enumerate(nodes)}
    if model and not any(op.name in numbers for op in ops):
        raise OpblameError(
            f"no event of {shown} has the name of a node of {about.model}",
            "import it without the model: its ops and modules are then the nodes",
        )
    launches = []
    for op in ops:
        kernel = op.inner.most_common(1)[0][0]
        if (node := numbers.get(op.name)) is None:
            launches.append(Launch(op.name, op.type, kernel, (), None))
        else:
            name, place = group_name([nodes[node]]) if model else op.name, Place(SOURCE, nodes[node].line)
            launches.append(Launch(name, nodes[node].type, kernel, (node,), "exact", False, place, place))
    about.model, about.setup = (
        about.model or shown.name,
        about.setup
        or ("PyTorch" if any(op.type.startswith("aten::") for op in ops) else "an unknown runtime"),
    )
    total = trace.nanoseconds / 1e6
    times = [LaunchTime(op.nanoseconds / 1e6, op.calls) for op in ops]
    add_sums(writer, launches, times, total, [Inference(total / (trace.steps or 1), [])] * trace.steps)
