"""CSV in which a model's names stay text."""

import csv
import io
from collections.abc import Iterable

from opblame.model.text import printable


def _text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + printable(text)


def csv_text(rows: Iterable[Iterable[object]], line_end: str) -> str:
    file = io.StringIO()
    csv.writer(file, lineterminator=line_end).writerows(
        (_text(cell) if isinstance(cell, str) else cell for cell in row) for row in rows
    )
    return file.getvalue()
