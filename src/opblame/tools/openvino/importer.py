"""OpenVINO's execution graph and the counters of `benchmark_app`, with the model if there is one."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

from opblame.build.builder import CaptureBuilder
from opblame.build.matching.hints import hints_of
from opblame.build.precision_check import (
    is_quantising,
    quantising_nodes,
    refuse_float_run,
    refuse_quantised_run,
)
from opblame.formats.model_formats import sha256
from opblame.io.streams import InputFile
from opblame.model.capture import About
from opblame.model.compilation import Launch
from opblame.model.errors import ONE_BUILD, OpblameError, RunError
from opblame.model.graph import Graph, Op
from opblame.model.op_kinds import CONTRACTIONS, kind_of_op
from opblame.model.profile import Profile
from opblame.model.timing import Inference, LaunchTime
from opblame.tools.base.file_kinds import ONNX_MODEL, OPENVINO_MODEL
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.import_steps import check_names, read_model, summed_profile
from opblame.tools.base.tool import Progress
from opblame.tools.openvino import BACKEND
from opblame.tools.openvino.counter_matching import by_name, fits_type, is_sorted, pooled, starting_with
from opblame.tools.openvino.counter_reports import CUT, Counter, read_counters
from opblame.tools.openvino.file_kinds import COUNTERS, EXECUTION_GRAPH
from opblame.tools.openvino.replay import converted
from opblame.tools.openvino.xml import as_executed, read_xml

_SERIAL = re.compile(r"_\d+")
_INTEGER_KERNEL = re.compile(r"(?i)_[iu]8$")
_SHOWN = 16
"""Of a long name, `-pc` prints so many characters."""
_MOST_UNFITTED, _UNFITTED_SHARE = 2, 0.05
"""This many counters, and this share of them, may be of conversions that only `benchmark_app` adds."""
_FOR_NAMES = "-report_type detailed_counters writes whole names"


def _counters(files: ImportFiles, notes: list[str]) -> tuple[list[Counter], InputFile] | None:
    """One run may leave them in several forms, of which a report in the order of running says most."""
    found = []
    for file in files.of(COUNTERS):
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


def _source(
    files: ImportFiles, about: About, compile_it: bool
) -> tuple[Graph | None, Graph | None, Graph | None]:
    """The model; it as OpenVINO reads it; and the graph that OpenVINO would run here."""
    if ir := files.one(OPENVINO_MODEL, "models"):
        about.model, about.model_sha256 = ir.name, sha256(ir.path)
    if not (file := ir or files.one(ONNX_MODEL, "ONNX models")):
        return None, None, None
    model = read_xml(files.plain(file), file.shown) if ir else read_model(files, about)
    try:
        if BACKEND.missing():
            raise RunError("OpenVINO is not installed")
        return model, *converted(files.plain(file), compile_it)
    except RunError as error:
        about.notes.append(
            f"names that OpenVINO gives while it reads the model are not known: {error.message}"
        )
        return model, None, None


def _of_counters(counters: Sequence[Counter]) -> Graph:
    return Graph(ops=[Op(each.name, each.type, [], []) for each in counters])


def _with_whole_names(counters: Sequence[Counter], model: Graph | None) -> list[Counter]:
    """A name that was cut is completed where only one node of the model, and one counter, starts with it."""
    names = sorted(op.name for _, op in model.walk()) if model else []
    own = [each.name for each in counters if each.type != "Reorder"]
    completed = []
    for counter in counters:
        found = starting_with(counter.name.removesuffix(CUT), names) if counter.name.endswith(CUT) else []
        is_clear = len(found) == 1 and counter.type != "Reorder" and own.count(counter.name) == 1
        completed.append(counter._replace(name=found[0]) if is_clear else counter)
    return completed


def _fitted(local: Graph | None, counters: Sequence[Counter]) -> list[int | None] | None:
    """Returns each counter's op in a graph that was compiled here. That must fit in each contraction, and in
    nearly all else: `benchmark_app` adds a conversion for an image."""
    places = _by_order(local, counters) if local else []
    lost = sum(
        place is None and each.type != "Reorder" for each, place in zip(counters, places, strict=False)
    )
    heavy = {
        index for index, op in enumerate(local.ops if local else ()) if kind_of_op(op.type) in CONTRACTIONS
    }
    if local and heavy.issubset(places) and lost <= _MOST_UNFITTED + len(counters) * _UNFITTED_SHARE:
        return places
    return None


class _Placed(NamedTuple):
    graph: Graph
    counters: list[Counter]
    places: list[int | None]
    """Each counter's op in the graph, if it has one."""


def _without_graph(
    listed: Sequence[Counter], model: Graph | None, local: Graph | None, notes: list[str]
) -> _Placed:
    counters, in_order = [each for each in listed if each.ran], not is_sorted(listed)
    if local and in_order and (places := _fitted(local, counters)) is not None:
        notes.append("the counters have no edges, and are matched by their order to the graph compiled here")
        return _Placed(local, counters, places)
    counters = _with_whole_names(counters, model)
    if not in_order and len(pools := pooled(counters)) < len(counters):
        notes.append(
            "the table is sorted, so layers whose names were cut to the same share a row; " + _FOR_NAMES
        )
        counters = pools
    return _Placed(_of_counters(counters), counters, list(range(len(counters))))


