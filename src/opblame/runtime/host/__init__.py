"""Holds a runtime with a Python interface in a worker, in our own environment or in that of `python=`."""

import os
import secrets
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opblame.model.errors import OpblameError, RunError
from opblame.model.setup import Setup
from opblame.runtime.host import server
from opblame.runtime.host.failure_text import shortened_failure
from opblame.runtime.inputs import Array
from opblame.runtime.processes import Processes
from opblame.runtime.sampler import Sampler
from opblame.runtime.value_files import read_values, write_values
from opblame.runtime.worker import Failure, Worker


class Hosted(NamedTuple):
    """Describes a runtime that a worker can hold."""

    title: str
    """Messages call the runtime by this name."""
    package: str
    """pip installs the runtime under this name."""
    file: Path
    """This is the backend's `hosted.py`."""
    boilerplate: tuple[str, ...] = ()
    """These patterns match what the runtime puts around the reason in its exceptions."""


class Timed(NamedTuple):
    """One inference, as the worker timed it."""

    start: int
    """It is in nanoseconds on the monotonic clock, which the samples use too."""
    nanoseconds: int
    counters: Any
    """The runtime's `counters` returned this after an observed inference. It is None after any other."""


class LoadTest(NamedTuple):
    """What the worker measured in one load test."""

    latencies_ms: NDArray[np.float64]
    seconds: float
    cpu_seconds: float
    """The worker used this much processor time meanwhile."""


def interpreter(setup: Setup) -> str:
    """Returns the Python that `python=` names, as a program or as a virtual environment, or else our own."""
    named = setup.get("python")
    if named is None:
        return sys.executable
    path = os.path.expanduser(named)  # noqa: PTH111  (Path.expanduser raises on an unknown user)
    if path:
        for candidate in (path, f"{path}/bin/python", f"{path}/Scripts/python.exe"):
            if program := shutil.which(candidate):
                return program
    raise OpblameError(
        f"setup: python={named} is no program and no virtual environment",
        "name an environment's interpreter, as in python=old-venv/bin/python",
    )


class Host:
    """A worker that holds one runtime. The other end is `server.Server`.

    It starts at once, so that the runtime's import overlaps with whatever the caller does next.
    """

    def __init__(
        self,
        processes: Processes,
        setup: Setup,
        hosted: Hosted,
        environment: Mapping[str, str] | None = None,
        unset: Sequence[str] = (),
    ) -> None:
        self._processes = processes
        self._hosted = hosted
        self._python = interpreter(setup)
        self._about: dict[str, Any] | None = None
        self._is_paused = False
        self._worker = Worker(processes, [self._python, server.__file__], environment)
        self._worker.send("start", file=hosted.file, unset=list(unset))

    @property
    def pid(self) -> int:
        """Returns the process id that the worker reports.

        The process that we start may be only a launcher, as in a virtual environment on Windows.
        """
        return int(self.about()["pid"])

    def about(self) -> dict[str, Any]:
        """Waits until the runtime is imported, and returns its versions and what else it says of itself."""
        if self._about is None:
            try:
                self._about = self._worker.wait(f"the worker for {self._hosted.title}")
            except Failure as failure:
                raise OpblameError(
                    f"{self._python} cannot import {self._hosted.title}: {self._reason(failure)}",
                    f"install it there: {self._python} -m pip install {self._hosted.package} numpy",
                ) from failure
        return self._about

    def send(self, method: str, **arguments: Any) -> None:
        """Starts a call, and does not wait for it."""
        self.about()  # A failed import has an error of its own.
        self._set_paused(False)
        self._worker.send(method, **arguments)

    def wait(self, doing: str, meanwhile: Callable[[], None] | None = None, pause: float = 0.01) -> Any:
        """Returns the result of the last call that was sent.

        `doing` completes "the runtime cannot ..." in an error. `meanwhile` is called every `pause` seconds.
        """
        try:
            return self._worker.wait(self._hosted.title, meanwhile, pause)
        except Failure as failure:
            raise RunError(
                f"{self._hosted.title} cannot {doing}: {self._reason(failure)}",
                "check the setup and the inputs (--shape, --inputs); for an op that it lacks, name its "
                "library=, or try another release with python=, or another backend",
            ) from failure

    def call(self, doing: str, method: str, **arguments: Any) -> Any:
        """Makes a call and returns its result. `doing` is as for `wait`."""
        self.send(method, **arguments)
        return self.wait(doing)

    def send_inputs(self, inputs: Mapping[str, Array]) -> None:
        """Gives the worker the model's inputs. The call that loads the model must have been sent."""
        file = self._new_file()
        write_values(file, {f"input{index}": array for index, array in enumerate(inputs.values())})
        self.send("bind", file=file, names=list(inputs))

    def time(self, count: int, *, observe: bool = False, sampler: Sampler | None = None) -> list[Timed]:
        """Makes and times `count` inferences. With `observe`, the runtime's counters are read after each."""
        if sampler:
            self._set_paused(False)
            sampler.attach(self.pid)
        try:
            self.send("time", count=count, observe=observe)
            if sampler:
                rows = self.wait("run the model", meanwhile=sampler.collect, pause=sampler.pause)
            else:
                rows = self.wait("run the model")
        finally:
            if sampler:
                sampler.detach()
        return [Timed(*row) for row in rows]

    def pause(self) -> None:
        """Stops the worker until its next call."""
        self._set_paused(True)

    def outputs(self) -> list[Array]:
        """Returns the outputs of the last inference."""
        file = self._new_file()
        self.call("give the outputs", "save_outputs", file=file)
        arrays = list(read_values(file).values())
        file.unlink()
        return arrays

    def load_test(self, requests: int, seconds: float | None, count: int | None) -> LoadTest:
        """Keeps `requests` in flight, until `seconds` have passed or `count` inferences have started."""
        file = self._new_file()
        wall_seconds, cpu_seconds = self.call(
            "run the model", "load_test", requests=requests, seconds=seconds, count=count, file=file
        )
        return LoadTest(np.fromfile(file), wall_seconds, cpu_seconds)

    def close(self) -> None:
        """Ends the worker's process."""
        self._set_paused(False)
        self._worker.close()

    def _set_paused(self, is_paused: bool) -> None:
        if is_paused == self._is_paused:
            return
        import psutil

        with suppress(psutil.Error):  # The next call says why the process is gone.
            process = psutil.Process(self.pid)
            if is_paused:
                process.suspend()
            else:
                process.resume()
        self._is_paused = is_paused

    def _new_file(self) -> Path:
        return self._processes.folder / f"arrays-{secrets.token_hex(4)}.npz"

    def _reason(self, failure: Failure) -> str:
        return shortened_failure(self._processes.without_folder(failure.reason), self._hosted.boilerplate)
