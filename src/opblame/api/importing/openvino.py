"""OpenVINO's execution graph and the counters of `benchmark_app`, with the model if there is one."""

import re
from collections.abc import Callable, Sequence

from rapidfuzz.distance import Indel

from opblame.analysis.graph_stages import GraphStages
from opblame.api.importing.files import Files
from opblame.api.importing.sums import add_sums, check_names, read_model
from opblame.backends import BACKENDS
from opblame.backends.openvino.replay import converted
from opblame.formats.files import sha256
from opblame.formats.op_kinds import CONTRACTIONS, kind_of_op
from opblame.formats.openvino.report import CUT, Counter, read_counters
from opblame.formats.openvino.xml import as_executed, read_xml
from opblame.formats.streams import InputFile
from opblame.model.capture import About
from opblame.model.errors import ONE_BUILD, OpblameError, RunError
from opblame.model.graph import Graph, Op
from opblame.model.timing import Inference, LaunchTime
from opblame.store.writer import CaptureWriter

_SERIAL = re.compile(r"_\d+")
_SHOWN = 16
"""Of a long name, `-pc` prints so many characters."""


def _counters(files: Files, notes: list[str]) -> tuple[list[Counter], InputFile] | None:
    """One run may leave them in several forms, of which a report in the order of running says most."""
    found = []
    for file in files.of("ov-counters"):
        try:
            found.append((read_counters(file.text()), file))
        except ValueError as error:
            raise OpblameError(
                f"{file} has benchmark_app's counters, but is cut off or damaged: {error}", "copy it again"
            ) from error
    if not found:
        return None
    found.sort(
        key=lambda each: (
            not each[0],
            any(c.name.endswith(CUT) for c in each[0]),
            b"proportion" in each[1].start,
        )
    )
    if not found[0][0]:
        raise OpblameError(f"no layer in {found[0][1]} has a time", "use -report_type detailed_counters")
    notes += [
        f"the counters are those of {found[0][1].name}, and not of {file.name}" for _, file in found[1:]
    ]
    return found[0]


def _by_name(graph: Graph, counters: Sequence[Counter]) -> list[int | None]:
    """Each counter's op. Those whose names were cut to the same go by their order."""
    places: dict[str, list[int]] = {}
    for index, op in enumerate(graph.ops):
        for key in (
            {op.name, op.name[:_SHOWN] + CUT} if op.details.get("microseconds", "").isdecimal() else {op.name}
        ):
            places.setdefault(key, []).append(index)
    return [places[each.name].pop(0) if places.get(each.name) else None for each in counters]


def _by_order(graph: Graph, counters: Sequence[Counter]) -> list[int | None]:
    """In a graph of another process, where generated names have other numbers."""

    def key(name: str, kind: str) -> str:
        return (
            kind[:_SHOWN]
            if kind == "Reorder"
            else kind[:_SHOWN] + _SERIAL.sub("", name.removesuffix(CUT)[:_SHOWN])[:8]
        )

    ours, theirs = (
        [key(op.name, op.type) for op in graph.ops],
        [key(each.name, each.type) for each in counters],
    )
    found: list[int | None] = [None] * len(counters)
    for tag, start, end, other, _ in Indel.opcodes(theirs, ours).as_list():
        if tag == "equal":
            found[start:end] = range(other, other + end - start)
    return found


def _source(files: Files, about: About, compile_it: bool) -> tuple[Graph | None, Graph | None, Graph | None]:
    """The model; it as OpenVINO reads it; and the graph that OpenVINO would run here."""
    if ir := files.one("ov-model", "models"):
        about.model, about.model_sha256 = ir.name, sha256(ir.path)
    if not (file := ir or files.one("onnx", "ONNX models")):
        return None, None, None
    model = read_xml(files.plain(file), file.shown) if ir else read_model(files, about)
    try:
        if BACKENDS["openvino"].missing():
            raise RunError("OpenVINO is not installed")
        return model, *converted(files.plain(file), compile_it)
    except RunError as error:
        about.notes.append(
            f"names that OpenVINO gives while it reads the model are not known: {error.message}"
        )
        return model, None, None


