"""A runtime with a Python interface, held in a worker: of our own environment, or of `python=`."""

import os
import re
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
from opblame.runtime.inputs import Array
from opblame.runtime.processes import Processes
from opblame.runtime.sampler import Sampler
from opblame.runtime.value_files import read_values, write_values
from opblame.runtime.worker import Failure, Worker

_NOISE = re.compile(
    r"Exception from \S+|Check '.*?' failed at \S+|\[ONNXRuntimeError\] : \d+ : (?:FAIL : )?|Fatal error:"
    r"|Load model from .*? failed:"
    r"|\S*/\S+\.(?:cc|cpp|hpp|h):\d+:? (?:[\w:<>*&]+ ){0,3}?[\w:<>~]+\(.*?\)(?: const)?(?: \[with .*?\])?"
)
_LONGEST_REASON = 500


class Hosted(NamedTuple):
    title: str
    package: str
    file: Path
    """The backend's `hosted.py`."""


class Timed(NamedTuple):
    start: int
    nanoseconds: int
    counters: Any


class LoadTest(NamedTuple):
    ms: NDArray[np.float64]
    seconds: float
    cpu: float
    """The seconds of processor time that the worker used meanwhile."""


def interpreter(setup: Setup) -> str:
    if (given := setup.get("python")) is None:
        return sys.executable
    path = os.path.expanduser(given)  # noqa: PTH111  (Path.expanduser raises on an unknown user)
    choices = (path, f"{path}/bin/python", f"{path}/Scripts/python.exe") if path else ()
    if found := next(filter(None, map(shutil.which, choices)), None):
        return found
    raise OpblameError(
        f"setup: python={given} is no program and no virtual environment",
        "name an environment's interpreter, as in python=old-venv/bin/python",
    )


class Host:
    """It starts at once, so that the runtime's import overlaps with whatever the caller does next."""

    def __init__(
        self,
        processes: Processes,
        setup: Setup,
        hosted: Hosted,
        environment: Mapping[str, str] | None = None,
        unset: Sequence[str] = (),
    ) -> None:
        self._processes, self._hosted, self._python = processes, hosted, interpreter(setup)
        self._worker = Worker(processes, [self._python, server.__file__], environment)
        self._worker.send("start", file=hosted.file, unset=list(unset))
        self._about: dict[str, Any] | None = None
        self._held = False

    @property
    def pid(self) -> int:
        """The worker says which it is: the process that we start may be only a launcher, as in a venv of
        Windows."""
        return int(self.about()["pid"])

    def about(self) -> dict[str, Any]:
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
        self.about()
        self._hold(False)
        self._worker.send(method, **arguments)

    def wait(self, doing: str, meanwhile: Callable[[], None] | None = None, pause: float = 0.01) -> Any:
        """The result of the last call that was sent. `doing` follows the words `X cannot`."""
        try:
            return self._worker.wait(self._hosted.title, meanwhile, pause)
        except Failure as failure:
            raise RunError(
                f"{self._hosted.title} cannot {doing}: {self._reason(failure)}",
                "check the setup and the inputs (--shape, --inputs); for an op that it lacks, name its "
                "library=, or try another release with python=, or another backend",
            ) from failure

    def call(self, doing: str, method: str, **arguments: Any) -> Any:
        self.send(method, **arguments)
        return self.wait(doing)

    def send_inputs(self, inputs: Mapping[str, Array]) -> None:
        """Once the model is loaded, or its loading is sent."""
        file = self._file()
        write_values(file, {f"input{index}": array for index, array in enumerate(inputs.values())})
        self.send("bind", file=file, names=list(inputs))

    def time(self, count: int, *, observe: bool = False, sampler: Sampler | None = None) -> list[Timed]:
        if sampler:
            self._hold(False)
            sampler.attach(self.pid)
        try:
            self.send("time", count=count, observe=observe)
            rows = self.wait("run the model", *((sampler.collect, sampler.pause) if sampler else ()))
        finally:
            if sampler:
                sampler.detach()
        return list(map(Timed._make, rows))

    def pause(self) -> None:
        """Stops the worker until its next call."""
        self._hold(True)

    def _hold(self, held: bool) -> None:
        if held != self._held:
            import psutil

            with suppress(psutil.Error):  # The next call says why it is gone.
                (psutil.Process.suspend if held else psutil.Process.resume)(psutil.Process(self.pid))
            self._held = held

    def outputs(self) -> list[Array]:
        file = self._file()
        self.call("give the outputs", "save_outputs", file=file)
        arrays = list(read_values(file).values())
        file.unlink()
        return arrays

    def load_test(self, requests: int, seconds: float | None, count: int | None) -> LoadTest:
        file = self._file()
        times = self.call(
            "run the model", "load_test", requests=requests, seconds=seconds, count=count, file=file
        )
        return LoadTest(np.fromfile(file), *times)

    def close(self) -> None:
        self._hold(False)
        self._worker.close()

    def _file(self) -> Path:
        return self._processes.folder / f"arrays-{secrets.token_hex(4)}.npz"

    def _reason(self, failure: Failure) -> str:
        """Without the places in the runtime's source. Of a long one the end says most."""
        text = " ".join(_NOISE.sub(" ", self._processes.without_folder(failure.reason)).split())
        half = _LONGEST_REASON // 2
        return text if len(text) <= _LONGEST_REASON else f"{text[:half]} ... {text[-half:]}"
