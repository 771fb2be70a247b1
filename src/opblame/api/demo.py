"""Defines `opblame.demo`, which gives a newcomer something to look at without a model of their own."""

import os
from collections.abc import Callable
from pathlib import Path

from opblame.api.record import record
from opblame.api.report import report
from opblame.api.run import Run
from opblame.formats.onnx.demo_models import residual_network
from opblame.io.files import StrPath, write_whole
from opblame.io.folders import scratch_folder
from opblame.io.outputs import Guard
from opblame.tools.registry import BACKENDS, first_installed, readers_of
from opblame.views.page.html_file import PAGE


def demo(
    output: StrPath = "demo.opb",
    on: str | None = None,
    *,
    force: bool = False,
    progress: Callable[[str], None] | None = None,
) -> Run:
    """Records a small residual network, and writes its report and its model beside `output`.

    By default it runs on one thread of the best backend that is installed.
    """
    page = page_beside(Path(output))
    Guard(force=force).check(page, PAGE)
    with scratch_folder() as folder:
        model = Path(folder, "demo.onnx")
        model.write_bytes(_model_bytes())
        run = record(model, on or f"{_best_backend()},threads=1", output, force=force, progress=progress)
    report(run, progress=progress).save(page, force=force)
    model = model_beside(Path(output))
    if not os.path.lexists(model):
        write_whole(model, _model_bytes())
    return run


def _model_bytes() -> bytes:
    return bytes(residual_network().SerializeToString())


def model_beside(capture: Path) -> Path:
    """Returns where the demo leaves its model, unless a file is there already."""
    return page_beside(capture).with_suffix(".onnx")


def page_beside(capture: Path) -> Path:
    """Returns the path of the report that the demo writes for this capture."""
    return capture.with_name(f"{capture.name.removesuffix('.opb')}.html")


def _best_backend() -> str:
    # Those that tell most about passes and instructions are the last in line for a user's own model.
    installable = [name for name in readers_of("onnx") if BACKENDS[name].packages]
    return first_installed(reversed(installable))
