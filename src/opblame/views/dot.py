"""Writes a picture in Graphviz's language. Every name passes through `_escape`, so that it stays text."""

import html
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.drawing import Drawing, Edge, Summary, Vertex
from opblame.model.text import milliseconds, plural, printable, share, shortened, size
from opblame.views.shared_parts import MIN_PRINTED_SHARE, ms_and_share, run_title

_HEAT_STOPS = ((255, 252, 245), (253, 204, 138), (250, 128, 94))
"""These are the RGB fills for no time, for half of the slowest vertex's time, and for all of it."""
_BUFFER_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_EDGE_COLOUR = "#707070"
_FAINT_COLOUR = "#484848"
_SMALL_FONT_SCALE = 0.82
_MIN_PEN_WIDTH = 0.6
_MAX_EXTRA_PEN_WIDTH = 4.4

# These widths are in characters.
_NAME_WIDTH = 44
_DETAIL_WIDTH = 2 * _NAME_WIDTH
_EDGE_LABEL_WIDTH = 60
_SUMMARY_NAME_WIDTH = 96
_TITLE_WIDTH = 100
_TEXT_WIDTH = 200

_MAX_CONSUMERS = 4
"""A tensor with more is drawn as a stub at each, since its edges would cross the whole picture."""
_MAX_FUSED_TYPES = 6
_FUSED_TYPES_PER_LINE = 3
_MAX_SUMMARY_ROWS = 10
_MAX_TOOLTIP_LINES = 60
_LABELLED_DETAILS = ("value", "kernel", "fate")
"""These details are in a vertex's label. The others are only in its tooltip."""


class Look(NamedTuple):
    """Holds the options of a picture's appearance."""

    font_size: int = 11
    detailed: bool = False
    """If it is set, a vertex's label has all that its tooltip has."""
    fills: Mapping[str, str] | None = None
    """Gives the colour of each vertex by its id, in place of colours by time."""


_DEFAULT_LOOK = Look()


def _escape(text: str, width: int = _TEXT_WIDTH) -> str:
    """Shortens a text, and escapes it for an HTML label.

    Graphviz reads `\\N` and the like even in such a label, and XML has no place for two code points.
    """
    text = printable(shortened(text, width)).replace("\ufffe", "?").replace("\uffff", "?")
    return html.escape(text).replace("\\", "\\\\") or " "


def _tooltip(lines: Sequence[str]) -> str:
    """Returns a `tooltip` attribute."""
    if len(lines) > _MAX_TOOLTIP_LINES:
        lines = [*lines[:_MAX_TOOLTIP_LINES], "…"]
    # Graphviz takes one level of backslashes off while it reads a tooltip, and one while it writes it.
    escaped = (_escape(line).replace("\\", "\\\\") for line in lines)
    return 'tooltip="' + "\\n".join(escaped) + '"'


def _small_print(text: str, look: Look, width: int = _NAME_WIDTH) -> str:
    points = look.font_size * _SMALL_FONT_SCALE
    return f'<font point-size="{points:.1f}" color="{_FAINT_COLOUR}">{_escape(text, width)}</font>'


def _heat_colour(heat: float) -> str:
    """Returns the fill for a heat from 0 to 1, blended from the two nearest stops."""
    position = heat * (len(_HEAT_STOPS) - 1)
    stop = min(int(position), len(_HEAT_STOPS) - 2)
    blend = position - stop
    channels = zip(_HEAT_STOPS[stop], _HEAT_STOPS[stop + 1], strict=True)
    return "#" + "".join(f"{round(low + (high - low) * blend):02x}" for low, high in channels)


def _fused_type_lines(row: Vertex) -> Iterator[str]:
    """Yields the types of the nodes fused with the leading one, in lines such as `+Add +2 Relu`."""
    runs = [(node_type, len(list(run))) for node_type, run in groupby(row["node_types"][1:])]
    words = []
    for node_type, count in runs[:_MAX_FUSED_TYPES]:
        words.append(f"+{count} {node_type}" if count > 1 else f"+{node_type}")
    omitted = sum(count for _, count in runs[_MAX_FUSED_TYPES:])
    if omitted:
        words.append(f"+{omitted} more")
    for start in range(0, len(words), _FUSED_TYPES_PER_LINE):
        yield " ".join(words[start : start + _FUSED_TYPES_PER_LINE])


def _detail_lines(row: Vertex) -> list[str]:
    """Returns what a vertex's tooltip says after its name, its id and its time."""
    lines = []
    for key, text in row["details"].items():
        lines += f"{key}: {text}".split("\n")
    if row["basis"]:
        verb = "serves" if row["inserted"] else "computes"
        lines.append(f"{verb} ({row['basis']}):")
        for name, node_type in zip(row["nodes"], row["node_types"], strict=True):
            lines.append(f"  {node_type} {name}")
    return lines


