"""Defines `opblame import`."""

from pathlib import Path

import click

import opblame
from opblame.cli.printing import print_answer
from opblame.cli.progress import showing_progress
from opblame.cli.shared_options import PATH, force_option, json_option


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", type=PATH, metavar="RUN", help="The capture; by default FILE.opb here.")
@click.option(
    "--limits",
    metavar="RATES",
    help="The machine's limits: here, here,threads=N, or GFLOP/s and GB/s as f32=85,memory=20.",
)
@force_option
@json_option
def import_files(
    files: tuple[Path, ...], output: Path | None, limits: str | None, force: bool, as_json: bool
) -> None:
    """Make one capture of other tools' files, each known by its content.

    They are profiles of a runtime, on a CPU or a GPU, and of one rank or several; or oneDNN logs; or MLIR,
    pass logs, a binary or objdump's listing, perf's samples, onnx-mlir's reports and the ONNX model. FILE
    may be compressed, a folder, or - for standard input.

    Example: opblame import model.onnx model.input.mlir model.so perf.data -o run.opb
    """
    from opblame.api.first_screen import first_screen
    from opblame.views.top import draw_recorded

    with showing_progress() as progress:
        run = opblame.import_files(files, output, limits=limits, force=force, progress=progress)
    with run:
        result = run.top() if as_json else first_screen(run)
        print_answer(result, as_json, lambda screen, top: draw_recorded(screen, top, run.path))
