import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

import opblame
from opblame.cli.common import (
    PATH,
    fail_above_option,
    force_option,
    format_option,
    gate_status,
    json_option,
    max_option,
    model_options,
    opened,
    print_changes,
    say,
    version_option,
)
from opblame.model.errors import OpblameError

_VERSUS = "\0vs"
"""No path has a NUL."""


class _TwoSides(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [_VERSUS if word == "--vs" else word for word in args])


def _sides(words: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    cut = words.index(_VERSUS) if _VERSUS in words else None
    a, b = (words[:1], words[1:]) if cut is None else (words[:cut], words[cut + 1 :])
    if not a or not b or _VERSUS in b or (cut is None and len(b) > 1):
        raise OpblameError(
            "diff takes two sides", "opblame diff A B, or with several runs: opblame diff A1 A2 --vs B1 B2"
        )
    return a, b


@click.command(cls=_TwoSides)
@click.argument("words", metavar="A B | A... --vs B...", nargs=-1)
@click.option("--any-type", is_flag=True, help="Match a log's operations across data types.")
@fail_above_option
@format_option
@click.option("--benchdnn", type=PATH, metavar="DIR", help="Write batch files for what is slower or added.")
@version_option
@max_option
@force_option
@json_option
@model_options
def diff(words: tuple[str, ...], form: str, limit: int | None, as_json: bool, **options: Any) -> None:
    """What takes longer in B than in A, and why.

    A and B are captures or oneDNN verbose logs. A folder stands for the runs in it.

    Example: opblame diff old.log new.log --fail-above 10
    """
    from opblame.api.run import as_paths
    from opblame.views.changes import DIFF_CSV_KEYS, as_csv, diff_page
    from opblame.views.onednn.batch_files import draw_batches, left_out_lines
    from opblame.views.screen import Screen

    model = {name: options.pop(name) for name in ("on", "shapes", "inputs")}
    with ExitStack() as stack:
        a, b = (
            [stack.enter_context(opened(path, model, passes=False)) for path in as_paths(side)]
            for side in _sides(words)
        )
        result = opblame.diff(a, b, limit=limit or None, **options)

    def draw_more(screen: Screen) -> None:
        if result["benchdnn"]:
            screen.line()
            draw_batches(screen, result["benchdnn"], Path(options["benchdnn"]))

    form = "json" if as_json else form
    print_changes(
        diff_page(result, limit is not None), form, lambda: as_csv(result["rows"], DIFF_CSV_KEYS), draw_more
    )
    if result["benchdnn"] and form in ("csv", "markdown"):
        say([*left_out_lines(result["benchdnn"]), *result["benchdnn"]["notes"]])
    sys.exit(gate_status(result))
