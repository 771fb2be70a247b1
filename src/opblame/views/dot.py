"""A picture in Graphviz's language. Every name passes through `_text`, so that it stays text."""

import html
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from opblame.analysis.results.base import work_ms
from opblame.analysis.results.drawing import Drawing, Edge, Summary, Vertex
from opblame.model.text import milliseconds, plural, printable, share, shortened, size
from opblame.views.shared_parts import run_title

_HEAT = ((255, 252, 245), (253, 204, 138), (250, 128, 94))
_BUFFERS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_FAINT = "#484848"
_MOST_USERS = 4
"""A tensor with more is drawn as a stub at each, since its edges would cross the whole picture."""
_NAME, _MEMBERS, _SUMMARY_ROWS, _TIP_LINES = 44, 6, 10, 60


class Look(NamedTuple):
    font_size: int = 11
    detailed: bool = False
    """What a tooltip holds stands in the label too."""
    fills: Mapping[str, str] | None = None
    """By vertex id, in place of colours by time."""


_USUAL = Look()


def _text(text: str, width: int = 200) -> str:
    """Graphviz reads `\\N` and the like even in an HTML label, and XML has no place for two code points."""
    text = printable(shortened(text, width)).replace("\ufffe", "?").replace("\uffff", "?")
    return html.escape(text).replace("\\", "\\\\") or " "


def _tooltip(lines: Sequence[str]) -> str:
    """Graphviz takes one level of backslashes off while it reads a tooltip, and one while it writes it."""
    kept = [*lines[:_TIP_LINES], *["…"] * (len(lines) > _TIP_LINES)]
    texts = (_text(line).replace("\\", "\\\\") for line in kept)
    return 'tooltip="' + "\\n".join(texts) + '"'


def _small(text: str, look: Look, width: int = _NAME) -> str:
    return f'<font point-size="{look.font_size * 0.82:.1f}" color="{_FAINT}">{_text(text, width)}</font>'


def _heat(part: float) -> str:
    step = min(int(part * 2), 1)
    low, high = _HEAT[step : step + 2]
    return "#" + "".join(
        f"{round(a + (b - a) * (part * 2 - step)):02x}" for a, b in zip(low, high, strict=True)
    )


def _members(row: Vertex) -> Iterator[str]:
    runs = [(kind, len(list(same))) for kind, same in groupby(row["node_types"][1:])]
    words = [f"+{count} {kind}" if count > 1 else f"+{kind}" for kind, count in runs[:_MEMBERS]]
    words += [f"+{more} more"] if (more := sum(count for _, count in runs[_MEMBERS:])) else []
    return (" ".join(words[start : start + 3]) for start in range(0, len(words), 3))


def _facts(row: Vertex, time: Sequence[str]) -> list[str]:
    nodes = [f"  {kind} {name}" for name, kind in zip(row["nodes"], row["node_types"], strict=True)]
    details = [line for key, text in row["details"].items() for line in f"{key}: {text}".split("\n")]
    role = f"{'serves' if row['inserted'] else 'computes'} ({row['basis']}):"
    return [row["name"], f"id: {row['id']}", *time, *details, *([role, *nodes] if row["basis"] else [])]


def _vertex(row: Vertex, total: float, hottest: float, look: Look) -> str:
    if row["kind"] in ("input", "output"):
        return (
            f'label=<{_text(row["name"], _NAME)}> shape=ellipse fillcolor="#deebf7" {_tooltip([row["name"]])}'
        )
    time = [f"{milliseconds(row['ms'])} ms, {share(row['ms'], total)}"] if row["ms"] else []
    details, facts = row["details"], _facts(row, time)
    if row["kind"] == "scope":
        lines = [
            f"<b>{_text(row['name'], _NAME)}</b>",
            _text(f"{plural(row['ops'], 'op')}, led by {row['type']}"),
        ]
        form = "shape=folder style=filled"
    else:
        lines = [f"<b>{_text(row['type'], _NAME)}</b>", _text("for " * row["inserted"] + row["name"], _NAME)]
        lines += [] if row["inserted"] else [_text(text, 2 * _NAME) for text in _members(row)]
        form = 'style="filled,rounded,dashed"' * row["inserted"]
        form += f' color="#b0b0b0" fontcolor="{_FAINT}"' * ("fate" in details)
    if look.detailed:
        lines += [_small(line, look, 2 * _NAME) for line in facts[2 + len(time) : _TIP_LINES]]
    else:
        lines += [_small(details[key], look) for key in ("value", "kernel", "fate") if key in details]
        lines += [_small(f"in {details['runs in']}", look)] if "runs in" in details and not time else []
    lines += [f"<b>{text}</b>" for text in time]
    fill = (
        look.fills.get(row["id"], "white") if look.fills else _heat(row["ms"] / hottest) if time else "white"
    )
    return f'label=<{"<br/>".join(lines)}> fillcolor="{fill}" {form} {_tooltip(facts)}'


