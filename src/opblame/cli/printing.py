"""Prints a command's answer and its notes."""

import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any, TypeVar

from opblame.model.errors import OpblameError
from opblame.model.notes import alarms_in, plain_notes

if TYPE_CHECKING:
    from opblame.views.changes import Page
    from opblame.views.screen import Screen

Answer = TypeVar("Answer", bound=Mapping[str, Any])

_FAILURES_BESIDE_CSV = 3
"""This many of a gate's failures go to standard error when the answer is CSV."""


def print_answer(result: Answer, as_json: bool, draw: Callable[["Screen", Answer], None]) -> None:
    """Prints a result as JSON, or else its alarms and then what `draw` makes of it."""
    from opblame.views.screen import Screen

    if as_json:
        print_output(json.dumps(result, check_circular=False))
        return
    screen = Screen.for_stream(sys.stdout)
    screen.alarms(result["alarms"])
    draw(screen, result)
    print_output("\n".join(screen.lines))


def print_beside_output(result: Answer, draw: Callable[["Screen", Answer], None]) -> None:
    """Prints an answer on standard error, where standard output is that of a user's program."""
    with redirect_stdout(sys.stderr):
        print_answer(result, as_json=False, draw=draw)


def print_changes(
    page: "Page",
    output_format: str,
    make_csv: Callable[[], str],
    draw_footer: Callable[["Screen"], None] | None = None,
) -> None:
    """Prints the answer of `diff` or `compare` as a table, JSON, CSV or Markdown."""
    from opblame.views.changes import as_markdown, draw_page

    def draw_table(screen: "Screen", _result: object) -> None:
        draw_page(screen, page)
        if draw_footer:
            draw_footer(screen)

    if output_format == "csv":
        print_output(make_csv())
        print_notes([*page.result["notes"], *page.result["failures"][:_FAILURES_BESIDE_CSV]])
    elif output_format == "markdown":
        print_output(as_markdown(page))
    else:
        print_answer(page.result, output_format == "json", draw_table)


def print_notes(notes: Sequence[str]) -> None:
    """Prints alarms and notes on standard error, beside an output that has no place for them."""
    from opblame.model.text import printable

    for alarm in alarms_in(notes):
        print(printable(alarm), file=sys.stderr)
    for note in plain_notes(notes):
        print(f"note: {printable(note)}", file=sys.stderr)


def print_output(text: str) -> None:
    """Prints on standard output. A character that its encoding lacks is replaced."""
    try:
        sys.stdout.buffer.write(f"{text}\n".encode(sys.stdout.encoding, errors="replace"))
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python would flush again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # `| head` has all that it wants.
            raise OpblameError(
                f"cannot write the output: {error.strerror}", "check where it is sent"
            ) from error
