"""The worker's end. It runs as a script, in a Python that need have only numpy and the runtime.

So neither this file nor a backend's `hosted.py` imports anything of opblame but `runtime/arrays.py`, which
is loaded by its path, and all three must run on Python 3.8.
A `hosted.py` has a class `Runtime`, whose methods can be called like those of `Server`:

    about()             versions, and whatever else the backend asks about
    load(**options)     compiles the model
    caller(inputs)      a function that makes one inference; each may be used by another thread. If the
                        model keeps state, its attribute `restore` puts that back as it was at the start
    outputs(result)     the arrays, given what that function returned
    counters()          optional: what to note after each observed inference
    queue(inputs, n)    optional: a `Driver` with the runtime's own way to keep n requests in flight
"""

from __future__ import annotations

import importlib.util
import itertools
import json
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

_ARRAYS = "opblame.runtime.arrays"


def switch_off_telemetry() -> None:
    """Before any runtime is imported. OpenVINO falls back on a stub where its telemetry cannot be."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def serve(handler: object) -> None:
    """Answers calls, one line of JSON each way, until the caller is gone."""
    # Native libraries print to standard output, so replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        method, arguments = json.loads(line)
        try:
            reply = {"result": getattr(handler, method)(**arguments)}
        except Exception as error:  # A runtime raises whatever a model happens to run into.
            if hasattr(error, "hint"):
                reply = {"error": [error.args[0], error.hint]}
            else:
                reply = {"failure": [type(error).__name__, str(error)]}
        print(json.dumps(reply), file=replies, flush=True)


def limit(seconds: float | None, count: int | None) -> Callable[[], bool]:
    """Says whether to start another inference: the first always, then until either limit is reached."""
    started, deadline = (
        itertools.count(),
        time.perf_counter() + (float("inf") if seconds is None else seconds),
    )

    def more() -> bool:
        number = next(started)
        return (count is None or number < count) and (number == 0 or time.perf_counter() < deadline)

    return more


def _load_arrays_module() -> None:
    spec = importlib.util.spec_from_file_location(_ARRAYS, Path(__file__).parents[1] / "arrays.py")
    assert spec
    assert spec.loader
    sys.modules[_ARRAYS] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


class Server:
    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__["_runtime"], name)

    def start(self, file: str, unset: list[str]) -> dict[str, Any]:
        for name in unset:
            os.environ.pop(name, None)
        switch_off_telemetry()
        _load_arrays_module()
        self._runtime = runpy.run_path(file)["Runtime"]()
        return {"python": sys.version.split()[0], "pid": os.getpid(), **self._runtime.about()}

    def bind(self, file: str, names: list[str]) -> None:
        from opblame.runtime.arrays import load_values

        values = load_values(file)
        self._inputs = {name: values[f"input{index}"] for index, name in enumerate(names)}
        Path(file).unlink()
        self._callers = [self._runtime.caller(self._inputs)]
        self._queues: dict[int, Driver] = {}

    def time(self, count: int, observe: bool) -> list[tuple[int, int, Any]]:
        """Each inference's start on the samples' clock, its nanoseconds, and its counters."""
        call, rows = self._callers[0], []
        counters = getattr(self._runtime, "counters", None) if observe else None
        restore = getattr(call, "restore", None)
        for _ in range(count):
            if restore:
                restore()
            start, begun = time.monotonic_ns(), time.perf_counter_ns()
            self._result = call()
            rows.append((start, time.perf_counter_ns() - begun, counters() if counters else None))
        return rows

    def save_outputs(self, file: str) -> None:
        from opblame.runtime.arrays import save_values

        outputs = self._runtime.outputs(self._result)
        save_values(file, {f"output{index}": value for index, value in enumerate(outputs)})

    def load_test(self, requests: int, seconds: float | None, count: int | None, file: str) -> list[float]:
        """Its wall and processor seconds. The latencies go to `file`: as JSON they would raise the peak."""
        if requests not in self._queues:
            own = requests > 1 and hasattr(self._runtime, "queue")
            self._queues[requests] = (
                self._runtime.queue(self._inputs, requests) if own else self._threads(requests)
            )
        latencies = array("d")
        start, used = time.perf_counter(), time.process_time()
        self._queues[requests](limit(seconds, count), latencies.append)
        times = [time.perf_counter() - start, time.process_time() - used]
        with Path(file).open("wb") as output:
            latencies.tofile(output)
        return times

    def _threads(self, requests: int) -> Driver:
        """The runtimes let go of the interpreter while they compute."""
        from concurrent.futures import ThreadPoolExecutor

        while len(self._callers) < requests:
            self._callers.append(self._runtime.caller(self._inputs))

        def run(more: Callable[[], bool], note: Callable[[float], None]) -> None:
            def drive(call: Callable[[], Any]) -> None:
                restore = getattr(call, "restore", None)
                while more():
                    if restore:
                        restore()
                    start = time.perf_counter()
                    call()
                    note((time.perf_counter() - start) * 1e3)

            if requests == 1:
                drive(self._callers[0])
            else:
                with ThreadPoolExecutor(requests) as pool:
                    list(pool.map(drive, self._callers[:requests]))

        return run


if __name__ == "__main__":
    serve(Server())
