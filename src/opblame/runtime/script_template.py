"""Times the model beside this file. Give a number of seconds to run longer than the default of 3."""

from __future__ import annotations

import os
import re  # noqa: F401  (for the functions of `arrays.py`, which are put in)
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from opblame.runtime.arrays import load_values, untagged

ENVIRONMENT: dict[str, str] = {}
INPUTS = ""
EXPECTED = ""
NAMES: list[str] = []
SETTINGS: dict[str, Any] = {}


def load(folder: Path, inputs: dict[str, Any], settings: dict[str, Any]) -> tuple[str, Any]:
    """Returns the runtime's name and version, and a function that makes one inference.

    `reproducer_script.py` replaces this function with a backend's own.
    """
    raise NotImplementedError


def main() -> None:
    """Loads the model, compares its results with the expected ones if there are any, and times it."""
    os.environ.update(ENVIRONMENT)
    folder = Path(__file__).resolve().parent
    values = load_values(folder / INPUTS)
    runtime, infer = load(folder, {name: values[name] for name in NAMES}, SETTINGS)
    restore_state = getattr(infer, "restore", lambda: None)  # Only a model that keeps state has it.

    restore_state()
    result = infer()
    if EXPECTED:
        results = result if isinstance(result, (list, tuple)) else [result]
        for index, expected in enumerate(load_values(folder / EXPECTED).values()):
            print_largest_error(index, untagged(np.asarray(results[index])), untagged(expected))

    seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 3
    times = time_inferences(infer, restore_state, seconds)
    print(f"{runtime}: median {np.median(times):.4f} ms, fastest {min(times):.4f} ms, {len(times)} runs")


def print_largest_error(index: int, actual: Any, expected: Any) -> None:
    """Prints the element of a result that is furthest from the expected one."""
    if actual.shape != expected.shape:
        print(f"result {index} has the shape {actual.shape}, and should have {expected.shape}")
        return
    if not actual.size:
        return
    if expected.dtype.kind == "U":  # Text is either equal or not.
        errors = actual != expected
    else:
        errors = np.abs(actual.astype(complex) - expected.astype(complex))
    worst = np.argmax(errors)
    print(f"result {index} at its worst: {actual.flat[worst]}, and should be {expected.flat[worst]}")


def time_inferences(infer: Any, restore_state: Any, seconds: float, min_runs: int = 5) -> list[float]:
    """Makes inferences for that many seconds, and returns the milliseconds of each."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < min_runs or time.perf_counter() < end:
        restore_state()
        start = time.perf_counter()
        infer()
        times.append((time.perf_counter() - start) * 1e3)
    return times


if __name__ == "__main__":
    main()
