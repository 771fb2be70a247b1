"""Imports OpenVINO's execution graph and the counters of `benchmark_app`, with the model if there is one."""

from collections.abc import Sequence
from typing import NamedTuple

from opblame.build.builder import CaptureBuilder
from opblame.formats.model_formats import sha256
from opblame.io.streams import InputFile
from opblame.model.capture import About
from opblame.model.compilation import Launch
from opblame.model.errors import OpblameError, RunError
from opblame.model.graph import Graph, Op
from opblame.model.profile import Profile
from opblame.model.timing import Inference, LaunchTime
from opblame.tools.base.file_kinds import ONNX_MODEL, OPENVINO_MODEL
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.import_steps import read_model, summed_profile
from opblame.tools.base.tool import Progress
from opblame.tools.openvino import BACKEND
from opblame.tools.openvino.counter_matching import (
    complete_cut_names,
    has_time,
    is_sorted,
    match_by_name,
    match_by_order,
    merge_same_names,
)
from opblame.tools.openvino.counter_reports import CUT_MARK, Counter, read_counters
from opblame.tools.openvino.file_kinds import COUNTERS, EXECUTION_GRAPH
from opblame.tools.openvino.model_checks import check_counters_fit_graph, check_model
from opblame.tools.openvino.recompile import LocalGraphs, read_with_openvino
from opblame.tools.openvino.xml import as_executed, read_xml

_WHOLE_NAMES_HINT = "-report_type detailed_counters writes whole names"


class _Report(NamedTuple):
    """Holds the counters of one file, with those of the layers that did not run."""

    counters: list[Counter]
    file: InputFile

    @property
    def ran(self) -> list[Counter]:
        """Returns the counters of the layers that ran."""
        return [counter for counter in self.counters if counter.ran]

    @property
    def has_cut_names(self) -> bool:
        """Says whether any name was shortened."""
        return any(counter.name.endswith(CUT_MARK) for counter in self.counters)


class _MatchedCounters(NamedTuple):
    """Holds the graph that ran, and the counters that give its times."""

    graph: Graph
    counters: list[Counter]
    """If there are none, the times are those that the graph itself states."""
    positions: list[int | None]
    """This has each counter's op in the graph, if it has one."""


def _read_report(file: InputFile) -> _Report:
    try:
        return _Report(read_counters(file.text()), file)
    except ValueError as error:
        raise OpblameError(
            f"{file} has benchmark_app's counters, but is cut off or damaged: {error}", "copy it again"
        ) from error


def _drawbacks(report: _Report) -> tuple[bool, ...]:
    """Returns a sort key that puts a report with times, whole names and the order of running first."""
    is_sorted_report = b"proportion" in report.file.start
    return not report.counters, report.has_cut_names, is_sorted_report


def _best_report(files: ImportFiles, notes: list[str]) -> _Report:
    """Picks the report that says most, since one run may leave its counters in several forms.

    If only an execution graph was given, it returns an empty report under that file's name.
    """
    reports = [_read_report(file) for file in files.of(COUNTERS)]
    if not reports:
        return _Report([], files.of(EXECUTION_GRAPH)[0])
    best, *others = sorted(reports, key=_drawbacks)
    if not best.counters:
        raise OpblameError(f"no layer in {best.file} has a time", "use -report_type detailed_counters")
    for other in others:
        notes.append(f"the counters are those of {best.file.name}, and not of {other.file.name}")
    return best


def _read_model(files: ImportFiles, about: About, *, also_compile: bool) -> tuple[Graph | None, LocalGraphs]:
    """Returns the model, if one was given, and what the installed OpenVINO makes of it."""
    model: Graph | None
    if file := files.one(OPENVINO_MODEL, "models"):
        about.model = file.name
        about.model_sha256 = sha256(file.path)
        model = read_xml(files.plain(file), file.shown)
    elif file := files.one(ONNX_MODEL, "ONNX models"):
        model = read_model(files, about)
    else:
        return None, LocalGraphs()
    try:
        if BACKEND.missing():
            raise RunError("OpenVINO is not installed")
        return model, read_with_openvino(files.plain(file), also_compile=also_compile)
    except RunError as error:
        about.notes.append(
            f"names that OpenVINO gives while it reads the model are not known: {error.message}"
        )
        return model, LocalGraphs()


def _match_without_graph(
    report: _Report, model: Graph | None, compiled_here: Graph | None, notes: list[str]
) -> _MatchedCounters:
    """Matches the counters to the graph that was compiled here, or else makes an op of each counter."""
    counters = report.ran
    in_run_order = not is_sorted(report.counters)
    if compiled_here and in_run_order:
        graph = as_executed(compiled_here)
        positions = match_by_order(graph, counters)
        if positions is not None:
            notes.append(
                "the counters have no edges, and are matched by their order to the graph compiled here"
            )
            return _MatchedCounters(graph, counters, positions)
    if model:
        counters = complete_cut_names(counters, model)
    if not in_run_order:
        merged = merge_same_names(counters)
        if len(merged) < len(counters):
            notes.append(
                "the table is sorted, so layers whose names were cut to the same share a row; "
                f"{_WHOLE_NAMES_HINT}"
            )
            counters = merged
    graph = Graph(ops=[Op(counter.name, counter.type, inputs=[], outputs=[]) for counter in counters])
    return _MatchedCounters(graph, counters, list(range(len(counters))))


