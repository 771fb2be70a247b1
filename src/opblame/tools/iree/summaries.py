"""Makes `graph` and `schedule`: the host code of the flow and stream phases, with a line for each launch."""

import math
import re
from collections.abc import Callable
from functools import lru_cache

from opblame.build.builder import CaptureBuilder
from opblame.build.program import Program
from opblame.formats.mlir.dataflow import read_dataflow
from opblame.formats.mlir.op_roles import Role, role
from opblame.formats.mlir.syntax import VALUE
from opblame.model.compilation import GRAPH, SCHEDULE, Launch, Line, Listing
from opblame.model.graph import Graph
from opblame.tools.iree.host_code import DISPATCH, EXECUTE, captured_values, functions_run_by, kernel_name
from opblame.tools.iree.options import FLOW, STREAM

_NAMED_NUMBER = re.compile(r"%c(-?\d+)(?:_\w+)?\b")
"""Matches a constant that is named after its value, such as `%c64` or `%c0_i32`."""
_DEVICE_OR_ATTRIBUTES = re.compile(r" on\(#[^)]*\)| attributes \{.*\}(?= \{$)")
_FLOW_DISPATCH = re.compile(
    r"(?P<results>.*?)flow\.dispatch "
    r"@\S+?::@[^\[(]+"  # The executable and its kernel.
    r"(?:\[[^\]]*\])?"  # The workload.
    r"(?P<operands>\(.*?\)) .*-> (?P<result_types>.*)"
)
_SCHEDULE_OP_PREFIXES = (
    "stream.cmd.",
    "stream.resource.",
    "stream.tensor.",
    "cf.",
    "scf.",
    "util.call",
    "util.func",
)
_MODULE_INDENT = 2

_Shorten = Callable[[Listing, int], str | None]
"""Gives the text in a summary for one line of a phase, or None to leave the line out."""

_captured_values = lru_cache(maxsize=1)(captured_values)
"""All the lines of a region ask for the same captures, one after another."""


_PRODUCT_KERNEL = re.compile(r"dispatch_\d+_(batch_)?(matmul|matvec|vecmat)_(?P<ranges>\d+(x\d+)+)_")
"""The name of such a kernel has the range of each of its loops."""


def add_summaries(builder: CaptureBuilder, entry: str) -> Listing:
    """Adds `graph` and `schedule`, once the builder has the launches. Returns the schedule."""
    flow = builder.listings[FLOW]
    stream = builder.listings[STREAM]
    by_stream_line = {launch.site.line: launch for launch in builder.launches if launch.site}
    by_flow_line: dict[int, Launch] = {}
    for site, launch in by_stream_line.items():
        if launch.kernel:
            by_flow_line.update(dict.fromkeys(stream[site].origins, launch))

    graph = _summarise(flow, entry, _graph_text, by_flow_line)
    builder.add_summary(GRAPH, Program(graph, _dataflow(flow, entry, graph, by_flow_line)), FLOW)
    schedule = _summarise(stream, entry, _schedule_text, by_stream_line)
    builder.add_summary(SCHEDULE, Program(schedule), STREAM)
    return schedule


def _summarise(phase: Listing, entry: str, shorten: _Shorten, launches: dict[int, Launch]) -> Listing:
    """Returns the shortened lines of the functions that `entry` runs. `launches` are by line of `phase`."""
    lines: list[Line] = []
    summary_line_of: dict[int, int] = {}
    for function in functions_run_by(phase, entry):
        for number in (function, *phase.inside(function)):
            text = shorten(phase, number)
            if text is None:
                continue
            text = _DEVICE_OR_ATTRIBUTES.sub("", text[_MODULE_INDENT:])
            original = phase[number]
            nodes = original.nodes
            if launch := launches.get(number):
                text += f"  // {launch.name}"
                nodes = launch.nodes
            line = Line(text, original.op, parent=summary_line_of.get(original.parent, 0), nodes=nodes)
            if original.op:
                line = line._replace(origins=(number,), basis="exact")
            lines.append(line)
            summary_line_of[number] = len(lines)
    return Listing(lines)


def _graph_text(flow: Listing, number: int) -> str | None:
    """Writes a dispatch as a call of its kernel, and leaves out constants and globals."""
    line = flow[number]
    if line.op == "flow.dispatch" and (call := _FLOW_DISPATCH.match(line.text)):
        return f"{call['results']}{kernel_name(line.text)}{call['operands']} -> {call['result_types']}"
    if line.op and (role(line.op) is Role.CONSTANT or ".global." in line.op):
        return None
    return line.text


def _schedule_text(stream: Listing, number: int) -> str | None:
    """Keeps commands, allocations and control flow, with the commands' types left out."""
    line = stream[number]
    op = line.op or stream[line.parent].op  # A line that starts no op continues its parent.
    is_binding = not line.op and op == DISPATCH
    if is_binding or not op.startswith(_SCHEDULE_OP_PREFIXES):
        return None
    if line.op == EXECUTE:
        return line.text.partition(" with(")[0].removesuffix(" =>") + " {"

    text = line.text
    if line.op == DISPATCH:
        text = _dispatch_as_call(stream, number)
    elif line.op.startswith("stream.cmd."):
        text = _without_type(text)
    outer_names = _outer_names(stream, number)
    text = VALUE.sub(lambda value: outer_names.get(value[0], value[0]), text)
    return _NAMED_NUMBER.sub(r"\1", text)


def _dispatch_as_call(stream: Listing, number: int) -> str:
    """Returns `kernel(binding, ...)` for a dispatch whose bindings each have a line."""
    text = stream[number].text
    indent = text.partition("stream.")[0]
    binding_lines = stream.inside(number)[:-1]  # The last one is the closing brace.
    bindings = [_without_type(stream[line].text.strip()) for line in binding_lines]
    return f"{indent}{kernel_name(text)}({', '.join(bindings)})"


def _without_type(text: str) -> str:
    return text.partition(" : ")[0]


def _outer_names(stream: Listing, number: int) -> dict[str, str]:
    """Returns what the buffers of the execution region around a line are called outside it."""
    for ancestor in stream.ancestors(number):
        if stream[ancestor].op == EXECUTE:
            return _captured_values(stream[ancestor].text)
    return {}


def _dataflow(flow: Listing, entry: str, summary: Listing, launches: dict[int, Launch]) -> Graph:
    """Reads the graph from the phase, which still has every type, and numbers its lines like the summary."""
    graph = read_dataflow(flow, functions_run_by(flow, entry))
    summary_lines = summary.by_origin()
    for op in graph.ops:
        if op.line in launches:
            kernel = op.details["kernel"] = launches[op.line].kernel or ""
            if product := _PRODUCT_KERNEL.search(kernel):
                op.operations = 2 * math.prod(map(int, product["ranges"].split("x")))
        op.line = summary_lines[op.line][0] if op.line in summary_lines else 0
    return graph
