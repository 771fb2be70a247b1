"""Glow's files: the model, the graph after each pass, the IR after each pass, and the trace."""

from copy import deepcopy

from opblame.build.builder import CaptureBuilder
from opblame.build.launches import make_launch
from opblame.build.precision_check import refuse_float_run
from opblame.build.program import ComputingOp, Program
from opblame.formats.chrome.events import EventReader
from opblame.formats.pseudocode import print_graph
from opblame.model.cold_start import cold_note
from opblame.model.compilation import GRAPH, SCHEDULE, Launch, Line, Listing, Place, weakest
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import Graph
from opblame.model.op_kinds import Kind, kind_of_op
from opblame.model.profile import Profile
from opblame.model.timing import Inference, LaunchTime, Span
from opblame.tools.base.chrome_traces import import_trace
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.import_steps import not_of, read_model, summed_profile
from opblame.tools.base.tool import Progress
from opblame.tools.glow.dump_order import Build, Dumped
from opblame.tools.glow.file_kinds import COMPILATION_LOG, CONSOLE_OUTPUT, DOT_GRAPH, TRACE
from opblame.tools.glow.final_graph import check_final, is_final
from opblame.tools.glow.ir import Function, Instruction, dataflow, read_plan
from opblame.tools.glow.kinds import HELPERS, SAVE, matching_kind
from opblame.tools.glow.origins import Side, Tie, Ties
from opblame.tools.glow.trace import Timings, read_timings, without_cold_start


class _Stages:
    def __init__(self, builder: CaptureBuilder, source: Graph, title: str) -> None:
        self._builder, self._title = builder, title
        builder.add_source_graph(source)
        self._nodes, self._source = builder.capture().nodes, Side(source)
        self._known: dict[tuple[str, str], Tie] = {}

    def add_graph(self, dumped: Dumped, is_source: bool, is_logged: bool) -> None:
        """`graph` comes last. Only the log shows that a node of the same name is the same node."""
        graph = dumped.graph
        if is_source:
            self._ties = [Tie((index,), "exact") for index in range(len(graph.ops))]
        else:
            found = Ties(self._source, graph, self._known if is_logged else None, dumped.replaced)
            working = sum(matching_kind(op.type) not in (*HELPERS, SAVE) for op in graph.ops)
            named = sum(not tie.inserted and bool(tie.ops) for tie in found.ties)
            if 2 * len(strangers := found.unexplained()) > working or (working and not named):
                raise not_of(dumped.file, self._title, (strangers or graph.ops)[0].name)
            self._ties = found.ties
            if dumped.title == GRAPH:
                self._builder.add_fates(found.fates())
        self._known = {(op.name, op.type): tie for op, tie in zip(graph.ops, self._ties, strict=True)}
        links = [
            Line(
                "",
                "",
                0,
                0 if tie.inserted else kind_of_op(op.type),
                tuple(self._nodes[n].line for n in tie.ops),
                tie.basis,
                tie.ops,
            )
            for op, tie in zip(graph.ops, self._ties, strict=True)
        ]
        ops = [
            ComputingOp(op.type, tie.ops)
            for op, tie in zip(graph.ops, self._ties, strict=True)
            if not tie.inserted
        ]
        program = Program(print_graph(graph, links), ops=ops)
        if dumped.title == GRAPH:
            self._builder.add_phase(GRAPH, program._replace(graph=graph))
        else:
            self._builder.add_pass_if_changed(dumped.title, program)
        self._graph = graph

    def add_function(self, title: str, function: Function, is_graph: bool) -> list[Launch]:
        """With `is_graph`, `graph` is this function's own dataflow."""
        flow, op_at = dataflow(function)
        ties = (
            [Tie((i,), "exact") for i in range(len(flow.ops))]
            if is_graph
            else Ties(Side(self._graph), flow).ties
        )
        lines, launches = [Line(text) for text in function.texts], []
        for each in function.instructions:
            tie = ties[op_at[each.line]] if each.is_work else Tie()
            outer = [self._ties[op] for op in tie.ops]
            nodes = tuple(dict.fromkeys(node for own in outer for node in own.ops))
            bases = filter(None, (tie.basis, *(own.basis for own in outer)))
            basis = weakest(*bases) if nodes else None
            origins = tuple(self._graph.ops[op].line for op in tie.ops)
            lines[each.line - 1] = Line(
                function.texts[each.line - 1],
                each.kind,
                0,
                int(each.kind != "touch"),
                origins,
                basis or tie.basis,
                nodes,
            )
            inserted = bool(nodes) and (tie.inserted or outer[0].inserted)
            own_type = self._graph.ops[tie.ops[0]].type if nodes and not tie.inserted else each.kind
            place = Place(SCHEDULE, each.line)
            launch = make_launch(
                self._nodes,
                nodes,
                basis,
                op_type=own_type,
                op_name=each.name,
                kernel=each.kind,
                inserted=inserted,
                site=place,
                lead=place,
            )
            launches.append(launch)
        ops = [ComputingOp(launch.kernel or "", launch.nodes) for launch in launches if not launch.inserted]
        program = Program(Listing(lines), ops=ops)
        if title == SCHEDULE:
            self._builder.add_phase(SCHEDULE, program, GRAPH)
        else:
            self._builder.add_pass_if_changed(title, program, GRAPH)
        return launches


