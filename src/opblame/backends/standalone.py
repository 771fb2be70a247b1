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
    infer()
    times: list[float] = []
    end = time.perf_counter() + (float(sys.argv[1]) if sys.argv[1:] else 3)
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        infer()
        times.append((time.perf_counter() - start) * 1e3)
    print(f"{runtime}: median {np.median(times):.4f} ms, fastest {min(times):.4f} ms, {len(times)} runs")


if __name__ == "__main__":
    main()
