"""Text for a terminal. All that is drawn passes through here, so that a model's names stay text."""

import os
import shlex
import shutil
import textwrap
from collections.abc import Sequence
from typing import Literal, NamedTuple, TextIO

from opblame.model.notes import plain_notes
from opblame.model.text import (
    cell_width,
    cut_to_width,
    printable,
)

Style = Literal["", "bold", "dim", "hot", "added", "removed", "heading"]

_CODES = {"bold": "1", "dim": "2", "hot": "1;33", "added": "36", "removed": "35", "heading": "1;34"}
_GAP = "  "
_NARROWEST = 12


def command(*words: object) -> str:
    return shlex.join(["opblame", *map(str, words)])


class Column(NamedTuple):
    title: str
    right: bool = False
    shrink: Literal["", "middle", "end"] = ""
    """How it may be cut when the terminal is narrow."""
    optional: bool = False
    """Left out before any other is cut."""


class Screen:
    def __init__(self, width: int | None = None, colour: bool = False) -> None:
        self.width, self._colour = width, colour
        self.lines: list[str] = []

    @classmethod
    def of(cls, stream: TextIO) -> "Screen":
        """Into a pipe or a file nothing is cut, unless COLUMNS says so."""
        terminal = stream.isatty()
        width = shutil.get_terminal_size().columns if terminal or "COLUMNS" in os.environ else None
        return cls(width, terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb")

    @property
    def is_narrow(self) -> bool:
        """Too much so for a long name beside many figures."""
        return self.width is not None and self.width < 110

    def line(self, text: str = "", style: Style = "", *, whole: bool = False) -> None:
        text = printable(text).rstrip()
        if self.width and not whole:
            text = cut_to_width(text, self.width)
        self.lines.append(f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style and self._colour else text)

    def paragraph(self, text: str, style: Style = "", indent: str = "") -> None:
        text = printable(text)
        wrapper = textwrap.TextWrapper(self.width or 0, indent, indent + "  ", break_on_hyphens=False)
        for part in wrapper.wrap(text) if self.width else [indent + text]:
            self.line(part, style)

    def heading(self, text: str) -> None:
        self.line()
        self.paragraph(text, "heading")

    def notes(self, notes: Sequence[str]) -> None:
        """Leaves out the alarms, which stand at the top."""
        for note in plain_notes(notes):
            self.paragraph(f"note: {note}", "dim")

    def alarms(self, alarms: Sequence[str]) -> None:
        for alarm in alarms:
            self.paragraph(alarm, "hot")

    def table(
        self, columns: Sequence[Column], rows: Sequence[Sequence[str]], styles: Sequence[Style] = ()
    ) -> None:
        cells = [[column.title for column in columns], *([printable(cell) for cell in row] for row in rows)]
        widths = self._fit(columns, [max(cell_width(row[i]) for row in cells) for i in range(len(columns))])
        row_styles: dict[int, Style] = {0: "dim", **dict(enumerate(styles, 1))}
        for number, row in enumerate(cells):
            parts = []
            for index, width in widths.items():
                text = cut_to_width(row[index], width, columns[index].shrink == "middle")
                padding = " " * (width - cell_width(text))
                parts.append(padding + text if columns[index].right else text + padding)
            if any(row):
                self.line(_GAP + _GAP.join(parts), row_styles.get(number, ""))

    def _fit(self, columns: Sequence[Column], natural: list[int]) -> dict[int, int]:
        widths = dict(enumerate(natural))

        def excess() -> int:
            return sum(widths.values()) + len(_GAP) * len(widths) - self.width if self.width else 0

        for index in reversed(range(len(columns))):
            if columns[index].optional and excess() > 0:
                del widths[index]
        while excess() > 0:
            flexible = [
                index for index, width in widths.items() if columns[index].shrink and width > _NARROWEST
            ]
            if not flexible:
                break
            widths[max(flexible, key=widths.__getitem__)] -= 1
        return widths
