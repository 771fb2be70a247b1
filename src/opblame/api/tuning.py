"""Defines `opblame.tune`."""

from pathlib import Path

from opblame.analysis.results.tuning import Tuned
from opblame.experiment.request import Request, Shapes, check_positive
from opblame.experiment.tuning.candidates import Scope
from opblame.experiment.tuning.tuner import Job, run_tuning
from opblame.io.files import StrPath
from opblame.model.errors import OpblameError
from opblame.runtime.decoder_inputs import Step
from opblame.tools.base.tool import Progress


def tune(
    model: StrPath,
    on: str | None = None,
    output: StrPath | None = None,
    *,
    budget: float = 300,
    min_cosine: float | None = None,
    search_threads: bool = False,
    search_backends: bool = False,
    shapes: Shapes | None = None,
    prompt: int | None = None,
    context: int | None = None,
    inputs: StrPath | None = None,
    seed: int = 0,
    timeout: float | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Tuned:
    """Searches for a faster way to run `model` than the setup `on`, and confirms it.

    The keywords are the options of `opblame tune`. A changed model is written into the folder `output`, by
    default `<model's name>-tuned` in this folder. After Ctrl-C it returns the best so far, as unconfirmed.
    """
    check_positive({"--budget": budget, "--timeout": timeout})
    if min_cosine is not None and not 0 < min_cosine <= 1:
        raise OpblameError(f"--min-cosine is {min_cosine}", "give a number above 0 and up to 1, such as 0.99")
    step = Step.of(prompt, context)
    request = Request(model, on, shapes, inputs, seed, None, progress, step, takes_folder=True)
    if not request.is_timed:
        raise OpblameError(
            f"{request.setup.backend} only gives results to check against", "name another with --on"
        )
    job = Job(
        seconds=budget,
        min_cosine=min_cosine,
        scope=Scope(is_lossy=min_cosine is not None, threads=search_threads, backends=search_backends),
        timeout=timeout,
        folder=Path(output or f"{request.model.absolute().stem.removesuffix('.onnx')}-tuned"),
        is_folder_named=output is not None,
        guard=request.guard(force),
    )
    return run_tuning(request, job)
