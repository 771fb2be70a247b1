"""Runs a compiled model on OpenVINO's async queue, and watches the processors."""

import threading
import time
from typing import Any

import numpy as np
import psutil

from opblame.model.errors import OpblameError
from opblame.ovhelper._openvino import ov
from opblame.runtime.host.server import limit
from opblame.tools.openvino.hosted import async_queue
from opblame.tools.openvino.layers import short_dtype
from opblame.tools.openvino.xml import numpy_dtype

_READING_SECONDS = 0.1
_FLOAT_END = 255
_BYTE_ENDS = {"uint8": 256, "int8": 128}
_INDEX_END = 2
"""Wide integers are indices or masks as a rule, for which only 0 and 1 are sure to be valid."""


class CPUUsage:
    """Measures the machine's CPU use in percent, every 0.1 s from `start` to `end`."""

    def __init__(self) -> None:
        self._readings: list[Any] = []
        self._ended = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, percpu: bool = False) -> None:
        """Starts to measure in a thread, and drops any earlier readings."""
        self.end()
        self._readings = []
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, args=[percpu], daemon=True)
        self._thread.start()

    def end(self) -> list[Any]:
        """Stops, and returns a number for each interval, or with `percpu` a list with one for each core."""
        self._ended.set()
        if self._thread:
            self._thread.join()
        return self._readings

    def _watch(self, percpu: Any) -> None:
        psutil.cpu_percent(None, percpu)  # Each reading covers the time since this thread's last.
        while not self._ended.wait(_READING_SECONDS):
            self._readings.append(psutil.cpu_percent(None, percpu))


def _random_values_end(dtype: str) -> int:
    """Returns the number below which the random values of a type stay. They start at 0."""
    if dtype.startswith("float"):
        return _FLOAT_END
    return _BYTE_ENDS.get(dtype, _INDEX_END)


def fill_tensors_with_random(input: Any, alpha: float = 0) -> Any:
    """Returns a seeded `ov.Tensor` for a model's input.

    A dynamic dimension has its least size, and at least 1. `alpha` is accepted and ignored.
    """
    shape = input.get_partial_shape()
    name = input.get_node().get_friendly_name()
    element_type = input.get_element_type().get_type_name()
    dtype = numpy_dtype(short_dtype(element_type))
    if shape.rank.is_dynamic or dtype is None:
        raise OpblameError(
            f"cannot make values for input '{name}', which is {element_type}{shape}",
            "give it a rank and a type that numpy has, with `model.reshape` or a PrePostProcessor",
        )
    sizes = [size.get_length() if size.is_static else max(size.min_length, 1) for size in shape]
    values = np.random.default_rng(0).uniform(0, _random_values_end(dtype), sizes)
    return ov.Tensor(np.asarray(values).astype(dtype))


def test_infer_queue(
    compiled: Any, num_request: int, num_infer: int, time_limit: float | None = 60
) -> tuple[list[float], list[Any], float, float]:
    """Returns each inference's latency in ms, their profiles, the inferences a second, and the seconds.

    One inference for each request goes before, as a warm-up, and is in none of these.
    """
    latencies: list[float] = []
    profiles: list[Any] = []

    def record(request: Any) -> None:
        latencies.append(request.latency)
        profiles.append(request.profiling_info)

    run = async_queue(compiled, num_request, fill_tensors_with_random)
    run(limit(None, max(num_request, 1)), lambda request: None)
    start = time.perf_counter()
    run(limit(time_limit or None, num_infer), record)
    seconds = time.perf_counter() - start
    return latencies, profiles, len(latencies) / seconds, seconds


# Without this, pytest would run it wherever it is imported.
test_infer_queue.__test__ = False  # type: ignore[attr-defined]
