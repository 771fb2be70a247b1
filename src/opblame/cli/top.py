"""Defines `opblame top`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from opblame.cli.printing import print_answer
from opblame.cli.run_argument import given_places, is_model_argument, opened_run
from opblame.cli.shared_options import (
    PATH,
    depth_option,
    json_option,
    max_option,
    model_options,
    row_limit,
    timeline_option,
)

_DEFAULT_ROWS = 25


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.option(
    "--by",
    metavar="GROUP",
    help="Group by launch, node, kernel, type, scope, layer or line of Python; "
    "a program also by workload; a log by operation, primitive or implementation.",
)
@depth_option
@timeline_option
@max_option
@json_option
@model_options
def top(
    path: Path,
    by: str | None,
    depth: int | None,
    limit: int | None,
    as_json: bool,
    timeline: str | None,
    **model: Any,
) -> None:
    """Show where the time goes.

    RUN is a capture, a workload or a rank of one as RUN:ID, a profile, a oneDNN verbose log, or a model.

    Example: opblame top model.opb --by node
    """
    from opblame.analysis.time.advice import RUN
    from opblame.views.top import draw_top

    max_rows = row_limit(limit, as_json, _DEFAULT_ROWS)
    with opened_run(path, model, passes=False, timeline=timeline) as run:
        result = run.top(by, depth=depth, limit=max_rows)
    places: dict[str, object] = {RUN: path}
    if is_model_argument(path):  # Its recording is gone, so a command that needs one keeps the word for it.
        places = given_places(result["model"], path, model["inputs"])
    print_answer(result, as_json, partial(draw_top, places=places))
