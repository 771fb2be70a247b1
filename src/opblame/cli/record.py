"""Defines `opblame record`."""

import sys
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import click

import opblame
from opblame.cli.printing import print_answer, print_beside_output
from opblame.cli.progress import showing_progress
from opblame.cli.run_argument import given_places
from opblame.cli.shared_options import (
    PATH,
    force_option,
    json_option,
    model_options,
    seed_option,
    timeout_option,
)


@click.command()
@click.argument("words", metavar="MODEL | -- COMMAND...", nargs=-1, required=True)
@model_options
@click.option("-o", "--output", type=PATH, metavar="RUN", help="The capture; by default MODEL.opb here.")
@seed_option
@click.option(
    "--runs", type=int, metavar="N", help="Inferences to profile; by default 3 s of them, at least 5."
)
@click.option("--no-passes", is_flag=True, help="Keep no stage for each pass, which is quicker.")
@click.option("--sampler", default="auto", metavar="NAME", help="How to sample: auto, perf, ptrace or none.")
@click.option(
    "--keep-inputs", type=PATH, metavar="DIR", help="Save real inputs of each of a program's workloads."
)
@timeout_option
@force_option
@json_option
def record(words: tuple[str, ...], no_passes: bool, as_json: bool, **options: Any) -> None:
    """Compile, run and sample a model. Or run a program, and record the models that it calls.

    MODEL is a file of ONNX, OpenVINO IR, TensorFlow or MLIR. For PyTorch it is FILE.py:FUNCTION, a function
    that returns the model and a tuple or dict of its inputs. COMMAND runs Python with ONNX Runtime, OpenVINO
    or PyTorch; with --on onednn, it is any program.

    \b
    Example: opblame record net.py:build --on inductor
    Example: opblame record model.onnx --on ort,threads=1 --shape input_ids=1x128
    Example: opblame record decoder.onnx --context 1024
    Example: opblame record -o run.opb -- python service.py
    Example: opblame record --on onednn -o run.opb -- python train.py
    """
    from opblame.api.first_screen import first_screen
    from opblame.views.top import draw_recorded

    # A program's own output must not get into the JSON.
    with showing_progress() as progress, redirect_stdout(sys.stderr if as_json else sys.stdout):
        run = opblame.record(words, passes=not no_passes, progress=progress, **options)
    with run:
        result = run.top() if as_json else first_screen(run)
    program = result["program"]
    if program:
        program["kept_inputs"] = run.kept_inputs
    places = {} if program else given_places(result["model"], words[0], options["inputs"])
    draw = partial(draw_recorded, capture=run.path, places=places)
    if program and not as_json:
        print_beside_output(result, draw)
    else:
        print_answer(result, as_json, draw)
    if program:
        sys.exit(program["exit_status"])