def _edge(edge: Edge, largest: int, colour: str, look: Look) -> str:
    shape = "" if edge["shape"] is None else "x".join("?" if n is None else str(n) for n in edge["shape"])
    form = " ".join(filter(None, (shape, edge["dtype"], edge["layout"])))
    more = f" and {len(edge['tensors']) - 1} more" * (len(edge["tensors"]) > 1)
    facts = [*edge["tensors"], form, *([size(edge["bytes"])] if edge["bytes"] else [])]
    facts += [f"{key}: {text}" for key, text in edge.get("details", {}).items()]
    width = 0.6 + 4.4 * math.sqrt((edge["bytes"] or 0) / largest)
    label = _small(f"\u2002\u2002{form}{more}", look, 60)
    return f'label=<{label}> penwidth={width:.2f} color="{colour}" {_tooltip(facts)} label{_tooltip(facts)}'


def _summary(title: str, rows: Sequence[Summary], total: float) -> str:
    rows = rows[:_SUMMARY_ROWS]
    cells = [[f"<b>{word}</b>" for word in ("ms", "share", "so far", title)]]
    for row, so_far in zip(rows, accumulate(row["ms"] for row in rows), strict=True):
        name = row["name"] + f" ({row['count']})" * (row["count"] > 1)
        cells.append(
            [milliseconds(row["ms"]), share(row["ms"], total), share(so_far, total), _text(name, 96)]
        )
    sides = ("right", "right", "right", "left")
    lines = ("".join(map('<td align="{}">{}</td>'.format, sides, row)) for row in cells)
    table = f'<table border="0" cellspacing="0" cellpadding="4"><tr>{"</tr><tr>".join(lines)}</tr></table>'
    return (
        f'label=<{table}> style=filled fillcolor="#f5f5f5" color="#d0d0d0" {_tooltip([f"time by {title}"])}'
    )


def statements(
    rows: Sequence[Vertex],
    edges: Sequence[Edge],
    summaries: Mapping[str, Sequence[Summary]],
    total: float,
    look: Look = _USUAL,
) -> Iterator[str]:
    """The body of a digraph, line by line."""
    font = f'fontname="Helvetica,Arial,sans-serif" fontsize={look.font_size}'
    yield f'graph [{font} ranksep=0.22 nodesep=0.3 outputorder=edgesfirst tooltip=" "]'
    yield f'node [{font} shape=box style="filled,rounded" color="#404040" margin="0.16,0.06" height=0.3]'
    yield f"edge [{font} arrowsize=0.6]"
    tables = [title for title, found in summaries.items() if any(row["ms"] for row in found)]
    for title in tables:
        yield f"by_{title} [{_summary(title, summaries[title], total)}]"
    names, hottest = (
        {row["id"]: f"v{i}" for i, row in enumerate(rows)},
        max((r["ms"] for r in rows), default=0),
    )
    for row in rows:
        yield f"{names[row['id']]} [{_vertex(row, total, hottest, look)}]"
    # The tables stand above the first input, or they would push the whole picture to one side.
    stack = [
        *(f"by_{title}" for title in tables),
        *[names[r["id"]] for r in rows if r["kind"] == "input"][:1],
    ]
    if len(stack) > 1:
        yield f"{' -> '.join(stack)} [style=invis]"

    users = Counter((edge["source"], edge["tensors"][0]) for edge in edges)
    sharing = Counter(edge["buffer"] for edge in edges if "buffer" in edge)
    shared = [buffer for buffer, count in sharing.items() if count > 1]
    colours = {buffer: _BUFFERS[index % len(_BUFFERS)] for index, buffer in enumerate(shared)}
    largest, stubs = max((edge["bytes"] or 1 for edge in edges), default=1), set()
    for index, edge in enumerate(edges):
        source, style = (
            names[edge["source"]],
            _edge(edge, largest, colours.get(edge.get("buffer", ""), "#707070"), look),
        )
        if users[key := (edge["source"], edge["tensors"][0])] > _MOST_USERS:
            label = f"label=<{_small(key[1], look)}> {_tooltip(key[1:])}"
            stub = f'[shape=cds fillcolor="#f0f0f0" color="#b0b0b0" {label}]'
            if key not in stubs:
                yield from (f"to{index} {stub}", f"{source} -> to{index} [{style}]")
                stubs.add(key)
            yield f"{(source := f'from{index}')} {stub}"
        yield f"{source} -> {names[edge['target']]} [{style}]"


def dot(drawing: Drawing) -> str:
    latency, total = drawing["latency_ms"], work_ms(drawing)
    head = run_title(drawing) + ("" if latency is None else f": {milliseconds(latency)} ms per inference")
    part = " ".join(
        filter(None, (f"stage {drawing['stage']}", drawing["scope"] and f"in {drawing['scope']}"))
    )
    others = {
        "elsewhere": drawing["elsewhere_ms"],
        "unattributed": drawing["unattributed_ms"] - drawing["profiler_ms"],
    }
    rest = [f"{share(ms, total)} {word}" for word, ms in others.items() if ms > 0.0005 * total]
    lines = [f"<b>{_text(head, 100)}</b>", _text(", ".join([part, *rest]), 100)]
    lines += [f'<font color="#b30000">{_text(note)}</font>' for note in drawing["alarms"]]
    tables = {"type": drawing["by_type"], "node": drawing["by_node"]}
    body = [
        f"labelloc=t label=<{'<br/>'.join(lines)}<br/> >",
        *statements(drawing["rows"], drawing["edges"], tables, total),
    ]
    return "digraph model {\n" + "".join(f"  {line}\n" for line in body) + "}\n"
