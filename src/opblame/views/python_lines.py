"""Draws the parts of `top`, `blame` and `show` that are about lines of Python."""

from collections.abc import Sequence

from opblame.analysis.python_lines.times import lines_name
from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.python_lines import BlamedLine, FrameRow, InstanceTime, LinesTime, PythonLine
from opblame.analysis.results.stages import Show, ShowRow
from opblame.analysis.results.top import Top
from opblame.analysis.targets import NO_SCOPE
from opblame.model.python_lines import FileLine
from opblame.model.text import list_some, milliseconds, plural, share
from opblame.views.screen import Column, Screen, Style
from opblame.views.shared_parts import ms_and_share, ms_cell

_MAX_ROWS = 8
_MAX_LINES_OF_GROUP = 4
"""A table lists this many lines of an undivided group, and counts the rest."""
_HOT_SHARE = 0.01
"""A line with more than this share of the time is highlighted."""
_ROUNDING = 1 + 1e-9
"""Two sums of the same times may differ by this factor."""
_FUSED_MARK = "+"
_FUSED_LEGEND = f"{_FUSED_MARK} marks a line that runs fused with the one above: nothing divides their time."
_LOST_LINE = "the op that does most of this work, such as a Conv"
_TIME_COLUMNS = (Column("ms", right=True), Column("share", right=True))


def _place(line: PythonLine) -> FileLine:
    return FileLine(line["file"], line["line"])


def _group_cells(time: LinesTime, total: float) -> list[list[str]]:
    """Returns a table's row for the leading line, and below it one without time for each other line."""
    leader, *others = time["lines"]
    basis = time["basis"] or ""
    cells = [[milliseconds(time["ms"]), share(time["ms"], total), str(_place(leader)), basis, leader["text"]]]
    if time["line_is_guess"]:
        cells.append(["", _FUSED_MARK, "(line lost)", "", _LOST_LINE])
    listed = others[: _MAX_LINES_OF_GROUP - 1]
    cells += [["", _FUSED_MARK, str(_place(line)), "", line["text"]] for line in listed]
    if len(listed) < len(others):
        cells.append(["", _FUSED_MARK, f"{len(others) - len(listed)} more", "", ""])
    return cells


def draw_line_times(screen: Screen, times: Sequence[LinesTime], total: float) -> None:
    """Draws a table of lines and of undivided groups of lines."""
    cells = [row for time in times for row in _group_cells(time, total)]
    columns = [*_TIME_COLUMNS, Column("line", shrink="middle"), Column("basis"), Column("", shrink="end")]
    screen.table(columns, cells, ["" if row[0] else "dim" for row in cells])
    if len(cells) > len(times):
        screen.paragraph(_FUSED_LEGEND, "dim", "  ")


def draw_slowest_line(screen: Screen, result: Top) -> None:
    """Names the line, or the undivided group of lines, that has most time."""
    slowest = result["slowest_line"]
    if slowest is None:
        return
    text = f"Slowest line: {_place(slowest)}"
    if len(slowest["lines"]) > 1:
        text += f" fused with {plural(len(slowest['lines']) - 1, 'other')}"
    if slowest["basis"] == "guessed":
        text += " (a guess)"
    screen.line()
    screen.paragraph(f"{text}: {ms_and_share(slowest['ms'], work_ms(result))}", "hot")
    if slowest["text"]:
        screen.line(f"  {slowest['text']}")
    if slowest["line_is_guess"]:
        screen.paragraph(f"The exporter merged it with {_LOST_LINE}, and lost that op's line.", indent="  ")


def draw_stack(screen: Screen, stack: Sequence[FrameRow], lines: Sequence[PythonLine]) -> None:
    """Draws a node's frames, and the other lines of a launch that it leads."""
    is_guess = any(frame["guessed"] for frame in stack)
    screen.heading(
        "From Python, by the trace of an op that was merged with it" if is_guess else "From Python"
    )
    cells = [
        [">" if frame["booked"] else "", str(_place(frame)), frame["function"], frame["text"]]
        for frame in stack
    ]
    styles: list[Style] = ["" if frame["booked"] else "dim" for frame in stack]
    columns = [Column(""), Column("", shrink="middle"), Column("", optional=True), Column("", shrink="end")]
    screen.table(columns, cells, styles)
    booked = [_place(frame) for frame in stack if frame["booked"]]
    if others := [str(_place(line)) for line in lines if _place(line) not in booked]:
        screen.paragraph(f"Its other nodes are from {list_some(others, _MAX_LINES_OF_GROUP)}.", indent="  ")


