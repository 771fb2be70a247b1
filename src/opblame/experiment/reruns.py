"""Runs a model on one set of inputs after another, as for a folder of them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from opblame.experiment.request import Request
from opblame.model.errors import OpblameError
from opblame.runtime.inputs import Array, InputRequest
from opblame.tools.base.session import Session


class Rerun(NamedTuple):
    """What went into one inference, and what came out."""

    inputs: dict[str, Array]
    outputs: list[Array]


class Reruns:
    """Loads the model again only if its backend cannot take other inputs."""

    def __init__(self, request: Request) -> None:
        self._request = copy(request)
        self._stack = ExitStack()
        self._session: Session | None = None

    def run(self, inputs: InputRequest) -> Rerun:
        """Makes one inference."""
        if self._session is None or not self._session.take_inputs(inputs):
            self._stack.close()
            self._request.inputs = inputs
            self._session = self._stack.enter_context(self._request.compiled_for_results())
        runner = self._session.start()
        runner.run(1)
        return Rerun(self._session.inputs, runner.outputs())

    def close(self) -> None:
        """Ends the worker."""
        self._stack.close()


def paired_reruns(
    first: Request, second: Request, files: Sequence[Path]
) -> Iterator[tuple[Path, Rerun, Rerun]]:
    """Yields an inference of each request for each file. The second gets the inputs of the first."""
    with closing(Reruns(first)) as first_runs, closing(Reruns(second)) as second_runs:
        for file in files:
            first.progress(f"running on {file.name}")
            try:
                of_first = first_runs.run(replace(first.inputs, file=file, shared=None))
                of_second = second_runs.run(replace(second.inputs, file=file, shared=of_first.inputs))
            except OpblameError as error:
                error.message = f"on the inputs in {file}: {error.message}"
                raise
            yield file, of_first, of_second
