from pathlib import Path
from typing import Any

import click

import opblame
from opblame.cli.common import PATH, answer, json_option, model_options, progress, seed_option, timeout_option

_ROWS = 10


@click.command()
@click.argument("model", type=PATH)
@model_options
@click.option("-o", "--output", type=PATH, metavar="RUN", help="The capture; by default MODEL.opb here.")
@seed_option
@click.option(
    "--runs", type=int, metavar="N", help="Inferences to profile; by default 3 s of them, at least 5."
)
@click.option("--no-passes", is_flag=True, help="Keep no stage for each pass, which is quicker.")
@click.option("--sampler", default="auto", metavar="NAME", help="auto, perf, ptrace or none.")
@timeout_option
@json_option
def record(model: Path, no_passes: bool, as_json: bool, **options: Any) -> None:
    """Compile, run and sample a model: ONNX, OpenVINO IR or MLIR.

    \b
    Example: opblame record model.onnx --on ort,threads=1 --shape input_ids=1x128
    """
    from opblame.views.top import draw_recorded

    with progress() as report:
        run = opblame.record(model, passes=not no_passes, progress=report, **options)
    with run:
        result = run.top(limit=None if as_json else _ROWS)
        answer(result, as_json, lambda screen, top: draw_recorded(screen, top, run.path))