def draw_line_summary(screen: Screen, line: BlamedLine, total: float) -> None:
    """Draws a line's text, and says what the time in the headline consists of."""
    if line["text"]:
        screen.line(f"  {line['text']}")
    sentences = []
    if line["only_calls"]:
        sentences.append("This line only calls other code, so this is the time below it.")
    elif line["below_ms"] and not line["booked_to"]:
        sentences.append(f"The code that it calls takes another {ms_and_share(line['below_ms'], total)}.")
    if line["booked_to"]:
        callers = list_some([str(_place(caller)) for caller in line["booked_to"]])
        sentences.append(f"`top --by line` books this time to the user's {callers}.")
    if line["shared_ms"] and line["own_ms"]:
        sentences.append(f"{milliseconds(line['own_ms'])} ms are this line's alone.")
    for sentence in sentences:
        screen.paragraph(sentence, indent="  ")


def _heading_with_count(title: str, count: int) -> str:
    return title if count <= _MAX_ROWS else f"{title}, the first {_MAX_ROWS} of {count}"


def _draw_instances(screen: Screen, instances: Sequence[InstanceTime]) -> None:
    line_ms = sum(row["ms"] for row in instances)
    cells = [
        [
            milliseconds(row["ms"]),
            share(row["ms"], line_ms),
            " + ".join(scope or NO_SCOPE for scope in row["scopes"]),
            list_some(row["nodes"]),
        ]
        for row in instances[:_MAX_ROWS]
    ]
    screen.heading(_heading_with_count("By module instance", len(instances)))
    columns = [
        Column("ms", right=True),
        Column("of it", right=True),
        Column("module", shrink="middle"),
        Column("nodes", shrink="end"),
    ]
    screen.table(columns, cells)


def draw_line_tables(screen: Screen, line: BlamedLine, total: float) -> None:
    """Draws a line's time by module instance, by undivided group and by inner line."""
    if any(scope for row in line["instances"] for scope in row["scopes"]):
        _draw_instances(screen, line["instances"])
    for title, times in (("Together with other lines", line["groups"]), ("Below it, by line", line["below"])):
        if times:
            screen.heading(_heading_with_count(title, len(times)))
            draw_line_times(screen, times[:_MAX_ROWS], total)


def _other_lines(group: LinesTime, row: ShowRow) -> str:
    """Names the other lines of a group, as in `line 14` or `acts.py:9`."""
    own = FileLine(row["file"], row["line"])
    others = [_place(line) for line in group["lines"] if _place(line) != own]
    if all(place.file == own.file for place in others):
        noun = "line" if len(others) == 1 else "lines"
        return f"{noun} {', '.join(str(place.line) for place in others)}"
    return lines_name(others)


def _listing_line(ms: float, total: float, below: str, number: str, text: str) -> str:
    time = f"{milliseconds(ms):>8} {share(ms, total):>6}" if ms > 0 else " " * 15
    return f"{time} {below:>8} {number:>6}  {text}"


def indent_below(row: ShowRow) -> str:
    """Returns the indent of a remark on a line."""
    return " " * (len(row["text"]) - len(row["text"].lstrip()) + 2)


def group_remark(group: LinesTime, row: ShowRow) -> str:
    """Returns the text beside the time of a group that the line leads."""
    return f"^ together with {_other_lines(group, row)}, undivided"


def fused_remark(row: ShowRow) -> str | None:
    """Says where the time of the groups is that the line is in, and does not lead."""
    place = FileLine(row["file"], row["line"])
    leaders = dict.fromkeys(str(_place(group)) for group in row["groups"] if _place(group) != place)
    return f"^ runs fused with {list_some(list(leaders))}, and counts there" if leaders else None


def source_lines(rows: Sequence[ShowRow], total: float) -> list[tuple[str, Style]]:
    """Returns the listing of Python. A group's time has a row of its own, so that it is no line's alone."""
    lines: list[tuple[str, Style]] = [(f"{'ms':>8} {'share':>6} {'below':>8} {'line':>6}", "dim")]
    previous = FileLine("", 0)
    for row in rows:
        place = FileLine(row["file"], row["line"])
        if place.file != previous.file:
            lines.append((f"{place.file}:", "heading"))
        elif place.line != previous.line + 1:
            lines.append((_listing_line(0.0, total, "", "…", ""), "dim"))
        previous = place

        own_ms = row["ms"] - row["shared_ms"] if row["ms"] > row["shared_ms"] * _ROUNDING else 0.0
        number = f"{'~' if row['basis'] == 'guessed' else ''}{place.line}"
        style: Style = "hot" if row["ms"] > _HOT_SHARE * total else ""
        lines.append((_listing_line(own_ms, total, ms_cell(row["below_ms"]), number, row["text"]), style))
        for group in row["groups"]:
            if _place(group) == place:
                text = indent_below(row) + group_remark(group, row)
                lines.append((_listing_line(group["ms"], total, "", _FUSED_MARK, text), style))
        if remark := fused_remark(row):
            lines.append((_listing_line(0.0, total, "", _FUSED_MARK, indent_below(row) + remark), "dim"))
    return lines


def draw_source(screen: Screen, result: Show) -> None:
    """Draws the rows of `show RUN python`."""
    for text, style in source_lines(result["rows"], work_ms(result)):
        screen.line(text, style)
