"""Defines `opblame.check`."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path

from opblame.analysis.results.runs import Checked
from opblame.experiment.checking import CheckFolders, run_check
from opblame.experiment.model_checking import check_models
from opblame.experiment.request import Request, Shapes
from opblame.formats.model_formats import peek_format
from opblame.io.files import StrPath
from opblame.io.output_folder import DUMP, REPRODUCER, check_folder
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError
from opblame.runtime.decoder_inputs import Step
from opblame.tools.base.tool import Progress
from opblame.tools.registry import BACKENDS


def check(
    model: StrPath,
    on: StrPath | None = None,
    *,
    model_b: StrPath | None = None,
    against: str | None = None,
    min_cosine: float | None = None,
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

    With `model_b`, that runs on `on`, and `model` on the reference. A second argument that is a model's
    path stands for `model_b`.

    The arguments are the options of `opblame check`. A mismatch makes `ok` false, and raises nothing.
    A check that would compare nothing raises an `OpblameError`.
    """
    if model_b is None and on is not None and _names_a_model(on):
        model_b, on = on, None
    setup = None if on is None else str(on)
    check_tolerances(rtol, atol)
    dumped_nodes = [nodes] if isinstance(nodes, str) else list(nodes)
    dump_folder = Path(dump) if dump else None
    repro_folder = Path(repro) if repro else None
    if dumped_nodes and not dump_folder:
        raise OpblameError("--node chooses what --dump saves", "add --dump DIR")
    if dump_folder and repro_folder and dump_folder.resolve() == repro_folder.resolve():
        raise OpblameError("--dump and --repro name the same folder", "give each its own folder")

    step = Step.of(prompt, context)
    request = Request(
        model_b or model, setup, shapes, inputs, seed, timeout, progress, step, takes_folder=True
    )
    if model_b is not None:
        if dump or repro:
            raise OpblameError(
                "--dump and --repro are for one model on two setups",
                "leave them out; `opblame repro MODEL NODE` cuts a node out of either model",
            )
        if min_cosine is not None and not -1 <= min_cosine <= 1:
            raise OpblameError(f"--min-cosine is {min_cosine}", "give a number from -1 to 1, such as 0.99")
        reference = _request_of_model_a(Path(model), request, against)
        return check_models(reference, request, rtol=rtol, atol=atol, min_cosine=min_cosine)
    if min_cosine is not None:
        raise OpblameError("--min-cosine is for two models", "leave it out, or give --rtol and --atol")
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


def _names_a_model(word: StrPath) -> bool:
    """Tells a path from a setup, which begins with the name of a backend."""
    if not isinstance(word, str):
        return True
    head = re.split("==|,", word)[0].strip()
    return head not in BACKENDS and (bool(Path(head).suffix) or os.path.exists(word))  # noqa: PTH110


def _request_of_model_a(model: Path, tested: Request, against: str | None) -> Request:
    """A's default reference follows from B's setup as it does for one model, if they have one format."""
    has_same_format = peek_format(model) == peek_format(tested.model)
    request = tested.on_setup(str(tested.setup) if has_same_format else None, model)
    return request.on_setup(against or request.reference_setup())


def check_tolerances(rtol: float | None, atol: float | None) -> None:
    """Raises unless each is None, or a number of 0 or more."""
    for option, value in (("--rtol", rtol), ("--atol", atol)):
        if value is not None and not 0 <= value < math.inf:
            raise OpblameError(f"{option} is {value}", "give a number of 0 or more")
