"""Times the model beside this file. Give a number of seconds to run longer than the default of 3."""

from __future__ import annotations

import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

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
    with np.load(folder / INPUTS) as arrays:
        inputs = {name: arrays[name] for name in NAMES}
    runtime, infer = load(folder, inputs, SETTINGS)
    result = infer()
    if EXPECTED:
        parts = result.values() if hasattr(result, "values") else result
        parts = parts if isinstance(result, (list, tuple)) or hasattr(result, "values") else [result]
        with np.load(folder / EXPECTED) as arrays:
            for index, actual in enumerate(map(np.asarray, parts)):
                expected = arrays[f"arr_{index}"]
                if actual.shape != expected.shape:
                    print(f"result {index} has the shape {actual.shape}, and should have {expected.shape}")
                elif actual.size:
                    at = np.argmax(np.abs(actual.astype(complex) - expected))
                    print(
                        f"result {index} at its worst: {actual.flat[at]}, and should be {expected.flat[at]}"
                    )
    times: list[float] = []
    end = time.perf_counter() + (float(sys.argv[1]) if sys.argv[1:] else 3)
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        infer()
        times.append((time.perf_counter() - start) * 1e3)
    print(f"{runtime}: median {np.median(times):.4f} ms, fastest {min(times):.4f} ms, {len(times)} runs")


if __name__ == "__main__":
    main()
