"""The table and the CSV file of the verbose log reproducer script."""

from collections.abc import Sequence

from opblame.analysis.onednn.regression_table import ScriptRow, ScriptTable
from opblame.io.outputs import OutputKind, starts_like
from opblame.model.text import printable
from opblame.views.spreadsheet import csv_text

CSV_FILE = "shape_analysis.csv"
CSV_KIND = OutputKind("table", starts_like(rb"Primitive,Shape,NCalls,[^\n]*(\(ms\)|Log2 Impl)\r?\n"))
_TITLES = ("Primitive", "Shape", "NCalls", "Log1 time(ms)", "Log2 time(ms)", "Delta", "Difference(ms)")
_IMPLEMENTATIONS = ("Log1 Impl", "Log2 Impl")


def _values(row: ScriptRow, implementations: bool) -> list[str | float]:
    figures = round(row.first_ms, 2), round(row.second_ms, 2), round(row.delta, 4), round(row.difference, 2)
    return [
        row.primitive,
        row.shape,
        row.calls,
        *(figure + 0.0 for figure in figures),
        *row.implementations * implementations,
    ]


def script_csv(rows: Sequence[ScriptRow], implementations: bool) -> str:
    titles = [*_TITLES, *_IMPLEMENTATIONS * implementations]
    return csv_text([titles, *(_values(row, implementations) for row in rows)], "\r\n")


def script_text(table: ScriptTable, threshold: str, implementations: bool) -> str:
    if not table.rows:
        return "no matches found"
    cells = [[*_TITLES, *_IMPLEMENTATIONS * implementations]]
    for row in table.rows:
        cells.append(
            [printable(str(value)) + "%" * (i == 5) for i, value in enumerate(_values(row, implementations))]
        )
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    head, *body = ("   ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    rule = "-" * (sum(widths) + 3 * len(widths) - 3)
    footer = [
        f"Total matches: {table.matches} out of {table.groups}",
        f"Total operations found with {threshold}% perf regression or more: {len(table.rows)}",
    ]
    return "\n".join([rule, head, rule, *body, *footer])