def _title_lines(row: Vertex) -> list[str]:
    """Returns the top of the label of an op or a closed scope."""
    if row["kind"] == "scope":
        contents = f"{plural(row['ops'], 'op')}, led by {row['type']}"
        return [f"<b>{_escape(row['name'], _NAME_WIDTH)}</b>", _escape(contents)]
    op_type = f"<b>{_escape(row['type'], _NAME_WIDTH)}</b>"
    if row["inserted"]:
        return [op_type, _escape(f"for {row['name']}", _NAME_WIDTH)]
    fused_types = [_escape(line, _DETAIL_WIDTH) for line in _fused_type_lines(row)]
    return [op_type, _escape(row["name"], _NAME_WIDTH), *fused_types]


def _brief_details(row: Vertex) -> list[str]:
    """Returns the few details that a label has by default."""
    details = row["details"]
    lines = [details[key] for key in _LABELLED_DETAILS if key in details]
    if "runs in" in details and not row["ms"]:
        lines.append(f"in {details['runs in']}")
    return lines


def _border(row: Vertex) -> str:
    """Returns the attributes of a vertex's outline: dashed if it is inserted, grey if it does not run."""
    if row["kind"] == "scope":
        return "shape=folder style=filled"
    attributes = 'style="filled,rounded,dashed"' if row["inserted"] else ""
    if "fate" in row["details"]:
        attributes += f' color="#b0b0b0" fontcolor="{_FAINT_COLOUR}"'
    return attributes


def _fill(row: Vertex, max_ms: float, look: Look) -> str:
    if look.fills:
        return look.fills.get(row["id"], "white")
    return _heat_colour(row["ms"] / max_ms) if row["ms"] else "white"


def _vertex_attributes(row: Vertex, total: float, max_ms: float, look: Look) -> str:
    if row["kind"] in ("input", "output"):
        label = _escape(row["name"], _NAME_WIDTH)
        return f'label=<{label}> shape=ellipse fillcolor="#deebf7" {_tooltip([row["name"]])}'

    time = ms_and_share(row["ms"], total) if row["ms"] else None
    tooltip_head = [row["name"], f"id: {row['id']}"]
    if time:
        tooltip_head.append(time)
    details = _detail_lines(row)

    lines = _title_lines(row)
    if look.detailed:
        room = _MAX_TOOLTIP_LINES - len(tooltip_head)
        lines += [_small_print(line, look, _DETAIL_WIDTH) for line in details[:room]]
    else:
        lines += [_small_print(line, look) for line in _brief_details(row)]
    if time:
        lines.append(f"<b>{time}</b>")
    label = "<br/>".join(lines)
    fill = _fill(row, max_ms, look)
    return f'label=<{label}> fillcolor="{fill}" {_border(row)} {_tooltip([*tooltip_head, *details])}'


def _tensor_type(edge: Edge) -> str:
    """Returns the edge's shape, dtype and layout, as far as they are known."""
    shape = "x".join("?" if dimension is None else str(dimension) for dimension in edge["shape"] or ())
    return " ".join(part for part in (shape, edge["dtype"], edge["layout"]) if part)


def _edge_attributes(edge: Edge, max_bytes: int, colour: str, look: Look) -> str:
    tensor_type = _tensor_type(edge)
    text = f"\N{EN SPACE}\N{EN SPACE}{tensor_type}"
    if len(edge["tensors"]) > 1:
        text += f" and {len(edge['tensors']) - 1} more"
    label = _small_print(text, look, _EDGE_LABEL_WIDTH)

    facts = [*edge["tensors"], tensor_type]
    if edge["bytes"]:
        facts.append(size(edge["bytes"]))
    facts += [f"{key}: {value}" for key, value in edge.get("details", {}).items()]
    tooltip = _tooltip(facts)
    width = _MIN_PEN_WIDTH + _MAX_EXTRA_PEN_WIDTH * math.sqrt((edge["bytes"] or 0) / max_bytes)
    # The line and its label each need the tooltip: the second attribute is `labeltooltip`.
    return f'label=<{label}> penwidth={width:.2f} color="{colour}" {tooltip} label{tooltip}'


def _table_row(numbers: Sequence[str], name: str) -> str:
    number_cells = "".join(f'<td align="right">{number}</td>' for number in numbers)
    return f'<tr>{number_cells}<td align="left">{name}</td></tr>'


def _table_attributes(title: str, rows: Sequence[Summary], total: float) -> str:
    """Returns the attributes of a vertex that is a table of the slowest types or nodes."""
    lines = [_table_row(["<b>ms</b>", "<b>share</b>", "<b>so far</b>"], f"<b>{title}</b>")]
    cumulative_ms = 0.0
    for row in rows[:_MAX_SUMMARY_ROWS]:
        cumulative_ms += row["ms"]
        name = f"{row['name']} ({row['count']})" if row["count"] > 1 else row["name"]
        numbers = [milliseconds(row["ms"]), share(row["ms"], total), share(cumulative_ms, total)]
        lines.append(_table_row(numbers, _escape(name, _SUMMARY_NAME_WIDTH)))
    table = f'<table border="0" cellspacing="0" cellpadding="4">{"".join(lines)}</table>'
    tooltip = _tooltip([f"time by {title}"])
    return f'label=<{table}> style=filled fillcolor="#f5f5f5" color="#d0d0d0" {tooltip}'


