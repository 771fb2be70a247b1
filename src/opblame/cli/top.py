from pathlib import Path
from typing import Any

import click

from opblame.cli.common import PATH, answer, json_option, max_option, model_options, opened

_ROWS = 25


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.option(
    "--by",
    default="launch",
    metavar="GROUP",
    help="launch, node, kernel, type or scope; for a log, operation, primitive or implementation.",
)
@click.option("--depth", type=click.IntRange(1), metavar="N", help="Cut scopes to N levels.")
@max_option
@json_option
@model_options
def top(path: Path, by: str, depth: int | None, limit: int | None, as_json: bool, **model: Any) -> None:
    """Where the time goes.

    RUN is a capture, a oneDNN verbose log, or a model to record first.

    Example: opblame top model.opb --by node
    """
    from opblame.views.top import draw_top

    rows = _ROWS if limit is None and not as_json else limit or None
    with opened(path, model, passes=False) as run:
        answer(run.top(by, depth=depth, limit=rows), as_json, draw_top)
