"""Lays out the answers of `diff` and `compare` for a terminal, a pull request or a spreadsheet.

An answer first becomes a `Page`, which holds its sentences and the rows to show. `diff_page` makes one for
`diff`, and `views/comparison.py` for `compare`.
"""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

from opblame.analysis.changes.cause_text import cause_text, value_text
from opblame.analysis.changes.rows import TOO_SMALL
from opblame.analysis.results.changes import (
    DECIDED,
    Change,
    ChangeRow,
    Changes,
    DeviceChanges,
    Diff,
    DiffSide,
    GateSettings,
    PeakChange,
    ProgramChanges,
    Verdict,
)
from opblame.formats.markdown import escaped
from opblame.model.notes import Alarm, plain_notes
from opblame.model.text import list_some, milliseconds, percent_text, plural
from opblame.views.device_changes import gaps_sentence, headline_sentences
from opblame.views.screen import Column, Screen, Style
from opblame.views.spreadsheet import csv_text

DIFF_CSV_KEYS = (
    *("name", "type", "nodes", "a_ms", "b_ms", "a_calls", "b_calls"),
    *("ratio", "verdict", "fastest_ratio", "why"),
)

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
_MIN_CONFIRMED_SHARE = 0.0005
"""The sum of the changes beyond noise is given from this share of A's time, which prints as 0.1%."""
_MAX_UNCONFIRMED_SHARE = 0.25
"""B is only called slower or faster overall if at most this share of the change in total may be noise."""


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
    return [f"{small:,} rows are too small to judge alone; --by type, scope or line judges them in groups."]


def _describe_diff_side(side: DiffSide) -> str:
    names = side_name(side)
    if side["latency_ms"]:  # Only a recording has one.
        return f"{names} on {side['setup']}: {milliseconds(side['total_ms'])} ms per inference"
    return f"{names}: {milliseconds(side['total_ms'])} ms"


def _confirmed_share(result: Diff) -> float:
    """Returns the sum of the changes beyond noise as a share of A's time, or 0 if it is tiny."""
    a_ms = result["a"]["total_ms"]
    share = result["confirmed_ms"] / a_ms if a_ms else 0.0
    return share if abs(share) > _MIN_CONFIRMED_SHARE else 0.0


def _total_change(result: Diff) -> float:
    """Returns how far B's total time is above A's, as a fraction."""
    a_ms = result["a"]["total_ms"]
    return result["b"]["total_ms"] / a_ms - 1 if a_ms else 0.0


def _overall_text(result: Diff) -> str:
    """Returns the sentence that calls B slower or faster overall, or nothing if that is not known.

    The totals also differ by noise and by the lengths of the runs. So the changes beyond noise must bear
    their difference out.
    """
    confirmed = _confirmed_share(result)
    measured = _total_change(result)
    if not confirmed or abs(measured - confirmed) > _MAX_UNCONFIRMED_SHARE * abs(measured):
        return ""
    return f"B is {percent_text(measured)} {'slower' if measured > 0 else 'faster'} overall."


def _total_text(result: Diff) -> str:
    """Returns the sentence that gives the difference of the totals, without a verdict on it."""
    change = _total_change(result)
    if abs(change) < _MIN_CONFIRMED_SHARE:
        return "B's total time equals A's."
    return f"B's total time is {percent_text(change)} {'above' if change > 0 else 'below'} A's."


def _slower_workloads_text(result: Diff) -> str:
    workloads = result["program"]["workloads"] if result["program"] else []
    slower = [row["name"] for row in workloads if row["verdict"] == "slower"]
    return f"The calls of {list_some(slower)} are slower." if slower else ""


def _program_summary(program: ProgramChanges) -> str:
    wall = f"{milliseconds(program['a_wall_ms'])} to {milliseconds(program['b_wall_ms'])} ms"
    outside = f"{milliseconds(program['a_outside_ms'])} to {milliseconds(program['b_outside_ms'])} ms"
    return (
        f"Only the models' calls are judged. The wall time goes from {wall}, and outside them from {outside}"
    )


