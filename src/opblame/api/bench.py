"""Defines `opblame.bench`."""

from collections.abc import Sequence

from opblame.analysis.results.runs import Bench
from opblame.experiment.load_testing import Limits, run_decoder_tests, run_load_tests
from opblame.experiment.request import Request, Shapes, check_positive
from opblame.io.files import StrPath
from opblame.model.errors import OpblameError
from opblame.runtime.decoder_inputs import Step
from opblame.tools.base.tool import Progress

_DEFAULT_SECONDS = 5.0
_MAX_REQUESTS = 1024


def bench(
    model: StrPath,
    on: str | None = None,
    *,
    shapes: Shapes | None = None,
    prompt: int | None = None,
    context: int | Sequence[int] | None = None,
    inputs: StrPath | None = None,
    seed: int = 0,
    requests: int | Sequence[int] = (),
    seconds: float | None = None,
    count: int | None = None,
    timeout: float | None = None,
    progress: Progress | None = None,
) -> Bench:
    """Runs `model` unprofiled, one request at a time and then with each number of `requests` in flight.

    Each test ends after `seconds` or `count` inferences, whichever comes first; with neither, after 5 s.
    A decoder gets a test for each `context`, and one for `prompt`: by default, for a prompt of each length.
    """

    def request_for(step: Step | None) -> Request:
        return Request(model, on, shapes, inputs, seed, timeout, progress, step)

    check_positive({"--seconds": seconds, "--count": count})
    in_flight = [requests] if isinstance(requests, int) else list(requests)
    for number in in_flight:
        if not 1 <= number <= _MAX_REQUESTS:
            raise OpblameError(f"--requests is {number}", f"give a number from 1 to {_MAX_REQUESTS}")
    if seconds is None and count is None:
        seconds = _DEFAULT_SECONDS
    limits = Limits(in_flight, seconds, count)
    contexts = [context] if isinstance(context, int) else list(context or ())
    if prompt is None and not contexts:
        return run_load_tests(request_for(None), limits)
    return run_decoder_tests(request_for, prompt, contexts, limits)
