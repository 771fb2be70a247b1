from pathlib import Path

import click

from opblame.cli.common import PATH, answer, json_option, opened, version_option


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.option("--to", required=True, type=click.Choice(["benchdnn"]), help="The format.")
@click.option(
    "-o", "--output", type=PATH, default=".", metavar="DIR", help="The folder; by default this one."
)
@version_option
@json_option
def export(path: Path, to: str, output: Path, onednn_version: str | None, as_json: bool) -> None:
    """Write a run for another tool.

    Example: opblame export run.log --to benchdnn -o batches
    """
    from opblame.views.batch_files import draw_batches

    with opened(path, {}, passes=False) as run:
        result = run.export(to, output, onednn_version=onednn_version)
    answer(result, as_json, lambda screen, batches: draw_batches(screen, batches, output))
