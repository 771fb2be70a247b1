from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

import opblame
from opblame.cli.common import (
    PATH,
    answer,
    force_option,
    json_option,
    model_guard,
    model_options,
    opened,
    progress,
)


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.argument("other", metavar="[RUN_B]", type=PATH, required=False)
@click.option("-o", "--output", type=PATH, metavar="F.html", help="The page; by default RUN.html here.")
@force_option
@json_option
@model_options
def report(
    path: Path, other: Path | None, output: Path | None, force: bool, as_json: bool, **model: Any
) -> None:
    """One page that works offline: overview, graph, passes, instructions, memory.

    With RUN_B, or a comparison from `compare -o`, it leads with what changed.

    Example: opblame report model.opb -o model.html
    """
    from opblame.store.comparison_file import is_comparison
    from opblame.views.page.html_file import PAGE
    from opblame.views.written import draw_reported

    file = output or Path(f"{path.absolute().stem}.html")
    for each in filter(None, (path, other)):  # Before a model is recorded, which can take minutes.
        model_guard(each, model, force).check(file, PAGE)
    with ExitStack() as stack:
        runs = [
            each if is_comparison(each) else stack.enter_context(opened(each, model))
            for each in filter(None, (path, other))
        ]
        with progress() as say:
            page = opblame.report(*runs, progress=say)
    page.save(file, force=force)
    answer(page.data, as_json, lambda screen, result: draw_reported(screen, result, file))
