"""Defines `opblame diff`."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import click

import opblame
from opblame.cli.exit_status import gate_status
from opblame.cli.printing import print_changes, print_notes
from opblame.cli.run_argument import opened_run
from opblame.cli.shared_options import (
    PATH,
    force_option,
    format_option,
    json_option,
    max_option,
    model_options,
    onednn_version_option,
    timeline_option,
    verdict_options,
)
from opblame.model.errors import OpblameError

_VERSUS = "\0vs"
"""This stands for `--vs` among the arguments. No path can equal it, since none has a NUL."""


class _CommandWithVersus(click.Command):
    """Keeps `--vs` in its place among the arguments, where click would take it for an option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [_VERSUS if word == "--vs" else word for word in args])


def _split_sides(words: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """Returns the paths of side A and those of side B."""
    if _VERSUS not in words and len(words) == 2:
        return words[:1], words[1:]
    if words.count(_VERSUS) == 1:
        divider = words.index(_VERSUS)
        paths_a, paths_b = words[:divider], words[divider + 1 :]
        if paths_a and paths_b:
            return paths_a, paths_b
    raise OpblameError(
        "diff takes two sides", "opblame diff A B, or with several runs: opblame diff A1 A2 --vs B1 B2"
    )


@click.command(cls=_CommandWithVersus)
@click.argument("words", metavar="A B | A... --vs B...", nargs=-1)
@click.option("--any-type", is_flag=True, help="Match a log's operations across data types.")
@timeline_option
@verdict_options
@format_option
@click.option("--benchdnn", type=PATH, metavar="DIR", help="Write batch files for what is slower or added.")
@onednn_version_option
@max_option
@force_option
@json_option
@model_options
def diff(
    words: tuple[str, ...], output_format: str, limit: int | None, as_json: bool, **options: Any
) -> None:
    """Find what takes longer in B than in A, and why.

    A and B are captures, profiles, programs or oneDNN verbose logs. A folder stands for the runs in it.

    Example: opblame diff old.log new.log --fail-above 10
    """
    from opblame.api.run_file import run_paths
    from opblame.views.changes import as_csv
    from opblame.views.diff import DIFF_CSV_KEYS, diff_page
    from opblame.views.onednn.batch_files import draw_batches, left_out_lines
    from opblame.views.screen import Screen

    if as_json:
        output_format = "json"
    model = {name: options.pop(name) for name in ("on", "shapes", "prompt", "context", "inputs")}
    open_run = partial(opened_run, model=model, passes=False, timeline=options.pop("timeline"))
    paths_a, paths_b = _split_sides(words)
    with ExitStack() as stack:
        a = [stack.enter_context(open_run(path)) for path in run_paths(paths_a)]
        b = [stack.enter_context(open_run(path)) for path in run_paths(paths_b)]
        result = opblame.diff(a, b, limit=limit or None, **options)
    batches = result["benchdnn"]

    def draw_footer(screen: Screen) -> None:
        if batches:
            screen.line()
            draw_batches(screen, batches, Path(options["benchdnn"]))

    page = diff_page(result, limit is not None)
    workloads = result["program"]["workloads"] if result["program"] else []
    figures = result["device"]["figures"] if result["device"] else []
    rows = [*workloads, *figures, *result["rows"]]
    print_changes(page, output_format, lambda: as_csv(rows, DIFF_CSV_KEYS), draw_footer)
    if batches and output_format in ("csv", "markdown"):
        print_notes([*left_out_lines(batches), *batches["notes"]])
    sys.exit(gate_status(result))
