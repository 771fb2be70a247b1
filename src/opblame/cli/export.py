"""Defines `opblame export`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from opblame.cli.printing import print_answer
from opblame.cli.run_argument import opened_run
from opblame.cli.shared_options import (
    PATH,
    force_option,
    json_option,
    model_options,
    onednn_version_option,
    timeline_option,
)

_FORMATS = ("chrome", "pprof", "speedscope", "collapsed", "model-explorer", "csv", "parquet", "benchdnn")


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.option("--to", required=True, type=click.Choice(_FORMATS), help="The format.")
@click.option(
    "-o", "--output", type=PATH, default=".", metavar="PATH", help="A file, or a folder; by default this one."
)
@onednn_version_option
@timeline_option
@force_option
@json_option
@model_options
def export(
    path: Path,
    to: str,
    output: Path,
    onednn_version: str | None,
    force: bool,
    as_json: bool,
    timeline: str | None,
    **model: Any,
) -> None:
    """Write a run for another tool.

    Example: opblame export model.opb --to chrome -o trace.json
    """
    from opblame.views.onednn.batch_files import draw_batches
    from opblame.views.written import draw_exported

    with opened_run(path, model, passes=False, timeline=timeline) as run:
        result: Any = run.export(to, output, onednn_version=onednn_version, force=force)
    if to == "benchdnn":
        print_answer(result, as_json, partial(draw_batches, folder=output))
    else:
        print_answer(result, as_json, draw_exported)
