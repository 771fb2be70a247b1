"""The answer of `diff`, for a terminal, a spreadsheet or a pull request."""

import heapq
import re
from collections.abc import Iterator, Sequence

from opblame.analysis.results import Cause, ChangeRow, Diff, DiffSide, Verdict
from opblame.model.capture import is_alarm
from opblame.views.common import some
from opblame.views.screen import Column, Screen, Style, milliseconds, printable
from opblame.views.spreadsheet import csv_text

_STYLES: dict[str, Style] = {"slower": "hot", "faster": "added", "inconclusive": "dim", "same": "dim"}
_DECIDED = ("slower", "faster")
_ORDER: tuple[Verdict, ...] = ("slower", "faster", "added", "removed", "inconclusive", "same")
_TITLES = ("lost ms", "A ms", "B ms", "per call", "verdict", "what", "cause")
_ROWS, _FEWEST_ROWS, _POOLS = 25, 10, 5
_WORTH_A_ROW = 0.005
_CSV_KEYS = (
    "name",
    "type",
    "nodes",
    "a_ms",
    "b_ms",
    "a_calls",
    "b_calls",
    "ratio",
    "verdict",
    "fastest_ratio",
    "why",
)


def _value(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:,.10g}"


def _cause(cause: Cause) -> str:
    a, b = _value(cause["a"]), _value(cause["b"])
    if cause["kind"] in ("layout", "inserted"):  # Only the parts that differ.
        mark = ", " if ", " in a + b else " "
        left, right = a.split(mark), b.split(mark)
        a, b = (
            mark.join(p for p in one if p not in other) or "none"
            for one, other in ((left, right), (right, left))
        )
        a, b = (_value(cause["a"]), _value(cause["b"])) if a == b else (a, b)
    return f"{cause['kind']} {a} => {b}"


def _causes(row: ChangeRow, result: Diff) -> str:
    ordered = sorted(row["causes"], key=lambda cause: cause["kind"] != "calls")  # The line may be cut.
    own = "; ".join(_cause(cause) for cause in ordered if cause not in result["causes"])
    return own or (row["why"] or "")


def _cells(row: ChangeRow, result: Diff) -> list[str]:
    lost = row["b_ms"] - row["a_ms"]
    return [
        f"{'-' if lost < 0 else '+'}{milliseconds(abs(lost))}",
        milliseconds(row["a_ms"]) if row["a_calls"] else "",
        milliseconds(row["b_ms"]) if row["b_calls"] else "",
        "" if row["ratio"] is None else f"{row['ratio']:.2f}x",
        row["verdict"],
        row["name"],
        _causes(row, result),
    ]


def _notable(rows: Sequence[ChangeRow], most: int | None) -> list[ChangeRow]:
    """Those with a verdict, then those that moved most; in their own order."""
    if most is None or len(rows) <= most:
        return list(rows)
    ranks = [
        (row["verdict"] not in _DECIDED, -abs(row["b_ms"] - row["a_ms"]), i) for i, row in enumerate(rows)
    ]
    return [rows[index] for index in sorted(rank[2] for rank in heapq.nsmallest(most, ranks))]


def _side(side: DiffSide) -> str:
    setup = f" on {side['setup']}" if side["latency_ms"] else ""
    return f"{some(side['names'], 2)}{setup}: {milliseconds(side['total_ms'])} ms" + " per inference" * bool(
        setup
    )


def _headline(result: Diff) -> str:
    slower = [row for row in result["pooled"] if row["verdict"] == "slower"]
    counts = ", ".join(f"{result['counts'][word]:,} {word}" for word in _ORDER if word in result["counts"])
    if "slower" not in result["counts"]:
        start = "Small things are slower when pooled" if slower else "Nothing is slower beyond noise"
        return f"{start}: {counts}"
    return f"B is slower in places: {counts}"


def _summary(result: Diff) -> Iterator[str]:
    yield from (f"A is {_side(result['a'])}", f"B is {_side(result['b'])}")
    if result["causes"]:
        yield "In all of B: " + "; ".join(map(_cause, result["causes"]))


def _closing(result: Diff) -> Iterator[str]:
    confirmed, total = result["confirmed_ms"], result["a"]["total_ms"]
    if abs(confirmed) > 0.0005 * total > 0:
        word = "add" if confirmed > 0 else "save"
        amount = f"{milliseconds(abs(confirmed))} ms, {abs(confirmed) / total:.1%} of A"
        yield f"Changes beyond noise {word} {amount}."
    if drift := result["drift"]:
        moved = f"{drift['ratio'] - 1:+.0%}, give or take {drift['spread'] - 1:.0%}"
        yield f"Noise: the fastest calls of {drift['unchanged']:,} unchanged rows moved by {moved}."


