"""Lays out text for a terminal. All that is drawn passes through here, so that a model's names stay text."""

import os
import shlex
import shutil
import textwrap
from collections.abc import Sequence
from typing import Literal, NamedTuple, TextIO

from opblame.model.notes import plain_notes
from opblame.model.text import cell_width, cut_to_width, printable

Style = Literal["", "bold", "dim", "hot", "added", "removed", "heading"]

_ANSI_CODES = {"bold": "1", "dim": "2", "hot": "1;33", "added": "36", "removed": "35", "heading": "1;34"}
_COLUMN_GAP = "  "
_MIN_COLUMN_WIDTH = 12
"""No column is cut to less than this."""
_NARROW_WIDTH = 110


def command(*words: object) -> str:
    """Returns a command line of opblame, quoted so that it can be pasted into a shell."""
    return shlex.join(["opblame", *map(str, words)])


class Column(NamedTuple):
    """Describes a column of a table."""

    title: str
    right: bool = False
    """Says whether it is aligned to the right."""
    shrink: Literal["", "middle", "end"] = ""
    """Says where its cells may be cut when the terminal is narrow."""
    optional: bool = False
    """An optional column is left out before any other is cut."""


def _fit_cell(text: str, column: Column, width: int) -> str:
    """Cuts or pads a cell to its column's width."""
    text = cut_to_width(text, width, column.shrink == "middle")
    padding = " " * (width - cell_width(text))
    return padding + text if column.right else text + padding


def _table_width(widths: dict[int, int]) -> int:
    return sum(widths.values()) + len(_COLUMN_GAP) * len(widths)


class Screen:
    """Collects the lines of an answer. If `width` is None, nothing is cut or wrapped."""

    def __init__(self, width: int | None = None, colour: bool = False) -> None:
        self.width = width
        self._colour = colour
        self.lines: list[str] = []

    @classmethod
    def for_stream(cls, stream: TextIO) -> "Screen":
        """Returns a screen that suits the stream. In a pipe or a file nothing is cut, unless COLUMNS says."""
        is_terminal = stream.isatty()
        width = shutil.get_terminal_size().columns if is_terminal or "COLUMNS" in os.environ else None
        colour = is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        return cls(width, colour)

    @property
    def is_narrow(self) -> bool:
        """Says whether the screen is too narrow for a long name beside many figures."""
        return self.width is not None and self.width < _NARROW_WIDTH

    def line(self, text: str = "", style: Style = "", *, whole: bool = False) -> None:
        """Adds one line. It is cut to the screen's width, unless it must stay `whole`."""
        text = (text if text.isprintable() else printable(text)).rstrip()  # A listing is spared the call.
        if self.width and not whole:
            text = cut_to_width(text, self.width)
        if style and self._colour:
            text = f"\x1b[{_ANSI_CODES[style]}m{text}\x1b[0m"
        self.lines.append(text)

    def paragraph(self, text: str, style: Style = "", indent: str = "") -> None:
        """Adds text that is wrapped to the screen's width, with a hanging indent."""
        text = printable(text)
        if not self.width:
            self.line(indent + text, style)
            return
        wrapper = textwrap.TextWrapper(
            self.width, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False
        )
        for line in wrapper.wrap(text):
            self.line(line, style)

    def heading(self, text: str) -> None:
        """Adds a blank line and a heading."""
        self.line()
        self.paragraph(text, "heading")

    def notes(self, notes: Sequence[str]) -> None:
        """Adds the notes, except for the alarms, which stand at the top."""
        for note in plain_notes(notes):
            self.paragraph(f"note: {note}", "dim")

    def alarms(self, alarms: Sequence[str]) -> None:
        """Adds the alarms, highlighted."""
        for alarm in alarms:
            self.paragraph(alarm, "hot")

    def table(
        self, columns: Sequence[Column], rows: Sequence[Sequence[str]], styles: Sequence[Style] = ()
    ) -> None:
        """Adds a table, with a style for each of its first rows. A row or header without text is left out."""
        header = [column.title for column in columns]
        all_rows = [header] + [[printable(cell) for cell in row] for row in rows]
        natural_widths = [max(cell_width(row[index]) for row in all_rows) for index in range(len(columns))]
        widths = self._fit_widths(columns, natural_widths)
        row_styles: list[Style] = ["dim", *styles]
        for number, row in enumerate(all_rows):
            if any(row):
                cells = [_fit_cell(row[index], columns[index], width) for index, width in widths.items()]
                style = row_styles[number] if number < len(row_styles) else ""
                self.line(_COLUMN_GAP + _COLUMN_GAP.join(cells), style)

    def _fit_widths(self, columns: Sequence[Column], natural_widths: list[int]) -> dict[int, int]:
        """Returns the width of each column that is shown, by its index.

        While the table is too wide, optional columns are dropped from the right, and then the widest column
        that may shrink is cut.
        """
        widths = dict(enumerate(natural_widths))
        if not self.width:
            return widths
        for index in reversed(range(len(columns))):
            if columns[index].optional and _table_width(widths) > self.width:
                del widths[index]
        while _table_width(widths) > self.width:
            shrinkable = [
                index
                for index, width in widths.items()
                if columns[index].shrink and width > _MIN_COLUMN_WIDTH
            ]
            if not shrinkable:
                break
            widest = max(shrinkable, key=lambda index: widths[index])
            widths[widest] -= 1
        return widths
