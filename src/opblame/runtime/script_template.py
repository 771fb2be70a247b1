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
    """The runtime's name and version, and a function that makes one inference. See `script.py`."""
    raise NotImplementedError


def main() -> None:
    os.environ.update(ENVIRONMENT)
    folder = Path(__file__).resolve().parent
    given = load_values(folder / INPUTS)
    runtime, infer = load(folder, {name: given[name] for name in NAMES}, SETTINGS)
    restore = getattr(infer, "restore", lambda: None)  # Of a model that keeps state.
    restore()
    result = infer()
    if EXPECTED:
        results = result if isinstance(result, (list, tuple)) else [result]
        for index, right in enumerate(load_values(folder / EXPECTED).values()):
            actual, expected = untagged(np.asarray(results[index])), untagged(right)
            if actual.shape != expected.shape:
                print(f"result {index} has the shape {actual.shape}, and should have {expected.shape}")
            elif actual.size:
                is_text = expected.dtype.kind == "U"
                errors = (
                    actual != expected
                    if is_text
                    else np.abs(actual.astype(complex) - expected.astype(complex))
                )
                at = np.argmax(errors)
                print(f"result {index} at its worst: {actual.flat[at]}, and should be {expected.flat[at]}")
    times: list[float] = []
    end = time.perf_counter() + (float(sys.argv[1]) if sys.argv[1:] else 3)
    while len(times) < 5 or time.perf_counter() < end:
        restore()
        start = time.perf_counter()
        infer()
        times.append((time.perf_counter() - start) * 1e3)
    print(f"{runtime}: median {np.median(times):.4f} ms, fastest {min(times):.4f} ms, {len(times)} runs")


if __name__ == "__main__":
    main()