def _match_with_graph(report: _Report, graph: Graph, graph_name: str, notes: list[str]) -> _MatchedCounters:
    """Matches the counters to the execution graph that came with them."""
    counters = report.ran
    matches = match_by_name(graph, counters, in_run_order=not is_sorted(report.counters))
    check_counters_fit_graph(counters, graph, matches, report.file.name, graph_name)
    ambiguous = matches.ambiguous
    if not ambiguous:
        return _MatchedCounters(graph, counters, matches.positions)

    problem = f"the order and the cut names of {report.file.name} do not tell {len(ambiguous):,} layers apart"
    if any(map(has_time, graph.ops)):
        notes.append(f"{problem}, so the times are those of {graph_name}")
        return _MatchedCounters(graph, [], [])
    notes.append(f"{problem}, so they have no node; {_WHOLE_NAMES_HINT}")
    sure = [index for index in range(len(counters)) if index not in ambiguous]
    merged = merge_same_names([counters[index] for index in sorted(ambiguous)])
    return _MatchedCounters(
        graph,
        counters=[counters[index] for index in sure] + merged,
        positions=[matches.positions[index] for index in sure] + [None] * len(merged),
    )


def _take_times(matched: _MatchedCounters) -> dict[int, float]:
    """Returns the milliseconds of each op that ran, by its position.

    It takes the times out of the ops' details, gives the ops their counters' kernels, and adds an op for each
    counter that has none.
    """
    ops = matched.graph.ops
    ms_by_op = {}
    for index, op in enumerate(ops):
        microseconds = op.details.pop("microseconds", "")
        if microseconds.isdecimal() and not matched.counters:
            ms_by_op[index] = int(microseconds) / 1e3
    for counter, position in zip(matched.counters, matched.positions, strict=True):
        if position is None:
            position = len(ops)
            ops.append(Op(counter.name, counter.type, inputs=[], outputs=[]))
        ops[position].details["kernel"] = f"{counter.type}/{counter.kernel}"
        ms_by_op[position] = counter.ms
    return ms_by_op


def _as_source(graph: Graph) -> Graph:
    """Returns a copy without attributes, bodies and details, to stand in for the model."""
    return Graph(
        inputs=graph.inputs,
        outputs=graph.outputs,
        ops=[Op(op.name, op.type, op.inputs, op.outputs) for op in graph.ops],
        tensors=graph.tensors,
        constants=graph.constants,
    )


def _as_inferred(launch: Launch) -> Launch:
    return launch._replace(basis="inferred") if launch.basis == "exact" else launch


def _mark_unmatched_launches(launches: list[Launch], graph: Graph) -> None:
    """Names each launch without nodes after its layer, and takes back guesses that rest on a cut name."""
    for index, (launch, (_, op)) in enumerate(zip(launches, graph.walk(), strict=True)):
        # The start of a name, which others share, is no ground for a guess.
        is_guessed_from_cut_name = op.name.endswith(CUT_MARK) and launch.basis == "guessed"
        if is_guessed_from_cut_name or not launch.nodes:
            launches[index] = launch._replace(
                name=f"{op.type} {op.name}", type=op.type, nodes=(), basis=None, inserted=False
            )


def _note_missing_files(model: Graph | None, ops: Sequence[Op], notes: list[str]) -> None:
    if model is None:
        notes.append("without the model, the nodes are the layers that ran, after any fusion; add the model")
    elif not any(op.inputs for op in ops):
        notes.append("layers are matched to nodes by their names alone; add the file of -exec_graph_path")


def _mean_profile(builder: CaptureBuilder, ms_by_op: dict[int, float], file_name: str) -> Profile:
    """Returns the profile of one mean inference, or of none if there are no times."""
    times = [LaunchTime(ms=0.0, calls=0)] * len(builder.launches)
    for position, ms in ms_by_op.items():
        times[position] = LaunchTime(ms, calls=1)
    total_ms = sum(ms_by_op.values())
    builder.about.are_means = True
    if total_ms:
        builder.about.notes.append("times are OpenVINO's means for one inference, with any warm-up")
        inferences = [Inference(total_ms, spans=[])]
    else:
        builder.about.notes.append(f"{file_name} has no times; write it with -pc or PERF_COUNT")
        inferences = []
    return summed_profile(builder, times, total_ms, inferences)


def import_files(files: ImportFiles, builder: CaptureBuilder, progress: Progress) -> Profile:
    """Gives the builder the source and the executed graph, and returns the times of the launches."""
    about = builder.about
    graph_file = files.one(EXECUTION_GRAPH, "execution graphs")
    report = _best_report(files, about.notes)
    progress("reading the model")
    model, local = _read_model(files, about, also_compile=graph_file is None)
    if graph_file:
        execution_graph = as_executed(read_xml(files.plain(graph_file), graph_file.shown))
        matched = _match_with_graph(report, execution_graph, graph_file.name, about.notes)
    else:
        execution_graph = None
        matched = _match_without_graph(report, model, local.compiled, about.notes)
    if model:
        check_model(model, about.model, report.counters, execution_graph, graph_file or report.file)

    graph = matched.graph
    ms_by_op = _take_times(matched)
    _note_missing_files(model, graph.ops, about.notes)
    builder.add_source_graph(model or _as_source(graph))
    if local.imported:
        builder.learn_names(local.imported)
    builder.add_executed_graph(graph, sorted(ms_by_op) or range(len(graph.ops)), is_source=model is None)
    # A match by order, or by a name that was cut, is never exact.
    if model and not graph_file and (graph is local.compiled or report.has_cut_names):
        builder.launches[:] = map(_as_inferred, builder.launches)
    _mark_unmatched_launches(builder.launches, graph)
    about.model = about.model or report.file.name
    about.setup = "openvino"
    return _mean_profile(builder, ms_by_op, report.file.name)
