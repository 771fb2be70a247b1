"""Prints the table and the CSV file just as the verbose log reproducer script does."""

from collections.abc import Sequence

from opblame.analysis.onednn.regression_table import ScriptRow, ScriptTable
from opblame.io.outputs import OutputKind, starts_like
from opblame.model.text import printable
from opblame.views.spreadsheet import csv_text

CSV_FILE = "shape_analysis.csv"
CSV_KIND = OutputKind("table", starts_like(rb"Primitive,Shape,NCalls,[^\n]*(\(ms\)|Log2 Impl)\r?\n"))
"""Recognises the file by its line of titles, with or without those of the implementations."""

_TITLES = ("Primitive", "Shape", "NCalls", "Log1 time(ms)", "Log2 time(ms)", "Delta", "Difference(ms)")
_IMPLEMENTATION_TITLES = ("Log1 Impl", "Log2 Impl")
_DELTA_COLUMN = _TITLES.index("Delta")
_COLUMN_GAP = "   "


def _titles(with_implementations: bool) -> list[str]:
    if with_implementations:
        return [*_TITLES, *_IMPLEMENTATION_TITLES]
    return list(_TITLES)


def _rounded(figure: float, digits: int) -> float:
    """Rounds a figure. Adding 0.0 makes a float of an integer, and 0.0 of -0.0."""
    return round(figure, digits) + 0.0


def _values(row: ScriptRow, with_implementations: bool) -> list[str | float]:
    values: list[str | float] = [
        row.primitive,
        row.shape,
        row.calls,
        _rounded(row.first_ms, 2),
        _rounded(row.second_ms, 2),
        _rounded(row.delta, 4),
        _rounded(row.difference, 2),
    ]
    if with_implementations:
        values.extend(row.implementations)
    return values


def script_csv(rows: Sequence[ScriptRow], implementations: bool) -> str:
    """Returns the text of the script's CSV file. `implementations` adds a column of them for each log."""
    values = [_values(row, implementations) for row in rows]
    return csv_text([_titles(implementations), *values], "\r\n")


def _padded_line(cells: Sequence[str], widths: Sequence[int]) -> str:
    padded = [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
    return _COLUMN_GAP.join(padded).rstrip()


def script_text(table: ScriptTable, threshold: str, implementations: bool) -> str:
    """Returns what the script prints. `threshold` is as the user typed it."""
    if not table.rows:
        return "no matches found"
    titles = _titles(implementations)
    body = []
    for row in table.rows:
        cells = [printable(str(value)) for value in _values(row, implementations)]
        cells[_DELTA_COLUMN] += "%"
        body.append(cells)

    widths = [max(map(len, column)) for column in zip(titles, *body, strict=True)]
    rule = "-" * (sum(widths) + len(_COLUMN_GAP) * (len(widths) - 1))
    lines = [
        rule,
        _padded_line(titles, widths),
        rule,
        *(_padded_line(cells, widths) for cells in body),
        f"Total matches: {table.matches} out of {table.groups}",
        f"Total operations found with {threshold}% perf regression or more: {len(table.rows)}",
    ]
    return "\n".join(lines)