def _buffer_colours(edges: Sequence[Edge]) -> dict[str, str]:
    """Gives a colour to each buffer that several edges share."""
    edge_counts = Counter(edge["buffer"] for edge in edges if "buffer" in edge)
    shared = [buffer for buffer, count in edge_counts.items() if count > 1]
    return {buffer: _BUFFER_COLOURS[index % len(_BUFFER_COLOURS)] for index, buffer in enumerate(shared)}


def _edge_statements(edges: Sequence[Edge], dot_ids: Mapping[str, str], look: Look) -> Iterator[str]:
    """Yields the edges. A tensor with many consumers leads to one stub, and comes from a stub at each."""
    consumer_counts = Counter((edge["source"], edge["tensors"][0]) for edge in edges)
    colours = _buffer_colours(edges)
    max_bytes = max((edge["bytes"] or 1 for edge in edges), default=1)
    values_with_stub = set()
    for index, edge in enumerate(edges):
        source = dot_ids[edge["source"]]
        colour = colours.get(edge.get("buffer", ""), _EDGE_COLOUR)
        attributes = _edge_attributes(edge, max_bytes, colour, look)
        tensor = edge["tensors"][0]
        value = (edge["source"], tensor)
        if consumer_counts[value] > _MAX_CONSUMERS:
            label = f"label=<{_small_print(tensor, look)}> {_tooltip([tensor])}"
            stub = f'[shape=cds fillcolor="#f0f0f0" color="#b0b0b0" {label}]'
            if value not in values_with_stub:
                values_with_stub.add(value)
                yield f"to{index} {stub}"
                yield f"{source} -> to{index} [{attributes}]"
            source = f"from{index}"
            yield f"{source} {stub}"
        yield f"{source} -> {dot_ids[edge['target']]} [{attributes}]"


def statements(
    rows: Sequence[Vertex],
    edges: Sequence[Edge],
    summaries: Mapping[str, Sequence[Summary]],
    total: float,
    look: Look = _DEFAULT_LOOK,
) -> Iterator[str]:
    """Yields the body of a digraph, line by line. Each summary that has any time becomes a table."""
    font = f'fontname="Helvetica,Arial,sans-serif" fontsize={look.font_size}'
    yield f'graph [{font} ranksep=0.22 nodesep=0.3 outputorder=edgesfirst tooltip=" "]'
    yield f'node [{font} shape=box style="filled,rounded" color="#404040" margin="0.16,0.06" height=0.3]'
    yield f"edge [{font} arrowsize=0.6]"

    table_ids = []
    for title, summary in summaries.items():
        if any(entry["ms"] for entry in summary):
            table_ids.append(f"by_{title}")
            yield f"by_{title} [{_table_attributes(title, summary, total)}]"

    dot_ids = {row["id"]: f"v{index}" for index, row in enumerate(rows)}
    max_ms = max((row["ms"] for row in rows), default=0)
    for row in rows:
        yield f"{dot_ids[row['id']]} [{_vertex_attributes(row, total, max_ms, look)}]"

    # The tables stand above the first input, or they would push the whole picture to one side.
    input_ids = [dot_ids[row["id"]] for row in rows if row["kind"] == "input"]
    stack = table_ids + input_ids[:1]
    if len(stack) > 1:
        yield f"{' -> '.join(stack)} [style=invis]"
    yield from _edge_statements(edges, dot_ids, look)


def _caption(drawing: Drawing) -> str:
    """Returns the label above the picture: the run, the part that is drawn, and any alarms."""
    title = run_title(drawing)
    if drawing["latency_ms"] is not None:
        title += f": {milliseconds(drawing['latency_ms'])} ms per inference"

    subtitle = f"stage {drawing['stage']}"
    if drawing["scope"]:
        subtitle += f" in {drawing['scope']}"
    total = work_ms(drawing)
    python_ms = drawing["python_ms"] or 0.0
    undrawn_ms = {
        "elsewhere": drawing["elsewhere_ms"],
        "in Python between ops": python_ms,
        "unattributed": drawing["unattributed_ms"] - drawing["profiler_ms"] - python_ms,
    }
    for word, ms in undrawn_ms.items():
        if ms > MIN_PRINTED_SHARE * total:
            subtitle += f", {share(ms, total)} {word}"

    lines = [f"<b>{_escape(title, _TITLE_WIDTH)}</b>", _escape(subtitle, _TITLE_WIDTH)]
    lines += [f'<font color="#b30000">{_escape(alarm)}</font>' for alarm in drawing["alarms"]]
    return "<br/>".join(lines)


def dot(drawing: Drawing) -> str:
    """Returns the whole text of a .dot file."""
    summaries = {"type": drawing["by_type"], "node": drawing["by_node"]}
    body = [
        f"labelloc=t label=<{_caption(drawing)}<br/> >",
        *statements(drawing["rows"], drawing["edges"], summaries, work_ms(drawing)),
    ]
    return "digraph model {\n" + "".join(f"  {line}\n" for line in body) + "}\n"
