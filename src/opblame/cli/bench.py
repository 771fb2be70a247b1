"""Defines `opblame bench`."""

from pathlib import Path
from typing import Any

import click

import opblame
from opblame.cli.printing import print_answer
from opblame.cli.progress import showing_progress
from opblame.cli.shared_options import PATH, bench_options, json_option, seed_option, timeout_option


@click.command()
@click.argument("model", type=PATH)
@bench_options
@click.option(
    "--requests",
    type=int,
    multiple=True,
    metavar="N",
    help="Also test with N requests in flight; repeatable.",
)
@click.option("--seconds", type=float, metavar="S", help="End each test after S seconds; by default 5.")
@click.option("--count", type=int, metavar="N", help="End each test after N inferences.")
@seed_option
@timeout_option
@json_option
def bench(model: Path, as_json: bool, **options: Any) -> None:
    """Measure latency, throughput, CPU use and memory, with no profiler.

    \b
    Example: opblame bench model.onnx --on openvino,streams=2 --requests 2
    Example: opblame bench decoder.onnx --context 32 --context 1024
    """
    from opblame.views.bench import draw_bench

    with showing_progress() as progress:
        result = opblame.bench(model, progress=progress, **options)
    print_answer(result, as_json, draw_bench)
