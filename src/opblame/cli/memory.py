"""Defines `opblame memory`."""

from pathlib import Path
from typing import Any

import click

from opblame.cli.printing import print_answer
from opblame.cli.run_argument import opened_run
from opblame.cli.shared_options import PATH, json_option, max_option, model_options, row_limit

_DEFAULT_ROWS = 20


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.option("--node", metavar="NAME", help="Show only the buffers that this node writes or reads.")
@max_option
@json_option
@model_options
def memory(path: Path, node: str | None, limit: int | None, as_json: bool, **model: Any) -> None:
    """Show the buffers, their lifetimes and reuse, and the peak.

    Example: opblame memory model.opb
    """
    from opblame.views.memory import draw_memory

    max_rows = row_limit(limit, as_json, _DEFAULT_ROWS)
    with opened_run(path, model, passes=False) as run:
        print_answer(run.memory(node=node, limit=max_rows), as_json, draw_memory)
