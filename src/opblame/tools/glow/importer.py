"""Imports Glow's files: the model, the graph after each pass, the IR after each pass, and the trace."""

from collections import Counter
from copy import deepcopy

from opblame.build.builder import CaptureBuilder
from opblame.build.precision_check import refuse_float_run
from opblame.formats.chrome.events import EventReader
from opblame.io.streams import InputFile
from opblame.model.cold_start import cold_note
from opblame.model.compilation import GRAPH, SCHEDULE
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import Graph
from opblame.model.op_kinds import Kind
from opblame.model.profile import Profile
from opblame.model.timing import Inference, LaunchTime, Span
from opblame.tools.base.chrome_traces import import_trace
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.import_steps import read_model, summed_profile
from opblame.tools.base.tool import Progress
from opblame.tools.glow.dump_order import Compilation, GraphDump
from opblame.tools.glow.file_kinds import COMPILATION_LOG, CONSOLE_OUTPUT, DOT_GRAPH, TRACE
from opblame.tools.glow.final_graph import complete_from_ir, looks_final
from opblame.tools.glow.ir import Function, Instruction, read_dataflow, read_plan
from opblame.tools.glow.kinds import matching_kind
from opblame.tools.glow.stages import GlowStages
from opblame.tools.glow.trace import Timings, read_timings, without_cold_start


def _may_be_quantised(graph: Graph) -> bool:
    return not graph.ops or any(matching_kind(op.type) is Kind.QUANTISE for op in graph.ops)


def _read_trace(trace: InputFile, compilation: Compilation) -> Timings:
    """Reads the trace, and refuses it if it times an instruction that the IR lacks."""
    reader = EventReader(trace, exact=True)
    timings = read_timings(reader)
    compilation.notes += reader.notes()
    if not timings.kinds:
        compilation.notes.append(f"{trace.name} times no instruction; add -auto-instrument")
    if compilation.function and not compilation.other_functions:
        ir_kinds = {instruction.name: instruction.kind for instruction in compilation.function.instructions}
        ir_file = compilation.ir_file or "the pass dumps"
        for name, kind in timings.kinds.items():
            if ir_kinds.get(name) != kind:
                raise OpblameError(
                    f"{trace} does not match the IR in {ir_file}, which has no '{name}'", ONE_BUILD
                )
    return timings


def _function_from_trace(timings: Timings) -> Function:
    """Returns all that is known of the IR where there is only the trace."""
    function = Function("")
    for name, kind in timings.kinds.items():
        function.lines.append(f"%{name} = {kind}")
        function.instructions.append(Instruction(name, kind, line=len(function.lines)))
    return function


def _make_profile(builder: CaptureBuilder, function: Function, timings: Timings) -> Profile:
    """Returns the times of the launches, of which there is one for each instruction."""
    timings, cold_ms = without_cold_start(timings)
    names = [instruction.name for instruction in function.instructions]
    times = [LaunchTime(timings.nanoseconds.get(name, 0) / 1e6, timings.calls.get(name, 0)) for name in names]
    total_ms = sum(timings.nanoseconds.values()) / 1e6
    inference_count = max(timings.calls.values(), default=0)
    builder.about.first_ms = cold_ms
    if cold_ms:
        builder.about.notes.append(cold_note(cold_ms, total_ms / inference_count))

    inferences = [Inference(total_ms / inference_count, []) for _ in range(inference_count)]
    launches = {name: index for index, name in enumerate(names)}
    calls_seen = Counter[str]()
    for event in timings.events:
        if event.name in launches:
            span = Span(launches[event.name], event.start, event.start + event.duration)
            inferences[calls_seen[event.name]].spans.append(span)
            calls_seen[event.name] += 1
    return summed_profile(builder, times, total_ms, inferences)


def _add_graph_stages(
    builder: CaptureBuilder, model: Graph | None, graphs: list[GraphDump], *, has_log: bool
) -> GlowStages:
    """Adds the stages from `source` to `graph`. Without a model, the first graph stands for it."""
    about = builder.about
    first, last = graphs[0], graphs[-1]
    if model is None:
        about.notes.append(f"without the model, the nodes are Glow's own, as in {first.file}; add the .onnx")
        stages = GlowStages(builder, deepcopy(first.graph), first.file, has_log=has_log)
    else:
        # Glow can quantise a model by itself, so only a float run of a quantised model is a wrong pair.
        if not any(_may_be_quantised(dump.graph) for dump in graphs):
            refuse_float_run(model, last.file, about.model)
        stages = GlowStages(builder, model, about.model, has_log=has_log)

    for index, dump in enumerate(graphs):
        is_last = index == len(graphs) - 1
        if dump.title or not is_last:
            default_title = "import" if index == 0 else "compile"
            titled = dump._replace(title=dump.title or default_title)
            stages.add_graph(titled, is_source=model is None and index == 0)
    stages.add_graph(last._replace(title=GRAPH), is_source=model is None and len(graphs) == 1)
    return stages


def import_files(files: ImportFiles, builder: CaptureBuilder, progress: Progress) -> Profile | None:
    """Builds a capture of whichever of Glow's files there are. Without IR or a trace, it has no profile."""
    log = files.one(COMPILATION_LOG, "compilation logs")
    compilation = Compilation(files.of(CONSOLE_OUTPUT), files.of(DOT_GRAPH), log, progress)
    trace = files.one(TRACE, "traces")
    timings = _read_trace(trace, compilation) if trace else Timings({}, {}, {}, [])
    function = compilation.function
    if not function and timings.kinds:
        function = _function_from_trace(timings)
    graphs = list(compilation.graphs)

    about = builder.about
    about.setup = "Glow"
    about.notes += compilation.notes
    if compilation.commit:
        about.versions["glow"] = compilation.commit
    if trace and not function and not graphs:
        return import_trace(trace, files, builder, progress)[0]

    graph_is_rebuilt = False
    if function:
        dataflow = read_dataflow(function).graph
        ir_file = compilation.ir_file or (trace or files.of(CONSOLE_OUTPUT)[0]).name
        if graphs and (compilation.has_log or looks_final(graphs[-1].graph, dataflow)):
            complete_from_ir(graphs[-1], dataflow, ir_file)
        else:
            graphs.append(GraphDump("", dataflow, ir_file))
            graph_is_rebuilt = True
            about.notes.append("no dump has the final graph, so `graph` is rebuilt from the instructions")
    if not graphs:
        graphs = [GraphDump("", Graph(), files.paths[0].name)]

    model = read_model(files, about)
    if not about.model:
        about.model = function.name if function and function.name else graphs[0].file
    stages = _add_graph_stages(builder, model, graphs, has_log=compilation.has_log)
    if not function:
        return None

    for ir_pass in compilation.ir_passes:
        stages.add_function(ir_pass.title, ir_pass.function)
    builder.add_launches(stages.add_function(SCHEDULE, function, is_graph=graph_is_rebuilt))
    if compilation.function:
        builder.add_plan(read_plan(function))
    return _make_profile(builder, function, timings)
