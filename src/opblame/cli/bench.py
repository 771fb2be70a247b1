from pathlib import Path
from typing import Any

import click

import opblame
from opblame.cli.common import PATH, answer, json_option, model_options, progress, seed_option, timeout_option


@click.command()
@click.argument("model", type=PATH)
@model_options
@click.option(
    "--requests", type=int, multiple=True, metavar="N", help="Also with N requests in flight; repeatable."
)
@click.option("--seconds", type=float, metavar="S", help="The limit for each test; by default 5.")
@click.option("--count", type=int, metavar="N", help="The limit for each test, in inferences.")
@seed_option
@timeout_option
@json_option
def bench(model: Path, as_json: bool, **options: Any) -> None:
    """Latency, throughput, CPU use and memory, with no profiler.

    \b
    Example: opblame bench model.onnx --on openvino,streams=2 --requests 2
    """
    from opblame.views.bench import draw_bench

    with progress() as report:
        result = opblame.bench(model, progress=report, **options)
    answer(result, as_json, draw_bench)