def _of_counters(counters: Sequence[Counter]) -> Graph:
    return Graph(ops=[Op(each.name, each.type, [], []) for each in counters])


def _stand_in(
    local: Graph | None, counters: Sequence[Counter], notes: list[str]
) -> tuple[Graph, list[int | None]]:
    """For counters that came without their graph. One compiled here must fit in each contraction, and in
    nearly all else: `benchmark_app` adds a conversion for an image."""
    times = [each.ms for each in counters]
    if len(times) > 2 and sorted(times) in (times, times[::-1]):
        local = None  # They were sorted, so their order says nothing.
    places = _by_order(local, counters) if local else []
    lost = sum(
        place is None and each.type != "Reorder" for each, place in zip(counters, places, strict=False)
    )
    heavy = {
        index for index, op in enumerate(local.ops if local else ()) if kind_of_op(op.type) in CONTRACTIONS
    }
    if local and heavy.issubset(places) and lost <= 2 + len(counters) // 20:
        notes.append("the counters have no edges, and are matched by their order to the graph compiled here")
        return local, places
    return _of_counters(counters), list(range(len(counters)))


def add_files(files: Files, writer: CaptureWriter, progress: Callable[[str], None]) -> None:
    about, tracer, executed = writer.about, GraphStages(writer), files.one("ov-graph", "execution graphs")
    listed, shown = _counters(files, about.notes) or ([], files.of("ov-graph")[0])
    counters = [counter for counter in listed if counter.ran]
    progress("reading the model")
    model, imported, local = _source(files, about, executed is None)
    if executed:
        graph = as_executed(read_xml(files.plain(executed), executed.shown))
        places = _by_name(graph, counters)
        if 2 * places.count(None) > len(places):
            raise OpblameError(f"{shown} counts other layers than {executed} has", ONE_BUILD)
    else:
        graph, places = _stand_in(local and as_executed(local), counters, about.notes)
    if model:
        named = (
            [(op.name, *op.made_from) for op in graph.ops] if executed else [(each.name,) for each in listed]
        )
        check_names(named, model, executed or shown, about.model)
    stated = [op.details.pop("microseconds", "") for op in graph.ops]
    ms = {index: int(text) / 1e3 for index, text in enumerate(stated) if text.isdecimal() and not counters}
    for counter, place in zip(counters, places, strict=True):
        if place is None:
            graph.ops.append(Op(counter.name, counter.type, [], []))
        index = len(graph.ops) - 1 if place is None else place
        graph.ops[index].details["kernel"], ms[index] = f"{counter.type}/{counter.kernel}", counter.ms
    if model is None:
        about.notes.append(
            "without the model, the nodes are the layers that ran, after any fusion; add the model"
        )
    elif not any(op.inputs for op in graph.ops):
        about.notes.append("layers are tied to nodes by their names alone; add the file of -exec_graph_path")
    tracer.start(
        model
        or Graph(
            graph.inputs,
            graph.outputs,
            [Op(op.name, op.type, op.inputs, op.outputs) for op in graph.ops],
            graph.tensors,
            graph.constants,
        )
    )
    if imported:
        tracer.learn(imported)
    launches = tracer.finish(graph, sorted(ms) or range(len(graph.ops)), is_source=model is None)
    if not executed and graph is local:
        launches = [each._replace(basis="inferred") if each.basis == "exact" else each for each in launches]
    times = [LaunchTime(ms.get(index, 0.0), int(index in ms)) for index in range(len(launches))]
    about.model, about.setup, total = about.model or shown.name, "openvino", sum(ms.values())
    about.notes.append(
        "times are OpenVINO's means for one inference, with any warm-up"
        if total
        else f"{shown.name} has no times; write it with -pc or PERF_COUNT"
    )
    add_sums(writer, launches, times, total, [Inference(total, [])] * bool(total))
