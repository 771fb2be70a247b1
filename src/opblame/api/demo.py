"""Records a built-in model, so that there is something to look at without having one."""

from collections.abc import Callable
from pathlib import Path

from opblame.api.record import record
from opblame.api.report import report
from opblame.api.run import Run
from opblame.formats.onnx.demo_models import residual_network
from opblame.io.files import StrPath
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
    """Records a small residual network, by default on one thread of the best backend installed, and writes
    its report beside `output`."""
    Guard(force=force).check(page_of(Path(output)), PAGE)
    with scratch_folder() as folder:
        model = Path(folder, "demo.onnx")
        model.write_bytes(residual_network().SerializeToString())
        # Those that tell most about passes and instructions are the last in line for a user's own model.
        packaged = [name for name in readers_of("onnx") if BACKENDS[name].packages]
        run = record(
            model,
            on or f"{first_installed(reversed(packaged))},threads=1",
            output,
            force=force,
            progress=progress,
        )
    report(run, progress=progress).save(page_of(Path(output)), force=force)
    return run


def page_of(capture: Path) -> Path:
    return capture.with_name(f"{capture.name.removesuffix('.opb')}.html")
