"""Defines `opblame show`."""

from pathlib import Path
from typing import Any

import click

from opblame.cli.printing import print_answer
from opblame.cli.run_argument import opened_run
from opblame.cli.shared_options import (
    PATH,
    force_option,
    json_option,
    max_option,
    model_options,
    timeline_option,
)
from opblame.model.errors import OpblameError

_FILTERS = ("node", "diff", "hot", "ir", "details", "limit")
_FILTERS_BESIDE = {"node", "limit"}
"""Only these filters go with `--with`."""


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.argument("stage", required=False)
@click.option("--with", "other", metavar="schedule", help="Set the schedule beside graph or source.")
@click.option("--node", metavar="NAME", help="Show only the lines of a node, a launch or FILE:LINE.")
@click.option("--diff", is_flag=True, help="Show only what the stage changed.")
@click.option("--hot", is_flag=True, help="Show only the lines that took time.")
@click.option("--ir", metavar="PHASE", help="The IR to set between the lines of asm.")
@click.option(
    "--details", is_flag=True, help="Add each op's kernel, layout and precision, in source or graph."
)
@click.option("--wide", is_flag=True, help="Do not cut lines to the terminal's width.")
@click.option("--all", "all_stages", is_flag=True, help="Write every stage as a file; needs -o.")
@click.option("-o", "--output", type=PATH, metavar="DIR", help="The folder for --all.")
@timeline_option
@max_option
@force_option
@json_option
@model_options
def show(
    path: Path,
    stage: str | None,
    other: str | None,
    wide: bool,
    all_stages: bool,
    output: Path | None,
    force: bool,
    as_json: bool,
    timeline: str | None,
    **options: Any,
) -> None:
    """Print a stage, with the time beside each line.

    STAGE is python, source, graph, schedule, asm, or a name or number from `passes`.

    Example: opblame show model.opb asm --node conv1
    """
    from opblame.views.listing import draw_show, draw_stages_written

    filters = {name: value for name, value in options.items() if name in _FILTERS and value}
    model = {name: value for name, value in options.items() if name not in _FILTERS}
    shows_one_stage = stage and not all_stages and not output
    writes_all_stages = all_stages and output and not (stage or filters or other)
    if not (shows_one_stage or writes_all_stages):
        raise OpblameError(
            "show takes either one stage, or --all with -o DIR and no filter",
            "opblame show RUN source; opblame show RUN --all -o DIR; `opblame passes RUN` lists the stages",
        )
    if other and not _FILTERS_BESIDE.issuperset(filters):
        raise OpblameError("--with takes no filter but --node and --max", "leave the others out")

    with opened_run(path, model, passes=not other, timeline=timeline) as run:
        if output:
            index = run.write_stages(output, force=force)
            print_answer(index, as_json, lambda screen, result: draw_stages_written(screen, result, output))
        elif stage and other:
            from opblame.views.levels import draw_levels

            levels = run.beside(stage, other, **filters)
            print_answer(levels, as_json, lambda screen, result: draw_levels(screen, result, wide))
        elif stage:
            listing = run.show(stage, **filters)
            print_answer(listing, as_json, lambda screen, result: draw_show(screen, result, wide))
