"""Defines `opblame.check`."""

import math
from collections.abc import Sequence
from pathlib import Path

from opblame.analysis.results.runs import Checked
from opblame.experiment.checking import CheckFolders, run_check
from opblame.experiment.request import Request, Shapes
from opblame.io.files import StrPath
from opblame.io.output_folder import DUMP, REPRODUCER, check_folder
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError
from opblame.runtime.decoder_inputs import Step
from opblame.tools.base.tool import Progress


def check(
    model: StrPath,
    on: str | None = None,
    *,
    against: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    shapes: Shapes | None = None,
    prompt: int | None = None,
    context: int | None = None,
    inputs: StrPath | None = None,
    seed: int = 0,
    dump: StrPath | None = None,
    nodes: str | Sequence[str] = (),
    repro: StrPath | None = None,
    timeout: float | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Checked:
    """Runs `model` on the setup `on` and on the reference, and compares what they compute.

    The arguments are the options of `opblame check`. A mismatch makes `ok` false, and raises nothing.
    A check that would compare nothing raises an `OpblameError`.
    """
    _check_tolerance("--rtol", rtol)
    _check_tolerance("--atol", atol)
    dumped_nodes = [nodes] if isinstance(nodes, str) else list(nodes)
    dump_folder = Path(dump) if dump else None
    repro_folder = Path(repro) if repro else None
    if dumped_nodes and not dump_folder:
        raise OpblameError("--node chooses what --dump saves", "add --dump DIR")
    if dump_folder and repro_folder and dump_folder.resolve() == repro_folder.resolve():
        raise OpblameError("--dump and --repro name the same folder", "give each its own folder")

    request = Request(model, on, shapes, inputs, seed, timeout, progress, Step.of(prompt, context))
    if not against and not request.has_reference():
        raise OpblameError(
            f"{request.model} has no default reference to check against",
            "name one, such as --against iree,flag=--iree-llvmcpu-target-cpu=generic",
        )
    reference = Request(
        model, against or request.reference_setup(), seed=seed, timeout=timeout, progress=progress
    )

    guard = Guard.combine([request.guard(force), reference.guard(force)], force)
    if dump_folder:
        check_folder(dump_folder, DUMP, guard)
    if repro_folder:
        check_folder(repro_folder, REPRODUCER, guard)
    folders = CheckFolders(dump_folder, dumped_nodes, repro_folder, guard)
    return run_check(request, reference, folders, rtol=rtol, atol=atol, is_reference_chosen=bool(against))


def _check_tolerance(option: str, value: float | None) -> None:
    if value is not None and not 0 <= value < math.inf:
        raise OpblameError(f"{option} is {value}", "give a number of 0 or more")