def _tables(result: Diff, everything: bool) -> Iterator[tuple[str, list[ChangeRow], int]]:
    rows, pools = (
        result["rows"],
        [row for row in result["pooled"] if row["verdict"] in _DECIDED or everything],
    )
    least = _WORTH_A_ROW * result["a"]["total_ms"]
    worth = sum(row["verdict"] in _DECIDED or abs(row["b_ms"] - row["a_ms"]) >= least for row in rows)
    shown = _notable(rows, None if everything else min(_ROWS, max(_FEWEST_ROWS, worth)))
    yield "", shown, len(rows) - len(shown)
    if pools:
        yield "Small ones, pooled by type", _notable(pools, None if everything else _POOLS), 0


def _draw_rows(screen: Screen, rows: Sequence[ChangeRow], result: Diff) -> None:
    """A terminal has no room for a name and its causes on one line."""
    columns = [
        Column(title, right=True, optional=screen.is_narrow and title[1] == " ") for title in _TITLES[:4]
    ]
    columns.append(Column(_TITLES[4]))
    columns += [Column(title, shrink="end") for title in _TITLES[5 : 6 if screen.width else 7]]
    cells, start = [_cells(row, result) for row in rows], len(screen.lines) + 1
    screen.table(
        columns, [row[: len(columns)] for row in cells], [_STYLES.get(row["verdict"], "") for row in rows]
    )
    if screen.width:
        drawn, screen.lines[start:] = screen.lines[start:], []
        for line, row, (*_, cause) in zip(drawn, rows, cells, strict=True):
            screen.lines.append(line)
            if cause and cause != row["why"]:
                screen.line(f"{'':11}{cause}", "" if row["verdict"] in _DECIDED else "dim")


def draw_diff(screen: Screen, result: Diff, everything: bool = False) -> None:
    for note in filter(is_alarm, result["notes"]):
        screen.paragraph(note, "hot")
    screen.paragraph(_headline(result), "bold")
    for line in _summary(result):
        screen.paragraph(line, indent="  ")
    for title, rows, hidden in _tables(result, everything):
        screen.heading(title) if title else screen.line()
        _draw_rows(screen, rows, result)
        if hidden:
            screen.line(f"  and {hidden:,} more; --max 0 has all", "dim")
    screen.line()
    for line in _closing(result):
        screen.paragraph(line)
    screen.notes([note for note in result["notes"] if not is_alarm(note)])
    if result["failures"]:
        screen.paragraph(f"FAILED: {some(result['failures'], 1)}", "hot")


def _escaped(text: str) -> str:
    """Numeric references, which no dialect takes for markup, a link or a mention."""
    return re.sub(
        r"[\\`*\[\]<|&~$@#!]|(?<!\w)_|_(?!\w)|(?<=:)/", lambda found: f"&#{ord(found[0])};", printable(text)
    )


def markdown(result: Diff, everything: bool = False) -> str:
    lines = [f"### {_escaped(_headline(result))}", "", *(f"- {_escaped(line)}" for line in _summary(result))]
    lines += [f"- **Failed:** {_escaped(some(result['failures']))}"] * bool(result["failures"])
    for title, rows, hidden in _tables(result, everything):
        lines += [
            "",
            *[f"**{title}**", ""] * bool(title),
            f"| {' | '.join(_TITLES)} |",
            "|--:|--:|--:|--:|---|---|---|",
        ]
        for row in rows:
            cells = list(map(_escaped, _cells(row, result)))
            cells[4] = f"**{cells[4]}**" if row["verdict"] == "slower" else cells[4]
            lines.append(f"| {' | '.join(cells)} |")
        lines += ["", f"And {hidden:,} more."] * bool(hidden)
    return "\n".join(
        [*lines, "", *(f"- {_escaped(line)}" for line in (*_closing(result), *result["notes"]))]
    ).rstrip()


def as_csv(result: Diff) -> str:
    keys = (*_CSV_KEYS, "causes")
    rows: list[Sequence[object]] = [keys]
    for row in result["rows"]:
        causes = "; ".join(f"{c['kind']} {_value(c['a'])} => {_value(c['b'])}" for c in row["causes"])
        values = {**row, "nodes": " ".join(row["nodes"]), "causes": causes}
        rows.append([values.get(key) for key in keys])
    return csv_text(rows, "\n").removesuffix("\n")
