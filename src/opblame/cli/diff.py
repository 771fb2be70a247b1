import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

import opblame
from opblame.cli.common import (
    PATH,
    answer,
    emit,
    json_option,
    max_option,
    model_options,
    opened,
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
@click.option(
    "--fail-above",
    type=float,
    metavar="PCT",
    help="Exit with 1 on a slow-down beyond noise of more than this.",
)
@click.option("--format", "form", type=click.Choice(["table", "json", "csv", "markdown"]), default="table")
@click.option("--benchdnn", type=PATH, metavar="DIR", help="Write batch files for what is slower or added.")
@version_option
@max_option
@json_option
@model_options
def diff(words: tuple[str, ...], form: str, limit: int | None, as_json: bool, **options: Any) -> None:
    """What takes longer in B than in A, and why.

    A and B are captures or oneDNN verbose logs. A folder stands for the runs in it.

    Example: opblame diff old.log new.log --fail-above 10
    """
    from opblame.api.run import as_paths
    from opblame.views.batch_files import draw_batches, left_out_lines
    from opblame.views.changes import as_csv, draw_diff, markdown
    from opblame.views.screen import Screen

    model = {name: options.pop(name) for name in ("on", "shapes", "inputs")}
    with ExitStack() as stack:
        a, b = (
            [stack.enter_context(opened(path, model, passes=False)) for path in as_paths(side)]
            for side in _sides(words)
        )
        result = opblame.diff(a, b, limit=limit or None, **options)

    def draw(screen: Screen, _: object) -> None:
        draw_diff(screen, result, limit is not None)
        if result["benchdnn"]:
            screen.line()
            draw_batches(screen, result["benchdnn"], Path(options["benchdnn"]))

    if as_json or form in ("table", "json"):
        answer(result, as_json or form == "json", draw)
    else:
        emit(as_csv(result) if form == "csv" else markdown(result, limit is not None))
        say([*result["notes"], *result["failures"][:3]] if form == "csv" else [])
        if result["benchdnn"]:
            say([*left_out_lines(result["benchdnn"]), *result["benchdnn"]["notes"]])
    sys.exit(1 if result["failures"] else 0)
