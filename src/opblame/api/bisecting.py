"""Defines `opblame.bisect`."""

from opblame.analysis.results.bisection import Bisection
from opblame.api.check import check_tolerances
from opblame.experiment.bisecting.of_result import bisect_result
from opblame.experiment.bisecting.of_time import bisect_time
from opblame.experiment.bisecting.releases import check_ends, releases_between
from opblame.experiment.bisecting.subject import Subject
from opblame.experiment.request import Request, Shapes
from opblame.io.files import StrPath
from opblame.model.errors import OpblameError
from opblame.model.setup import Setup
from opblame.runtime.decoder_inputs import Step
from opblame.tools.base.tool import Progress


def bisect(
    model: StrPath,
    good: str,
    bad: str,
    *,
    check: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    shapes: Shapes | None = None,
    prompt: int | None = None,
    context: int | None = None,
    inputs: StrPath | None = None,
    seed: int = 0,
    timeout: float | None = None,
    progress: Progress | None = None,
) -> Bisection:
    """Finds the first release from `good` towards `bad` that changes the model's time, or else its result.

    The keywords are the options of `opblame bisect`. If the two ends do not differ, it raises.
    """
    check_tolerances(rtol, atol)
    if not check and (rtol is not None or atol is not None):
        raise OpblameError("--rtol and --atol are for a wrong result", "add --check")
    step = Step.of(prompt, context)
    request = Request(model, good, shapes, inputs, seed, timeout, progress, step, takes_folder=True)
    bad_end = Setup.parse(bad)
    check_ends(request.setup, bad_end)

    words = request.inputs.words(inputs)
    for name, value in {"rtol": rtol, "atol": atol, "seed": seed or None}.items():
        if value is not None:
            words += [f"--{name}", str(value)]
    subject = Subject(request, bad_end, words)
    releases = releases_between(request.setup, bad_end, timeout, request.progress)
    return bisect_result(subject, releases, rtol, atol) if check else bisect_time(subject, releases)
