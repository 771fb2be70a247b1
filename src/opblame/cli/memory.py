from pathlib import Path
from typing import Any

import click

from opblame.cli.common import PATH, answer, json_option, max_option, model_options, opened

_ROWS = 20


@click.command()
@click.argument("path", metavar="RUN", type=PATH)
@click.option("--node", metavar="NAME", help="Only the buffers that this node writes or reads.")
@max_option
@json_option
@model_options
def memory(path: Path, node: str | None, limit: int | None, as_json: bool, **model: Any) -> None:
    """Buffers, their lifetimes and reuse, and the peak.

    Example: opblame memory model.opb
    """
    from opblame.views.memory import draw_memory

    with opened(path, model, passes=False) as run:
        most = _ROWS if limit is None and not as_json else limit or None
        answer(run.memory(node=node, limit=most), as_json, draw_memory)
