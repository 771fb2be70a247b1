from pathlib import Path
from typing import Annotated

import typer

import opblame
from opblame.cli.common import Inputs, Json, On, Shapes, answer, parse_shapes, progress

_ROWS = 10


def record(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX or MLIR file.")],
    on: On = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="RUN", help="The capture; by default MODEL.opb.")
    ] = None,
    shape: Shapes = None,
    inputs: Inputs = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For the inputs that are not given.")] = 0,
    runs: Annotated[
        int | None,
        typer.Option(metavar="N", help="Inferences to profile; by default 3 s of them, at least 5."),
    ] = None,
    no_passes: Annotated[bool, typer.Option("--no-passes", help="Keep only the phases: quicker.")] = False,
    sampler: Annotated[str, typer.Option(metavar="NAME", help="auto, perf, ptrace or none.")] = "auto",
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="Give up after this long.")] = None,
    as_json: Json = False,
) -> None:
    """Compile, run and sample a model.

    Example: opblame record model.onnx --on iree,threads=1 --shape input_ids=1x128
    """
    from opblame.views.top import draw_recorded

    with progress() as report:
        run = opblame.record(
            model,
            on,
            output,
            shapes=parse_shapes(shape),
            inputs=inputs,
            seed=seed,
            runs=runs,
            passes=not no_passes,
            sampler=sampler,
            timeout=timeout,
            progress=report,
        )
    with run:
        result = run.top(limit=None if as_json else _ROWS)
        answer(result, as_json, lambda screen, top: draw_recorded(screen, top, run.path))
