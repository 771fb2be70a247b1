"""The stopwatch of the programs in this folder. None of them knows of opblame."""

import json
import time
from contextlib import contextmanager

calls = {}
processor_times = []


@contextmanager
def timed(name):
    if not processor_times:
        processor_times.append(time.process_time())
    start = time.perf_counter()
    yield
    calls.setdefault(name, []).append((time.perf_counter() - start) * 1e3)


def print_result(output):
    """Prints what the program computed, the ms of each call, and its processor time since the first."""
    print(json.dumps({"output": output, "calls": calls, "cpu": time.process_time() - processor_times[0]}))
