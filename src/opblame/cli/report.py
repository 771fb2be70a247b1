"""Defines `opblame report`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

import opblame
from opblame.cli.printing import print_answer
from opblame.cli.progress import showing_progress
from opblame.cli.run_argument import argument_guard, opened_run
from opblame.cli.shared_options import PATH, force_option, json_option, model_options, timeline_option


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.argument("other", metavar="[RUN_B]", type=PATH, required=False)
@click.option("-o", "--output", type=PATH, metavar="F.html", help="The page; by default RUN.html here.")
@timeline_option
@force_option
@json_option
@model_options
def report(
    path: Path,
    other: Path | None,
    output: Path | None,
    force: bool,
    as_json: bool,
    timeline: str | None,
    **model: Any,
) -> None:
    """Write one offline page: overview, graph, Python, passes, instructions, memory and timeline.

    With RUN_B, or a comparison from `compare -o`, it leads with what changed. RUN may also be the folder that
    `tune` wrote, or its JSON.

    Example: opblame report model.opb -o model.html
    """
    from opblame.api.tuning_file import tuning_file
    from opblame.store.comparison_file import is_comparison
    from opblame.views.page.html_file import PAGE
    from opblame.views.written import draw_reported

    file = output or Path(f"{path.absolute().stem}.html")
    sources = [path, other] if other else [path]
    for source in sources:  # The output is checked before a model is recorded, which can take minutes.
        argument_guard(source, model, force).check(file, PAGE)
    with ExitStack() as stack:
        runs = [
            source
            if is_comparison(source) or tuning_file(source)
            else stack.enter_context(opened_run(source, model, timeline=timeline))
            for source in sources
        ]
        with showing_progress() as progress:
            page = opblame.report(*runs, progress=progress)
    page.save(file, force=force)
    print_answer(page.data, as_json, lambda screen, result: draw_reported(screen, result, file))
