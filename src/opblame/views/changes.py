"""Lays out the answers of `diff` and `compare` for a terminal, a pull request or a spreadsheet.

An answer first becomes a `Page`, which holds its sentences and the rows to show. `views/diff.py` makes one
for `diff`, and `views/comparison.py` for `compare`.
"""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from opblame.analysis.changes.cause_text import cause_text, value_text
from opblame.analysis.changes.rows import TOO_SMALL
from opblame.analysis.results.changes import (
    DECIDED,
    Change,
    Changes,
    DiffSide,
    GateSettings,
    PeakChange,
    Verdict,
)
from opblame.formats.markdown import escaped
from opblame.model.notes import Alarm, plain_notes
from opblame.model.text import list_some, milliseconds, plural
from opblame.views.screen import Column, Screen, Style
from opblame.views.spreadsheet import csv_text

MAX_TELLING_RATIO = 999
"""An interval that reaches beyond this ratio says nothing, and is not given in figures."""

_STYLES: dict[str, Style] = {"slower": "hot", "faster": "added", "inconclusive": "dim", "same": "dim"}
_VERDICT_ORDER: tuple[Verdict, ...] = ("slower", "faster", "added", "removed", "inconclusive", "same")
_TIME_TITLES = ("lost ms", "A ms", "B ms")
_OPTIONAL_TITLES = ("A ms", "B ms", "cosine")
"""A narrow terminal may leave these columns out."""
_TEXT_TITLES = ("verdict", "what", "cause")
_CAUSE_INDENT = " " * 11

_MIN_ROWS = 10
_MAX_ROWS = 25
_MAX_POOLS = 5
_MAX_NODE_NAMES = 5
_MANY_SMALL_ROWS = 100
_MIN_ROW_SHARE = 0.005
"""A row without a verdict earns a place in the table if it moved by this share of A's time."""
_FULLY_EXPLAINED_ROWS = 3
"""So many rows have their causes in full, and the others as much as fits a line."""


class Table(NamedTuple):
    """Some rows of a comparison that are shown together."""

    title: str
    rows: list[Change]
    hidden: int
    """How many more rows there are."""
    has_causes: bool = True


class Page(NamedTuple):
    """What is shown of a comparison, in whatever format."""

    result: Changes
    headline: str
    summary: list[str]
    """The lines between the headline and the tables."""
    tables: list[Table]
    closing: list[str]
    """The lines after the tables."""
    ratio_titles: tuple[str, ...]
    """The titles of the columns in which `diff` and `compare` differ."""
    ratio_cells: Callable[[Change], list[str]]
    """Gives a row's cells in those columns."""

    @property
    def figure_titles(self) -> tuple[str, ...]:
        """Returns the titles of the columns that hold numbers."""
        return (*_TIME_TITLES, *self.ratio_titles)


def _lost_ms(row: Change) -> float:
    return row["b_ms"] - row["a_ms"]


def notability(row: Change) -> tuple[bool, float]:
    """Returns a key that sorts the rows with a verdict first, and then those that moved most."""
    return row["verdict"] not in DECIDED, -abs(_lost_ms(row))


def _most_notable(rows: Sequence[Change], count: int) -> list[Change]:
    """Returns that many of the most notable rows, in their own order."""
    indexes = heapq.nsmallest(count, range(len(rows)), key=lambda index: notability(rows[index]))
    return [rows[index] for index in sorted(indexes)]


def choose_tables(
    result: Changes, rows: Sequence[Change], pooled: Sequence[Change], everything: bool
) -> list[Table]:
    """Returns the table of rows, and that of pools if there is one. Without `everything`, both are cut."""
    if everything:
        shown_rows = list(rows)
        shown_pools = list(pooled)
    else:
        min_ms = _MIN_ROW_SHARE * result["a"]["total_ms"]
        notable_count = sum(1 for row in rows if row["verdict"] in DECIDED or abs(_lost_ms(row)) >= min_ms)
        shown_rows = _most_notable(rows, min(_MAX_ROWS, max(_MIN_ROWS, notable_count)))
        shown_pools = _most_notable([pool for pool in pooled if pool["verdict"] in DECIDED], _MAX_POOLS)

    tables = [Table("", shown_rows, hidden=len(rows) - len(shown_rows))]
    if shown_pools:
        tables.append(
            Table(
                f"Small rows, pooled by {'scope' if result['by'] == 'scope' else 'type'}",
                shown_pools,
                hidden=0,
            )
        )
    return tables


def ratio_text(ratio: float | None) -> str:
    """Returns the cell for a ratio."""
    return "" if ratio is None else f"{ratio:.2f}x"


