"""This is the worker's end. It runs as a script, in a Python that need have only numpy and the runtime.

So neither this file nor a backend's `hosted.py` imports anything of opblame but `runtime/arrays.py`, which
is loaded by its path, and all three must run on Python 3.8.
A `hosted.py` has a class `Runtime`, whose methods can be called like those of `Server`:

    about()             returns versions, and whatever else the backend asks about
    load(**options)     compiles the model
    caller(inputs)      returns a function that makes one inference; each may be used by another thread. If
                        the model keeps state, its attribute `restore` puts that back as it was at the start
    outputs(result)     returns the arrays, given what that function returned
    unload()            optional: frees what `load` made
    counters()          optional: returns what to note after each observed inference
    queue(inputs, n)    optional: may return a `Driver`: the runtime's own way to keep n requests in flight
"""

from __future__ import annotations

import importlib.util
import itertools
import json
import math
import os
import runpy
import sys
import time
from array import array
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

    Driver = Callable[[Callable[[], bool], Callable[[float], None]], None]
    """Starts inferences while its first argument says so, and gives its second each latency in ms."""

_ARRAYS_MODULE = "opblame.runtime.arrays"
_STDOUT = 1
_STDERR = 2


def switch_off_telemetry() -> None:
    """Stops runtimes from reporting their use. It must be called before any of them is imported."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # OpenVINO falls back on a stub if it cannot import its telemetry.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def serve(handler: object) -> None:
    """Answers calls of the handler's methods, with one line of JSON each way, until the caller is gone."""
    # Native libraries print to standard output, so replies get a descriptor of their own.
    replies = os.fdopen(os.dup(_STDOUT), "w")
    os.dup2(_STDERR, _STDOUT)
    for line in sys.stdin:
        method, arguments = json.loads(line)
        try:
            reply = {"result": getattr(handler, method)(**arguments)}
        except Exception as error:  # A runtime raises whatever a model happens to run into.
            if hasattr(error, "hint"):  # It is one of ours, whose class cannot be imported here.
                reply = {"error": [error.args[0], error.hint]}
            else:
                reply = {"failure": [type(error).__name__, str(error)]}
        print(json.dumps(reply), file=replies, flush=True)


def limit(seconds: float | None, count: int | None) -> Callable[[], bool]:
    """Returns a function that says whether to start another inference. Several threads may call it.

    It allows inferences until either limit is reached. The first is allowed however short the time is.
    """
    numbers = itertools.count()
    deadline = math.inf if seconds is None else time.perf_counter() + seconds

    def may_start() -> bool:
        number = next(numbers)
        if count is not None and number >= count:
            return False
        return number == 0 or time.perf_counter() < deadline

    return may_start


def _load_arrays_module() -> None:
    """Makes `opblame.runtime.arrays` importable in an environment that has no opblame."""
    spec = importlib.util.spec_from_file_location(_ARRAYS_MODULE, Path(__file__).parents[1] / "arrays.py")
    assert spec
    assert spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[_ARRAYS_MODULE] = module
    spec.loader.exec_module(module)


class Server:
    """Answers the calls of a `Host`. A call of a method that it lacks goes to the backend's `Runtime`."""

    def __init__(self) -> None:
        self._runtime: Any = None
        self._inputs: dict[str, Any] = {}
        self._callers: list[Callable[[], Any]] = []
        """Each makes one inference. There is one for each thread of a load test."""
        self._drivers: dict[int, Driver] = {}
        """The key is the number of requests in flight."""
        self._last_result: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runtime, name)

    def start(self, file: str, unset: list[str]) -> dict[str, Any]:
        """Removes the environment variables in `unset`, and imports the runtime through its `hosted.py`."""
        for name in unset:
            os.environ.pop(name, None)
        switch_off_telemetry()
        _load_arrays_module()
        self._runtime = runpy.run_path(file)["Runtime"]()
        return {"python": sys.version.split()[0], "pid": os.getpid(), **self._runtime.about()}

    def bind(self, file: str, names: list[str]) -> None:
        """Reads the inputs of all later inferences from a file, and removes that."""
        from opblame.runtime.arrays import load_values

        values = load_values(file)
        self._inputs = {name: values[f"input{index}"] for index, name in enumerate(names)}
        Path(file).unlink()
        self._callers = [self._runtime.caller(self._inputs)]
        self._drivers = {}

    def unload(self) -> None:
        """Frees the model, to which the functions that call it would hold on."""
        self._callers = []
        self._drivers = {}
        self._last_result = None
        self._runtime.unload()

    def time(self, count: int, observe: bool) -> list[tuple[int, int, Any]]:
        """Makes `count` inferences, and returns the fields of a `Timed` for each."""
        infer = self._callers[0]
        read_counters = getattr(self._runtime, "counters", None) if observe else None
        restore_state = getattr(infer, "restore", None)
        rows = []
        for _ in range(count):
            if restore_state:
                restore_state()
            start_on_sample_clock = time.monotonic_ns()
            start = time.perf_counter_ns()
            self._last_result = infer()
            nanoseconds = time.perf_counter_ns() - start
            counters = read_counters() if read_counters else None
            rows.append((start_on_sample_clock, nanoseconds, counters))
        return rows

    def save_outputs(self, file: str) -> None:
        """Writes the outputs of the last inference that `time` made."""
        from opblame.runtime.arrays import save_values

        outputs = self._runtime.outputs(self._last_result)
        save_values(file, {f"output{index}": value for index, value in enumerate(outputs)})

    def load_test(self, requests: int, seconds: float | None, count: int | None, file: str) -> list[float]:
        """Keeps `requests` in flight up to a limit, and returns the seconds of wall and of processor time.

        The latencies go to `file`, since as JSON they would raise the peak of memory that is reported.
        """
        if requests not in self._drivers:
            self._drivers[requests] = self._new_driver(requests)
        latencies = array("d")
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        self._drivers[requests](limit(seconds, count), latencies.append)
        wall_seconds = time.perf_counter() - wall_start
        cpu_seconds = time.process_time() - cpu_start
        with Path(file).open("wb") as output:
            latencies.tofile(output)
        return [wall_seconds, cpu_seconds]

    def _new_driver(self, requests: int) -> Driver:
        if requests > 1 and hasattr(self._runtime, "queue"):
            driver: Driver | None = self._runtime.queue(self._inputs, requests)
            if driver:
                return driver
        while len(self._callers) < requests:
            self._callers.append(self._runtime.caller(self._inputs))
        return _thread_driver(self._callers[:requests])


def _thread_driver(callers: list[Callable[[], Any]]) -> Driver:
    """Returns a driver with a thread for each caller. The runtimes release the GIL while they compute."""
    from concurrent.futures import ThreadPoolExecutor

    def drive(may_start: Callable[[], bool], note_latency: Callable[[float], None]) -> None:
        def repeat(infer: Callable[[], Any]) -> None:
            restore_state = getattr(infer, "restore", None)
            while may_start():
                if restore_state:
                    restore_state()
                start = time.perf_counter()
                infer()
                note_latency((time.perf_counter() - start) * 1e3)

        if len(callers) == 1:
            repeat(callers[0])
        else:
            with ThreadPoolExecutor(len(callers)) as pool:
                list(pool.map(repeat, callers))  # Taking the results raises any thread's exception.

    return drive


if __name__ == "__main__":
    serve(Server())