def _in_graph(
    listed: Sequence[Counter], graph: Graph, shown: str, executed: str, notes: list[str]
) -> _Placed:
    counters = [each for each in listed if each.ran]
    places, unsure = by_name(graph, counters, not is_sorted(listed))
    pairs = [(each, graph.ops[at]) for each, at in zip(counters, places, strict=True) if at is not None]
    fitting = sum(fits_type(counter, op) for counter, op in pairs)
    if 2 * (fitting + len(unsure)) < len(places):
        raise OpblameError(f"{shown} counts other layers than {executed} has", ONE_BUILD)
    in_table = any(map(_runs_in_integers, _layers_of_counters(listed)))
    stated = [layer for layer in _layers_of(graph) if not layer.kernel.endswith("/")]
    if pairs and stated and in_table != any(map(_runs_in_integers, stated)):
        raise OpblameError(f"only one of {shown} and {executed} is of a quantised model", ONE_BUILD)
    if not unsure:
        return _Placed(graph, counters, places)
    why = f"the order and the cut names of {shown} do not tell {len(unsure):,} layers apart"
    if any(op.details.get("microseconds", "").isdecimal() for op in graph.ops):
        notes.append(f"{why}, so the times are those of {executed}")
        return _Placed(graph, [], [])
    notes.append(f"{why}, so they have no node; {_FOR_NAMES}")
    sure = [index for index in range(len(counters)) if index not in unsure]
    pools = pooled([counters[index] for index in sorted(unsure)])
    return _Placed(
        graph, [counters[i] for i in sure] + pools, [places[i] for i in sure] + [None] * len(pools)
    )


class _Layer(NamedTuple):
    name: str
    type: str
    kernel: str


def _layers_of(graph: Graph) -> list[_Layer]:
    return [_Layer(op.name, op.type, op.details.get("kernel", "")) for op in graph.ops]


def _layers_of_counters(counters: Sequence[Counter]) -> list[_Layer]:
    return [_Layer(each.name, each.type, each.kernel) for each in counters if each.ran]


def _runs_in_integers(layer: _Layer) -> bool:
    return kind_of_op(layer.type) in CONTRACTIONS and bool(_INTEGER_KERNEL.search(layer.kernel))


def _quantised_layers(layers: Sequence[_Layer]) -> list[str]:
    """Returns the names of those that show a quantised model. The first may just read an image's bytes."""
    heavy = [layer for layer in layers if kind_of_op(layer.type) in CONTRACTIONS]
    in_integers = [layer.name for layer in heavy if _runs_in_integers(layer)]
    quantisers = [layer.name for layer in layers if is_quantising(layer.type)]
    return in_integers + quantisers if quantisers or len(in_integers) > 1 or len(heavy) == 1 else []


def _check_model(
    model: Graph, title: str, listed: Sequence[Counter], graph: Graph | None, shown: object
) -> None:
    """`graph` is the execution graph, if there is one."""
    named = (
        [(op.name, *hints_of(op).made_from) for op in graph.ops]
        if graph
        else [(each.name,) for each in listed]
    )
    check_names(named, model, shown, title)
    layers = _layers_of(graph) if graph else _layers_of_counters(listed)
    signs = _quantised_layers(layers) or [each.name for each in listed if is_quantising(each.type)]
    refuse_quantised_run(model, signs, shown, title)
    # Without integer kernels, OpenVINO runs a quantiser as plain arithmetic, under the node's name.
    quantisers = sorted(quantising_nodes(model))
    whole = set(quantisers)
    is_named = any(
        starting_with(name.removesuffix(CUT), quantisers) if name.endswith(CUT) else name in whole
        for names in named
        for name in names
    )
    if not signs and not is_named and not any(map(_runs_in_integers, layers)):
        refuse_float_run(model, shown, title)


def _as_inferred(launch: Launch) -> Launch:
    return launch._replace(basis="inferred") if launch.basis == "exact" else launch


def import_files(files: ImportFiles, builder: CaptureBuilder, progress: Progress) -> Profile:
    about, executed = builder.about, files.one(EXECUTION_GRAPH, "execution graphs")
    listed, shown = _counters(files, about.notes) or ([], files.of(EXECUTION_GRAPH)[0])
    progress("reading the model")
    model, imported, local = _source(files, about, executed is None)
    if executed:
        stated_graph = as_executed(read_xml(files.plain(executed), executed.shown))
        graph, counters, places = _in_graph(listed, stated_graph, shown.name, executed.name, about.notes)
    else:
        graph, counters, places = _without_graph(listed, model, local and as_executed(local), about.notes)
    if model:
        _check_model(model, about.model, listed, graph if executed else None, executed or shown)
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
    builder.add_source_graph(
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
        builder.learn_names(imported)
    builder.add_executed_graph(graph, sorted(ms) or range(len(graph.ops)), is_source=model is None)
    launches = builder.launches
    if model and not executed and (graph is local or any(each.name.endswith(CUT) for each in listed)):
        launches[:] = map(_as_inferred, launches)
    for index, (launch, op) in enumerate(zip(launches, (op for _, op in graph.walk()), strict=True)):
        if (op.name.endswith(CUT) and launch.basis == "guessed") or not launch.nodes:
            # The start of a name, which others share, is no ground for a guess.
            name = f"{op.type} {op.name}"
            launches[index] = launch._replace(name=name, type=op.type, nodes=(), basis=None, inserted=False)
    times = [LaunchTime(ms.get(index, 0.0), int(index in ms)) for index in range(len(launches))]
    about.model, about.setup, total = about.model or shown.name, "openvino", sum(ms.values())
    about.are_means = True
    about.notes.append(
        "times are OpenVINO's means for one inference, with any warm-up"
        if total
        else f"{shown.name} has no times; write it with -pc or PERF_COUNT"
    )
    return summed_profile(builder, times, total, [Inference(total, [])] if total else [])
