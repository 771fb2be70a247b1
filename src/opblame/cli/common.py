"""The options that several commands share, and how a command prints its answer."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

import opblame
from opblame.model.errors import OpblameError
from opblame.model.notes import alarms_in, plain_notes

if TYPE_CHECKING:
    from opblame.analysis.results.changes import Changes
    from opblame.io.outputs import Guard
    from opblame.views.changes import Page
    from opblame.views.screen import Screen

Answer = TypeVar("Answer", bound=Mapping[str, Any])
Command = TypeVar("Command", bound=Callable[..., None])

PATH = click.Path(path_type=Path, readable=False)
"""Unchecked here, so that a bad path gets the same message as through the API."""


def _parse_shapes(_context: object, _option: object, words: Sequence[str]) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for word in words:
        name, _, sizes = word.rpartition("=")
        if not name or not re.fullmatch(r"[0-9]{1,18}([xX,][0-9]{1,18})*", sizes):
            raise OpblameError(f"--shape {word} is not NAME=SIZES", "write it as --shape input_ids=1x128")
        shapes[name] = tuple(map(int, re.findall(r"\d+", sizes)))
    return shapes


def complete_backend(_context: object, _option: object, typed: str) -> list[str]:
    from opblame.tools.registry import BACKENDS

    return [name for name in BACKENDS if name.startswith(typed)]


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
force_option = click.option(
    "--force", is_flag=True, help="Replace an existing file that opblame did not write, but never an input."
)
max_option = click.option(
    "--max", "limit", type=click.IntRange(0), metavar="N", help="At most N rows; 0 for all."
)
seed_option = click.option("--seed", default=0, metavar="N", help="For the inputs that are not given.")
timeout_option = click.option("--timeout", type=float, metavar="SECONDS", help="Give up after this long.")
version_option = click.option(
    "--onednn-version", metavar="X.Y", help="The benchdnn to write for; by default that of the log."
)
on_option = click.option(
    "--on",
    metavar="SETUP",
    shell_complete=complete_backend,
    help="Where to run a model, such as ort,threads=1.",
)

fail_above_option = click.option(
    "--fail-above",
    type=float,
    metavar="PCT",
    help="Exit with 1 on a slow-down beyond noise of more than this.",
)
format_option = click.option(
    "--format", "form", type=click.Choice(["table", "json", "csv", "markdown"]), default="table"
)
seeded_weights_option = click.option(
    "--seeded-weights",
    is_flag=True,
    help="Make up the reproducer's weights and inputs, to keep them private.",
)


def model_options(command: Command) -> Command:
    """`on`, `shapes` and `inputs`, named as `opblame.record` takes them."""
    return on_option(input_options(command))


def input_options(command: Command) -> Command:
    shapes = click.option(
        "--shape",
        "shapes",
        multiple=True,
        callback=_parse_shapes,
        metavar="NAME=1x128",
        help="An input's shape, or a symbolic dimension's size.",
    )
    inputs = click.option("--inputs", type=PATH, metavar="F.npz", help="Input values; the rest are seeded.")
    return shapes(inputs(command))


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """On a terminal, one line that is rewritten. In a log, a line for a step once the work is long."""
    start = last = time.monotonic()
    terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"

    def report(step: str) -> None:
        nonlocal last
        now = time.monotonic()
        if terminal or now - last > 5:
            text = f"[{now - start:3.0f} s] {step}"
            print(
                f"\r\x1b[K{text}" if terminal else text,
                end="" if terminal else "\n",
                file=sys.stderr,
                flush=True,
            )
            last = now

    try:
        yield report
    finally:
        if terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def model_guard(path: Path, model: Mapping[str, Any], force: bool = False) -> "Guard":
    """For the outputs of a command that is given `path`, which may be a model, with a model's options."""
    from opblame.formats.model_parts import guard_with_models
    from opblame.io.outputs import Guard
    from opblame.model.setup import Setup
    from opblame.store.reader import is_capture
    from opblame.tools.detection import is_model

    if is_capture(path) or not is_model(path):
        return Guard(() if path.is_dir() else (path,), force=force)
    files = Setup.parse(model["on"]).files if model["on"] else []
    if model["inputs"]:
        files.append(model["inputs"])
    return guard_with_models(files, [path], force)


@contextmanager
def opened(path: Path, model: Mapping[str, Any], passes: bool = True) -> Iterator["opblame.Run"]:
    """The capture or the log at `path`, or a recording of the model there that lasts for this one command."""
    from opblame.store.reader import is_capture
    from opblame.tools.detection import is_model

    if is_capture(path) or not is_model(path):
        with opblame.open(path) as run:
            if any(model.values()):
                what = "a capture" if is_capture(path) else "a log"
                raise OpblameError(
                    f"{path} is {what}, and --on, --shape and --inputs are for a model", "leave them out"
                )
            yield run
        return
    from opblame.api.run import stand_for
    from opblame.io.folders import scratch_folder

    with scratch_folder() as folder:
        try:
            with progress() as report:
                run = opblame.record(
                    path, output=Path(folder, "run.opb"), passes=passes, progress=report, **model
                )
        except opblame.RunError as error:
            if error.capture:
                error.capture = None
                error.hint += "\n  `opblame record` keeps the stages up to there"
            raise
        with run:
            stand_for(run, path, model_guard(path, model))
            yield run


def answer(result: Answer, as_json: bool, draw: Callable[["Screen", Answer], None]) -> None:
    from opblame.views.screen import Screen

    if as_json:
        text = json.dumps(result, check_circular=False)
    else:
        screen = Screen.of(sys.stdout)
        screen.alarms(result["alarms"])
        draw(screen, result)
        text = "\n".join(screen.lines)
    emit(text)


def print_changes(
    page: "Page",
    form: str,
    csv: Callable[[], str],
    draw_more: Callable[["Screen"], None] = lambda screen: None,
) -> None:
    from opblame.views.changes import draw_page, markdown

    def draw(screen: "Screen", _: object) -> None:
        draw_page(screen, page)
        draw_more(screen)

    if form == "csv":
        emit(csv())
        say([*page.result["notes"], *page.result["failures"][:3]])
    elif form == "markdown":
        emit(markdown(page))
    else:
        answer(page.result, form == "json", draw)


def say(notes: Sequence[str]) -> None:
    """On standard error, beside an output that has no place for notes."""
    from opblame.model.text import printable

    for alarm in alarms_in(notes):
        print(printable(alarm), file=sys.stderr)
    for note in plain_notes(notes):
        print(f"note: {printable(note)}", file=sys.stderr)


def gate_status(result: "Changes") -> int:
    if not result["failures"]:
        return 0
    return 2 if result["unmeasured"] else 1


def emit(text: str) -> None:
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
