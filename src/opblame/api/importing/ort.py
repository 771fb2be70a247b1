"""A profile of ONNX Runtime, with the model if there is one."""

from collections.abc import Callable

from opblame.analysis.graph_stages import GraphStages
from opblame.api.importing.files import Files
from opblame.api.importing.sums import add_sums, check_names, read_model
from opblame.backends.ort.events import EventReader
from opblame.backends.ort.replay import profiled_graph
from opblame.formats.chrome import events as chrome
from opblame.formats.ort.optimised import named_after
from opblame.formats.ort.totals import Totals
from opblame.model.errors import OpblameError
from opblame.model.graph import Graph, Op
from opblame.model.notes import Unmeasured
from opblame.model.timing import Inference, LaunchTime
from opblame.store.writer import CaptureWriter


def _read(files: Files, notes: list[str], progress: Callable[[str], None]) -> Totals:
    totals = Totals()
    for file in files.of("ort-profile"):
        progress(f"reading {file.name}")
        totals.read(reader := chrome.EventReader(file))
        notes += reader.notes()
    if not totals.calls:
        raise OpblameError(
            f"{files.of('ort-profile')[0]} has no event of a node", "run the model before end_profiling()"
        )
    if totals.unfinished:
        effect = "and do not count" if totals.runs else "and nothing else is there"
        notes.append(f"{totals.unfinished:,} events are of an inference that did not end, {effect}")
    if totals.device_time:
        notes.append(
            Unmeasured(
                f"THE TIMES ARE THE HOST'S: kernels took {totals.device_time / 1e3:,.3f} ms on a device, "
                f"which do not count"
            )
        )
    return totals


def add_files(files: Files, writer: CaptureWriter, progress: Callable[[str], None]) -> None:
    about, tracer, shown = writer.about, GraphStages(writer), files.of("ort-profile")[0]
    totals, model = _read(files, about.notes, progress), read_model(files, about)
    kernels = {name: kernel for name, kernel in totals.kernels.items() if name in totals.calls}
    graph = Graph(
        ops=[Op(name, kernel.type, [], [], named_after=named_after(name)) for name, kernel in kernels.items()]
    )
    is_source = model is None
    if model is None:
        about.notes.append(
            "without the model, the nodes are the ops that ran, after any fusion; add the .onnx"
        )
        model = Graph(ops=[Op(op.name, op.type, [], []) for op in graph.ops])
    else:
        progress("optimising the model again, to learn what was fused")
        file, kinds = files.of("onnx")[0], {name: kernel.type for name, kernel in kernels.items()}
        if found := profiled_graph(files.plain(file), kinds):
            graph = found[0]
            about.notes.append(
                f"the ops are just those that {found[1]} makes of the model, so they have its edges"
            )
        else:
            check_names([(op.name, op.named_after) for op in graph.ops], model, shown, about.model)
            about.notes.append(
                "the installed ONNX Runtime makes other ops of the model, so launches are tied to nodes "
                "by their "
                "names alone, and lack those that were fused into them"
            )
    tracer.start(model)
    reader = EventReader(graph)
    spans = [reader.spans(events, kernels, 0) for events in totals.latest()]
    shares = reader.shares(kernels)
    reader.describe(kernels)
    launches = tracer.finish(graph, list(reader.order), is_source=is_source)
    times = [LaunchTime(0.0, 0)] * len(launches)
    for name, own in shares.items():
        for index, share in own.items():
            times[index] = LaunchTime(
                times[index].ms + share * totals.times[name] / 1e3,
                times[index].calls + share * totals.calls[name],
            )
    total, busy = sum(totals.runs) / 1e3, totals.times.total() / 1e3
    if busy > total > 0:
        about.notes.append("nodes ran at the same time, so the total is their sum, and no wall time")
    spans = [[]] * (len(totals.runs) - len(spans)) + spans
    about.model, about.setup = about.model or shown.name, "ort"
    add_sums(
        writer,
        launches,
        times,
        max(total, busy),
        [Inference(run / 1e3, own) for run, own in zip(totals.runs, spans, strict=False)],
    )
