"""Writes CSV in which a model's names stay text."""

import csv
import io
from collections.abc import Iterable

from opblame.model.text import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def _safe_text(text: str) -> str:
    """Quotes a cell that starts like a formula, which a spreadsheet would otherwise run."""
    if text.lstrip().startswith(_FORMULA_STARTS):
        return "'" + printable(text)
    return printable(text)


def csv_text(rows: Iterable[Iterable[object]], line_end: str) -> str:
    """Returns the rows as the text of a CSV file."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator=line_end)
    for row in rows:
        writer.writerow([_safe_text(cell) if isinstance(cell, str) else cell for cell in row])
    return file.getvalue()