def interval_text(interval: list[float] | None) -> str:
    """Returns the cell for the interval of a ratio."""
    if not interval:
        return ""
    low, high = interval
    return "any" if high > MAX_TELLING_RATIO else f"{low:.2f}-{high:.2f}"


def counts_text(result: Changes) -> str:
    """Returns how many rows have each verdict, such as `2 slower, 7 same`."""
    counts = result["counts"]
    return ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in _VERDICT_ORDER if verdict in counts)


def slower_rows_text(result: Changes) -> str:
    """Returns the sentence that counts the slower rows, or nothing if there are none."""
    slower = result["counts"].get("slower", 0)
    if not slower:
        return ""
    verb = "is" if slower == 1 else "are"
    return f"{slower:,} of {plural(sum(result['counts'].values()), 'row')} {verb} slower."


def _peak_text(peak: PeakChange) -> str:
    subject = "The estimated peak of memory" if peak["estimated"] else "The peak of memory"
    text = f"{subject} goes from {peak['a_bytes']:,} to {peak['b_bytes']:,} bytes"
    if peak["a_bytes"]:
        text += f" ({peak['b_bytes'] / peak['a_bytes'] - 1:+.1%})"
    return text


def common_summary(result: Changes, describe: Callable[[DiffSide], str]) -> Iterator[str]:
    """Yields the lines that say what the sides are, and how they differ as a whole."""
    yield f"A is {describe(result['a'])}"
    yield f"B is {describe(result['b'])}"
    if result["causes"]:
        yield "Changed for the whole run: " + "; ".join(map(cause_text, result["causes"]))
    peak = result.get("peak")
    if peak and peak["a_bytes"] != peak["b_bytes"]:
        yield _peak_text(peak)
    if result["added_nodes"]:
        yield f"B adds {list_some(result['added_nodes'], _MAX_NODE_NAMES)}"
    if result["removed_nodes"]:
        yield f"B lacks {list_some(result['removed_nodes'], _MAX_NODE_NAMES)}"


def side_name(side: DiffSide) -> str:
    """Names a side's models or logs, so that they are not mistaken for the other side's."""
    names = list_some(side["names"], 2)
    label = side["label"]
    if not label:
        return names
    return label if label.endswith(f"/{names}") else f"{names} ({label})"


def small_rows_lines(result: Changes, rows: Sequence[Change]) -> list[str]:
    """Says how to get verdicts, if most rows are too small for one."""
    small = sum(1 for row in rows if row["why"] == TOO_SMALL)
    if result["by"] != "node" or small < _MANY_SMALL_ROWS or 2 * small < sum(result["counts"].values()):
        return []
    return [f"{small:,} rows are too small to judge alone; --by layer, type or line judges them in groups."]


def figure_cells(row: Change, page: Page) -> list[str]:
    """Returns a row's cells under the page's `figure_titles`."""
    lost_ms = _lost_ms(row)
    sign = "-" if lost_ms < 0 else "+"
    return [
        f"{sign}{milliseconds(abs(lost_ms))}",
        milliseconds(row["a_ms"]) if row["a_calls"] else "",
        milliseconds(row["b_ms"]) if row["b_calls"] else "",
        *page.ratio_cells(row),
    ]


def explanation(row: Change, result: Changes) -> str:
    """Returns the row's own causes, or if it has none, why it is inconclusive."""
    causes = [cause for cause in row["causes"] if cause not in result["causes"]]
    causes.sort(key=lambda cause: cause["kind"] != "calls")  # The line may be cut, so that one comes first.
    return "; ".join(map(cause_text, causes)) or row["why"] or ""


def _draw_rows(screen: Screen, table: Table, page: Page) -> None:
    rows = table.rows
    columns = [
        Column(title, right=True, optional=screen.is_narrow and title in _OPTIONAL_TITLES)
        for title in page.figure_titles
    ]
    columns += [Column("verdict"), Column("what", shrink="middle" if page.result.get("device") else "end")]
    cells = [[*figure_cells(row, page), row["verdict"], row["name"]] for row in rows]
    styles = [_STYLES.get(row["verdict"], "") for row in rows]
    if not table.has_causes:
        screen.table(columns, cells, styles)
        return
    if not screen.width:  # Lines may be of any length, so the causes fit in a column.
        columns.append(Column("cause", shrink="end"))
        for row, row_cells in zip(rows, cells, strict=True):
            row_cells.append(explanation(row, page.result))
        screen.table(columns, cells, styles)
        return

    # A terminal has no room for a name and its causes on one line. So the table's lines are taken off the
    # screen, and put back with the causes between them.
    first_row_line = len(screen.lines) + 1
    screen.table(columns, cells, styles)
    row_lines = screen.lines[first_row_line:]
    del screen.lines[first_row_line:]
    for position, (row, line) in enumerate(zip(rows, row_lines, strict=True)):
        screen.lines.append(line)
        _draw_causes(screen, row, page.result, in_full=position < _FULLY_EXPLAINED_ROWS)