def _may_be_quantised(graph: Graph) -> bool:
    return not graph.ops or any(matching_kind(op.type) is Kind.QUANTISE for op in graph.ops)


def _of_trace(timings: Timings) -> Function:
    """All that is known of the IR where there is only the trace."""
    instructions = [
        Instruction(name, kind, line) for line, (name, kind) in enumerate(timings.kinds.items(), 1)
    ]
    return Function("", [f"%{each.name} = {each.kind}" for each in instructions], instructions)


def _profile(builder: CaptureBuilder, function: Function, timings: Timings) -> Profile:
    timings, builder.about.first_ms = without_cold_start(timings)
    places = {each.name: index for index, each in enumerate(function.instructions)}
    times = [
        LaunchTime(timings.nanoseconds.get(each.name, 0) / 1e6, timings.calls.get(each.name, 0))
        for each in function.instructions
    ]
    total, count = sum(timings.nanoseconds.values()) / 1e6, max(timings.calls.values(), default=0)
    if builder.about.first_ms:
        builder.about.notes.append(cold_note(builder.about.first_ms, total / count))
    spans: list[list[Span]] = [[] for _ in range(count)]
    seen: dict[str, int] = {}
    for start, length, name in timings.first:
        seen[name] = seen.get(name, -1) + 1
        spans[seen[name]] += [Span(places[name], start, start + length)] if name in places else []
    return summed_profile(builder, times, total, [Inference(total / count, each) for each in spans])


def _timings(files: ImportFiles, build: Build) -> tuple[Timings, str]:
    if not (trace := files.one(TRACE, "traces")):
        return Timings({}, {}, {}, []), ""
    timings = read_timings(reader := EventReader(trace, exact=True))
    build.notes += reader.notes()
    if not timings.kinds:
        build.notes.append(f"{trace.name} times no instruction; add -auto-instrument")
    kinds = (
        {each.name: each.kind for each in build.function.instructions} if build.function else timings.kinds
    )
    if not build.other_functions and (
        other := next((n for n, kind in timings.kinds.items() if kinds.get(n) != kind), None)
    ):
        raise OpblameError(
            f"{trace} is not of the IR in {build.ir_file or 'the pass dumps'}, which has no '{other}'",
            ONE_BUILD,
        )
    return timings, trace.name


def import_files(files: ImportFiles, builder: CaptureBuilder, progress: Progress) -> Profile | None:
    about, log = builder.about, files.one(COMPILATION_LOG, "compilation logs")
    build = Build(files.of(CONSOLE_OUTPUT), files.of(DOT_GRAPH), log, progress)
    timings, trace = _timings(files, build)
    function, graphs = build.function or (_of_trace(timings) if timings.kinds else None), build.graphs
    about.setup, about.notes = "Glow", about.notes + build.notes
    about.versions |= {"glow": build.commit} if build.commit else {}
    if trace and not function and not graphs:
        return import_trace(files.of(TRACE)[0], files, builder, progress)[0]
    is_rebuilt = False
    if function:
        flow, shown = dataflow(function)[0], build.ir_file or trace or files.of(CONSOLE_OUTPUT)[0].name
        if graphs and (build.is_logged or is_final(graphs[-1].graph, flow)):
            check_final(graphs[-1], flow, shown)
        else:
            graphs, is_rebuilt = [*graphs, Dumped("", flow, shown)], True
            about.notes.append("no dump has the final graph, so `graph` is rebuilt from the instructions")
    graphs = graphs or [Dumped("", Graph(), files.paths[0].name)]
    model = read_model(files, about)
    about.model = about.model or (function and function.name) or graphs[0].file
    if model is None:
        about.notes.append(
            f"without the model, the nodes are Glow's own, as in {graphs[0].file}; add the .onnx"
        )
    elif not any(map(_may_be_quantised, (dumped.graph for dumped in graphs))):
        # Glow can quantise a model by itself, so only this way round is a sign of another model.
        refuse_float_run(model, graphs[-1].file, about.model)
    stages = _Stages(
        builder,
        deepcopy(graphs[0].graph) if model is None else model,
        about.model if model else graphs[0].file,
    )
    for index, dumped in enumerate(graphs):
        is_source, title = model is None and not index, dumped.title or ("compile" if index else "import")
        if dumped.title or index < len(graphs) - 1:
            stages.add_graph(dumped._replace(title=title), is_source, build.is_logged)
    stages.add_graph(graphs[-1]._replace(title=GRAPH), model is None and len(graphs) == 1, build.is_logged)
    if not function:
        return None
    for title, each in build.lowered:
        stages.add_function(title, each, False)
    builder.add_launches(stages.add_function(SCHEDULE, function, is_rebuilt))
    if build.function:
        builder.add_plan(read_plan(function))
    return _profile(builder, function, timings)