def _device_rows_text(result: Diff) -> str:
    if any(pool["verdict"] == "slower" for pool in result["pooled"]) and not slower_rows_text(result):
        return "Small rows are slower when they are pooled by type."
    return slower_rows_text(result) or "No op is slower beyond noise."


def _describe_device_side(side: DiffSide, per_step: bool) -> str:
    extent = "per step" if per_step else "in all"
    return f"{side_name(side)}: {milliseconds(side['total_ms'])} ms of device time {extent}"


def _device_tables(changes: DeviceChanges, op_tables: list[Table]) -> list[Table]:
    """Puts the figures of the whole and the types of op before the ops."""
    tables = [Table("", list(changes["figures"]), hidden=0)]
    if changes["types"]:
        tables.append(Table("Types of op that changed", list(changes["types"]), hidden=0))
    ops, *pools = op_tables
    return [*tables, ops._replace(title="Ops"), *pools]


def _diff_headline(result: Diff) -> str:
    has_times = result["a"]["total_ms"] and result["b"]["total_ms"]
    if not result["rows"] and not has_times:
        return "Only memory is compared, since a side has no times."
    if result["unmeasured"]:
        return "No verdict, since not all of the work was measured."

    if result["device"]:
        return " ".join([*headline_sentences(result["device"]), _device_rows_text(result)])

    overall = _overall_text(result)
    slower_rows = " ".join(filter(None, [_slower_workloads_text(result), slower_rows_text(result)]))
    sentences = [overall or _total_text(result), slower_rows]
    if result["outside_ms"]:
        sentences.insert(1, f"B spends {milliseconds(result['outside_ms'])} ms more outside its launches.")
    elif not slower_rows:
        if any(pool["verdict"] == "slower" for pool in result["pooled"]):
            sentences.append("Small rows are slower when they are pooled by type.")
        elif overall:
            sentences.append("No row is slower per call, beyond noise.")
        else:
            sentences.append("Nothing is slower beyond noise.")
    return " ".join(sentence for sentence in sentences if sentence)


def _diff_closing(result: Diff) -> Iterator[str]:
    if result["counts"]:
        yield f"Rows: {counts_text(result)}."
        judged = "typical" if result["device"] else "fastest"
        yield f"Times are means, and rank the rows. A verdict is on the ratio of the {judged} calls."
    yield from small_rows_lines(result, result["rows"])
    share = _confirmed_share(result)
    if share:
        verb = "add" if share > 0 else "save"
        ms = milliseconds(abs(result["confirmed_ms"]))
        yield f"Changes beyond noise {verb} {ms} ms, {abs(share):.1%} of A's time."
    drift = result["drift"]
    if drift:
        moved = f"{drift['ratio'] - 1:+.0%}, give or take {drift['spread'] - 1:.0%}"
        yield f"Noise: the fastest calls of {drift['unchanged']:,} unchanged rows moved by {moved}."


def diff_page(result: Diff, everything: bool = False) -> Page:
    """Returns the page for an answer of `diff`. With `everything`, its tables have all rows."""
    summary = list(common_summary(result, _describe_diff_side))
    tables = choose_tables(result, result["rows"], result["pooled"], everything)
    if device := result["device"]:
        summary = list(common_summary(result, lambda side: _describe_device_side(side, device["per_step"])))
        summary += filter(None, [gaps_sentence(device)])
        tables = _device_tables(device, tables)
    if program := result["program"]:
        summary.append(_program_summary(program))
        of_ops = tables[0]._replace(title="Their ops, as inferred from a few calls of each")
        tables[:1] = [Table("", list(program["workloads"]), hidden=0), *([of_ops] if of_ops.rows else [])]

    def ratio_cells(row: Change) -> list[str]:
        return [ratio_text(row["ratio"]), ratio_text(cast(ChangeRow, row)["fastest_ratio"])]

    return Page(
        result,
        headline=_diff_headline(result),
        summary=summary,
        tables=tables,
        closing=list(_diff_closing(result)),
        ratio_titles=(
            "B/A" if device and device["per_step"] else "per call",
            "typical" if device else "fastest",
        ),
        ratio_cells=ratio_cells,
    )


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