def _draw_causes(screen: Screen, row: Change, result: Changes, in_full: bool) -> None:
    """Draws a row's causes below it."""
    text = explanation(row, result)
    if not text:
        return
    is_decided = row["verdict"] in DECIDED
    if is_decided and in_full:
        screen.paragraph(text, indent=_CAUSE_INDENT)
    elif text != row["why"]:
        screen.line(_CAUSE_INDENT + text, "" if is_decided else "dim")


def draw_page(screen: Screen, page: Page) -> None:
    """Draws a comparison in the terminal."""
    result = page.result
    screen.paragraph(page.headline, "bold")
    for line in page.summary:
        screen.paragraph(line, "hot" if isinstance(line, Alarm) else "", "  ")
    for table in page.tables:
        if table.title:
            screen.heading(table.title)
        else:
            screen.line()
        _draw_rows(screen, table, page)
        if table.hidden:
            screen.line(f"  and {table.hidden:,} more; --max 0 has all", "dim")
    screen.line()
    for line in page.closing:
        screen.paragraph(line)
    screen.notes(result["notes"])
    if result["failures"]:
        screen.paragraph(f"FAILED: {list_some(result['failures'], 1)}", "hot")


def _markdown_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _markdown_table(table: Table, page: Page) -> Iterator[str]:
    """Yields a table's lines, with its figures aligned to the right."""
    if table.title:
        yield f"**{table.title}**"
        yield ""
    yield _markdown_row([*page.figure_titles, *_TEXT_TITLES])
    yield "|--:" * len(page.figure_titles) + "|---" * len(_TEXT_TITLES) + "|"
    for row in table.rows:
        figures = [escaped(cell) for cell in figure_cells(row, page)]
        verdict = "**slower**" if row["verdict"] == "slower" else escaped(row["verdict"])
        cause = explanation(row, page.result) if table.has_causes else ""
        yield _markdown_row([*figures, verdict, escaped(row["name"]), escaped(cause)])
    if table.hidden:
        yield ""
        yield f"And {table.hidden:,} more."


def _passed_text(gate: GateSettings) -> str:
    subject = "the total is not" if gate["scope"] == "total" else "neither the total nor a row is"
    amount = f" by more than {gate['fail_above']:g}%" if gate["fail_above"] else ""
    return f"{subject} slower{amount}, beyond noise"


def as_markdown(page: Page) -> str:
    """Returns a comparison as Markdown, for a pull request."""
    result = page.result
    lines = [f"> **{escaped(alarm)}**\n" for alarm in result["alarms"]]
    if result["gate"]:
        lines[:0] = [f"### {'FAIL' if result['failures'] else 'PASS'}: {escaped(page.headline)}", ""]
    else:
        lines += [f"### {escaped(page.headline)}", ""]
    if result["failures"]:
        lines.append(f"- **Failed:** {escaped(list_some(result['failures']))}")
    elif result["gate"]:
        lines.append(f"- **Passed:** {_passed_text(result['gate'])}")
    lines += [f"- {escaped(line)}" for line in page.summary]
    for table in page.tables:
        lines += ["", *_markdown_table(table, page)]
    lines.append("")
    lines += [f"- {escaped(line)}" for line in (*page.closing, *plain_notes(result["notes"]))]
    return "\n".join(lines).rstrip()


def _csv_cell(value: object) -> object:
    return " ".join(map(str, value)) if isinstance(value, list) else value


def as_csv(changes: Sequence[Mapping[str, Any]], keys: Sequence[str], last_keys: Sequence[str] = ()) -> str:
    """Returns the rows as CSV, with a column for each key, and between those one for their causes in full."""
    rows: list[Sequence[object]] = [[*keys, "causes", *last_keys]]
    for change in changes:
        causes = [
            f"{cause['kind']} {value_text(cause['a'])} => {value_text(cause['b'])}"
            for cause in change["causes"]
        ]
        cells = [_csv_cell(change[key]) for key in keys]
        rows.append([*cells, "; ".join(causes), *(change[key] for key in last_keys)])
    return csv_text(rows, "\n").removesuffix("\n")
