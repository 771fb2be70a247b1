from typing import Annotated

import typer

from opblame.cli.common import Inputs, Json, Max, On, RunArgument, Shapes, answer, opened

_ROWS = 25


def top(
    path: RunArgument,
    by: Annotated[str, typer.Option(metavar="GROUP", help="launch, node, kernel, type or scope.")] = "launch",
    depth: Annotated[int | None, typer.Option(min=1, metavar="N", help="Cut scopes to N levels.")] = None,
    limit: Max = None,
    as_json: Json = False,
    on: On = None,
    shape: Shapes = None,
    inputs: Inputs = None,
) -> None:
    """Where the time goes.

    Example: opblame top model.opb --by node
    """
    from opblame.views.top import draw_top

    rows = _ROWS if limit is None and not as_json else limit or None
    with opened(path, on, shape, inputs, passes=False) as run:
        answer(run.top(by, depth=depth, limit=rows), as_json, draw_top)
