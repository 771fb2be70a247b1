from functools import partial
from pathlib import Path
from typing import Any

import click

from opblame.cli.common import PATH, answer, force_option, json_option, model_options, opened, version_option

_FORMATS = ("chrome", "pprof", "speedscope", "collapsed", "model-explorer", "csv", "parquet", "benchdnn")


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.option("--to", required=True, type=click.Choice(_FORMATS), help="The format.")
@click.option(
    "-o", "--output", type=PATH, default=".", metavar="PATH", help="A file, or a folder; by default this one."
)
@version_option
@force_option
@json_option
@model_options
def export(
    path: Path, to: str, output: Path, onednn_version: str | None, force: bool, as_json: bool, **model: Any
) -> None:
    """Write a run for another tool.

    Example: opblame export model.opb --to chrome -o trace.json
    """
    from opblame.views.onednn.batch_files import draw_batches
    from opblame.views.written import draw_exported

    with opened(path, model, passes=False) as run:
        result: Any = run.export(to, output, onednn_version=onednn_version, force=force)
    answer(result, as_json, partial(draw_batches, folder=output) if to == "benchdnn" else draw_exported)
