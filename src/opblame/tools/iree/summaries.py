"""`graph` and `schedule`: the host code of the flow and stream phases, cut down to a line for each launch."""

import re
from collections.abc import Callable
from functools import lru_cache

from opblame.build.builder import CaptureBuilder
from opblame.build.program import Program
from opblame.formats.mlir.dataflow import read_dataflow
from opblame.formats.mlir.op_roles import Role, role
from opblame.formats.mlir.syntax import VALUE, symbols
from opblame.model.compilation import GRAPH, SCHEDULE, Launch, Line, Listing
from opblame.model.graph import Graph
from opblame.tools.iree.options import FLOW, STREAM
from opblame.tools.iree.schedule import functions_run_by

_NUMBER = re.compile(r"%c(-?\d+)(?:_\w+)?\b")
_DEVICE = re.compile(r" on\(#[^)]*\)| attributes \{.*\}(?= \{$)")
_CAPTURE = re.compile(rf"({VALUE.pattern}(?:#\d+)?) as ({VALUE.pattern})")
_DISPATCH = re.compile(r"(.*?)flow\.dispatch @\S+?::@[^\[(]+(?:\[[^\]]*\])?(\(.*?\)) .*-> (.*)")
_PLAN = ("stream.cmd.", "stream.resource.", "stream.tensor.", "cf.", "scf.", "util.call", "util.func")


def _graph_text(flow: Listing, number: int) -> str | None:
    line = flow[number]
    if call := line.op == "flow.dispatch" and _DISPATCH.match(line.text):
        return f"{call[1]}{symbols(line.text)[1]}{call[2]} -> {call[3]}"
    return None if line.op and (role(line.op) is Role.CONSTANT or ".global." in line.op) else line.text


@lru_cache(maxsize=1)
def _outer_names(execute: str) -> dict[str, str]:
    """Inside a region, buffers go by names such as `%arg7`."""
    return {inner: outer for outer, inner in _CAPTURE.findall(execute)}


def _schedule_text(stream: Listing, number: int) -> str | None:
    line = stream[number]
    owner = line if line.op else stream[line.parent]
    if not owner.op.startswith(_PLAN) or (not line.op and owner.op == "stream.cmd.dispatch"):
        return None
    text = line.text
    if line.op == "stream.cmd.execute":
        return text.partition(" with(")[0].removesuffix(" =>") + " {"
    if line.op == "stream.cmd.dispatch":
        buffers = (stream[n].text.strip().partition(" : ")[0] for n in stream.inside(number)[:-1])
        text = f"{text.partition('stream.')[0]}{symbols(text)[1]}({', '.join(buffers)})"
    elif line.op.startswith("stream.cmd."):
        text = text.partition(" : ")[0]
    regions = [stream[n].text for n in stream.ancestors(number) if stream[n].op == "stream.cmd.execute"]
    names = _outer_names(regions[0]) if regions else {}
    return _NUMBER.sub(r"\1", VALUE.sub(lambda value: names.get(value[0], value[0]), text))


def _summary(
    base: Listing, entry: str, shorten: Callable[[Listing, int], str | None], launches: dict[int, Launch]
) -> Listing:
    lines: list[Line] = []
    kept: dict[int, int] = {}
    for function in functions_run_by(base, entry):
        for number in (function, *base.inside(function)):
            if (text := shorten(base, number)) is None:
                continue
            line, launch = base[number], launches.get(number)
            text = _DEVICE.sub("", text[2:]) + (f"  // {launch.name}" if launch else "")
            origins = (number,) if line.op else ()
            nodes = launch.nodes if launch else line.nodes
            parent = kept.get(line.parent, 0)
            lines.append(Line(text, line.op, parent, 0, origins, "exact" if line.op else None, nodes))
            kept[number] = len(lines)
    return Listing(lines)


def _dataflow(flow: Listing, entry: str, summary: Listing, launches: dict[int, Launch]) -> Graph:
    """Read from the phase, which still has every type, and numbered like its summary."""
    graph, lines = read_dataflow(flow, functions_run_by(flow, entry)), summary.by_origin()
    for op in graph.ops:
        if op.line in launches:
            op.details["kernel"] = launches[op.line].kernel or ""
        op.line = lines.get(op.line, [0])[0]
    return graph


def add_summaries(builder: CaptureBuilder, entry: str) -> Listing:
    """Adds `graph` and `schedule`, once the builder has the launches. Returns the schedule."""
    listings, launches = builder.listings, builder.launches
    in_stream = {launch.site.line: launch for launch in launches if launch.site}
    in_flow = {
        origin: launch
        for site, launch in in_stream.items()
        for origin in listings[STREAM][site].origins
        if launch.kernel
    }
    flow = _summary(listings[FLOW], entry, _graph_text, in_flow)
    builder.add_summary(GRAPH, Program(flow, _dataflow(listings[FLOW], entry, flow, in_flow)), FLOW)
    schedule = _summary(listings[STREAM], entry, _schedule_text, in_stream)
    builder.add_summary(SCHEDULE, Program(schedule), STREAM)
    return schedule
