"""The answers of `diff` and `compare`, for a terminal, a spreadsheet or a pull request."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from opblame.analysis.changes.cause_text import cause_text, value_text
from opblame.analysis.results.changes import Change, Changes, Diff, DiffSide, Verdict
from opblame.formats.markdown import escaped
from opblame.model.notes import Alarm, plain_notes
from opblame.model.text import milliseconds, some
from opblame.views.screen import Column, Screen, Style
from opblame.views.spreadsheet import csv_text

DIFF_CSV_KEYS = (
    *("name", "type", "nodes", "a_ms", "b_ms", "a_calls", "b_calls"),
    *("ratio", "verdict", "fastest_ratio", "why"),
)

_STYLES: dict[str, Style] = {"slower": "hot", "faster": "added", "inconclusive": "dim", "same": "dim"}
_DECIDED = ("slower", "faster")
_ORDER: tuple[Verdict, ...] = ("slower", "faster", "added", "removed", "inconclusive", "same")
_ROWS, _FEWEST_ROWS, _POOLS = 25, 10, 5
_WORTH_A_ROW = 0.005
_EXPLAINED = 3
"""So many rows have their causes in full, and the others as much as fits a line."""


class Table(NamedTuple):
    title: str
    rows: list[Change]
    hidden: int


class Page(NamedTuple):
    result: Changes
    headline: str
    summary: list[str]
    tables: list[Table]
    closing: list[str]
    ratio_titles: tuple[str, ...]
    ratio_cells: Callable[[Change], list[str]]

    @property
    def titles(self) -> tuple[str, ...]:
        return ("lost ms", "A ms", "B ms", *self.ratio_titles, "verdict", "what", "cause")


def _causes(row: Change, result: Changes) -> str:
    ordered = sorted(row["causes"], key=lambda cause: cause["kind"] != "calls")  # The line may be cut.
    own = "; ".join(cause_text(cause) for cause in ordered if cause not in result["causes"])
    return own or (row["why"] or "")


def _cells(row: Change, page: Page) -> list[str]:
    lost = row["b_ms"] - row["a_ms"]
    return [
        f"{'-' if lost < 0 else '+'}{milliseconds(abs(lost))}",
        milliseconds(row["a_ms"]) if row["a_calls"] else "",
        milliseconds(row["b_ms"]) if row["b_calls"] else "",
        *page.ratio_cells(row),
        row["verdict"],
        row["name"],
        _causes(row, page.result),
    ]


def _notable(rows: Sequence[Change], most: int | None) -> list[Change]:
    """Those with a verdict, then those that moved most; in their own order."""
    if most is None or len(rows) <= most:
        return list(rows)
    ranks = [
        (row["verdict"] not in _DECIDED, -abs(row["b_ms"] - row["a_ms"]), i) for i, row in enumerate(rows)
    ]
    return [rows[index] for index in sorted(rank[2] for rank in heapq.nsmallest(most, ranks))]


def tables(
    result: Changes, rows: Sequence[Change], pooled: Sequence[Change], everything: bool
) -> Iterator[Table]:
    pools = [row for row in pooled if row["verdict"] in _DECIDED or everything]
    least = _WORTH_A_ROW * result["a"]["total_ms"]
    worth = sum(row["verdict"] in _DECIDED or abs(row["b_ms"] - row["a_ms"]) >= least for row in rows)
    shown = _notable(rows, None if everything else min(_ROWS, max(_FEWEST_ROWS, worth)))
    yield Table("", shown, len(rows) - len(shown))
    if pools:
        yield Table("Small ones, pooled by type", _notable(pools, None if everything else _POOLS), 0)


def counts_text(result: Changes) -> str:
    return ", ".join(f"{result['counts'][word]:,} {word}" for word in _ORDER if word in result["counts"])


def common_summary(result: Changes, describe: Callable[[DiffSide], str]) -> Iterator[str]:
    yield from (f"A is {describe(result['a'])}", f"B is {describe(result['b'])}")
    if result["causes"]:
        yield "In all of B: " + "; ".join(map(cause_text, result["causes"]))
    if (peak := result.get("peak")) and (old := peak["a_bytes"]) != (new := peak["b_bytes"]):
        how = "estimated " * peak["estimated"]
        yield f"The {how}peak of memory goes from {old:,} to {new:,} bytes" + (
            f" ({new / old - 1:+.1%})" if old else ""
        )
    for word, nodes in (("adds", result["added_nodes"]), ("lacks", result["removed_nodes"])):
        if nodes:
            yield f"B {word} {some(nodes, 5)}"


def _side(side: DiffSide) -> str:
    setup = f" on {side['setup']}" if side["latency_ms"] else ""
    return f"{some(side['names'], 2)}{setup}: {milliseconds(side['total_ms'])} ms" + " per inference" * bool(
        setup
    )


def _headline(result: Diff) -> str:
    if not result["rows"] and not (result["a"]["total_ms"] and result["b"]["total_ms"]):
        return "Only memory is compared, since a side has no times"
    if result["unmeasured"]:
        return f"No verdict, since not all of the work was measured. In the rest: {counts_text(result)}"
    if result["outside_ms"]:
        amount = milliseconds(result["outside_ms"])
        return f"B spends {amount} ms more outside its launches. Of those: {counts_text(result)}"
    slower = [row for row in result["pooled"] if row["verdict"] == "slower"]
    if "slower" not in result["counts"]:
        start = "Small things are slower when pooled" if slower else "Nothing is slower beyond noise"
        return f"{start}: {counts_text(result)}"
    return f"B is slower in places: {counts_text(result)}"


def _closing(result: Diff) -> Iterator[str]:
    confirmed, total = result["confirmed_ms"], result["a"]["total_ms"]
    if abs(confirmed) > 0.0005 * total > 0:
        word = "add" if confirmed > 0 else "save"
        amount = f"{milliseconds(abs(confirmed))} ms, {abs(confirmed) / total:.1%} of A"
        yield f"Changes beyond noise {word} {amount}."
    if drift := result["drift"]:
        moved = f"{drift['ratio'] - 1:+.0%}, give or take {drift['spread'] - 1:.0%}"
        yield f"Noise: the fastest calls of {drift['unchanged']:,} unchanged rows moved by {moved}."


def diff_page(result: Diff, everything: bool = False) -> Page:
    return Page(
        result,
        _headline(result),
        list(common_summary(result, _side)),
        list(tables(result, result["rows"], result["pooled"], everything)),
        list(_closing(result)),
        ("per call",),
        lambda row: ["" if row["ratio"] is None else f"{row['ratio']:.2f}x"],
    )


def _draw_rows(screen: Screen, rows: Sequence[Change], page: Page) -> None:
    """A terminal has no room for a name and its causes on one line."""
    *figures, verdict, what, cause = page.titles
    columns = [Column(title, right=True, optional=screen.is_narrow and title[1] == " ") for title in figures]
    columns.append(Column(verdict))
    columns += [Column(title, shrink="end") for title in ([what] if screen.width else [what, cause])]
    cells, start = [_cells(row, page) for row in rows], len(screen.lines) + 1
    screen.table(
        columns, [row[: len(columns)] for row in cells], [_STYLES.get(row["verdict"], "") for row in rows]
    )
    if screen.width:
        drawn, screen.lines[start:] = screen.lines[start:], []
        for line, row, (*_, text) in zip(drawn, rows, cells, strict=True):
            screen.lines.append(line)
            if row["verdict"] in _DECIDED and row in rows[:_EXPLAINED] and text:
                screen.paragraph(text, indent=" " * 11)
            elif text and text != row["why"]:
                screen.line(f"{'':11}{text}", "" if row["verdict"] in _DECIDED else "dim")


def draw_page(screen: Screen, page: Page) -> None:
    result = page.result
    screen.paragraph(page.headline, "bold")
    for line in page.summary:
        screen.paragraph(line, "hot" if isinstance(line, Alarm) else "", "  ")
    for title, rows, hidden in page.tables:
        screen.heading(title) if title else screen.line()
        _draw_rows(screen, rows, page)
        if hidden:
            screen.line(f"  and {hidden:,} more; --max 0 has all", "dim")
    screen.line()
    for line in page.closing:
        screen.paragraph(line)
    screen.notes(result["notes"])
    if result["failures"]:
        screen.paragraph(f"FAILED: {some(result['failures'], 1)}", "hot")


def markdown(page: Page) -> str:
    result = page.result
    lines = [f"> **{escaped(alarm)}**\n" for alarm in result["alarms"]]
    lines += [f"### {escaped(page.headline)}", "", *(f"- {escaped(line)}" for line in page.summary)]
    lines += [f"- **Failed:** {escaped(some(result['failures']))}"] * bool(result["failures"])
    rule = "|--:" * (len(page.titles) - 3) + "|---|---|---|"
    for title, rows, hidden in page.tables:
        lines += ["", *[f"**{title}**", ""] * bool(title), f"| {' | '.join(page.titles)} |", rule]
        for row in rows:
            cells = list(map(escaped, _cells(row, page)))
            cells[-3] = f"**{cells[-3]}**" if row["verdict"] == "slower" else cells[-3]
            lines.append(f"| {' | '.join(cells)} |")
        lines += ["", f"And {hidden:,} more."] * bool(hidden)
    return "\n".join(
        [*lines, "", *(f"- {escaped(line)}" for line in (*page.closing, *plain_notes(result["notes"])))]
    ).rstrip()


def as_csv(changes: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> str:
    rows: list[Sequence[object]] = [[*keys, "causes"]]
    for row in changes:
        causes = "; ".join(f"{c['kind']} {value_text(c['a'])} => {value_text(c['b'])}" for c in row["causes"])
        values = (" ".join(map(str, row[key])) if isinstance(row[key], list) else row[key] for key in keys)
        rows.append([*values, causes])
    return csv_text(rows, "\n").removesuffix("\n")
