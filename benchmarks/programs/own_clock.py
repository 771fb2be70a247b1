"""The stopwatch of the programs in this folder. None of them knows of opblame."""

import json
import time
from contextlib import contextmanager

calls = {}


@contextmanager
def timed(name):
    start = time.perf_counter()
    yield
    calls.setdefault(name, []).append((time.perf_counter() - start) * 1e3)


def print_result(output):
    """Prints what the program computed, and the milliseconds of each of its calls."""
    print(json.dumps({"output": output, "calls": calls}))
