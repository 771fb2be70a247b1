"""Runs load tests: latency with one request at a time, and throughput with several in flight."""

import time
from collections.abc import Sequence

from opblame.analysis.results.common_keys import new_result
from opblame.analysis.results.runs import Bench, Load
from opblame.analysis.time.load_test import Usage, load_notes, load_row
from opblame.analysis.totals import describe_run
from opblame.experiment.request import Request
from opblame.model.capture import About
from opblame.runtime.host import Host
from opblame.runtime.usage import busy_seconds, resident_memory

_WARM_UP_DIVISOR = 10
"""The warm-up lasts a tenth as long as the test."""


def run_load_tests(
    request: Request, in_flight: Sequence[int], seconds: float | None, count: int | None
) -> Bench:
    """Tests one request at a time, and then each number of `in_flight`; by default the runtime's streams.

    Each test ends after `seconds` or `count` inferences, whichever comes first.
    """
    about = request.about
    with request.compiled_for_results() as session:
        host = session.start().worker()
        streams = _stated_streams(about)
        if not in_flight and streams is not None:
            in_flight = [streams]
        first_inference = host.load_test(requests=1, seconds=None, count=1)
        rows = []
        for requests in dict.fromkeys([1, *in_flight]):
            request.progress(f"running with {requests} in flight")
            rows.append(_run_load_test(host, max(requests, 1), seconds, count))
        memory = resident_memory(host.pid)
    return {
        **new_result([*about.notes, *load_notes(rows, streams)]),
        "model": about.model,
        "setup": about.setup,
        "threads": about.threads,
        "about": describe_run(about),
        "latency_ms": rows[0]["latency_ms"]["p50"],
        "call_overhead_ms": about.call_overhead_ms,
        "first_ms": float(first_inference.latencies_ms[0]),
        "peak_bytes": memory.peak,
        "resident_bytes": memory.current,
        "rows": rows,
    }


def _stated_streams(about: About) -> int | None:
    """Returns how many requests the runtime says that it runs at once, if it says so."""
    streams = about.settings.get("streams", "")
    return int(streams) if streams.isdecimal() else None


def _run_load_test(host: Host, requests: int, seconds: float | None, count: int | None) -> Load:
    """Warms up with one inference for each request and then with a short test, and runs the real one."""
    warm_up_seconds = None if seconds is None else seconds / _WARM_UP_DIVISOR
    warm_up_count = None if count is None else count // _WARM_UP_DIVISOR
    warm_ups = [
        host.load_test(requests, seconds=None, count=requests),
        host.load_test(requests, warm_up_seconds, warm_up_count),
    ]

    start = time.perf_counter()
    busy_before = busy_seconds()
    test = host.load_test(requests, seconds, count)
    busy_after = busy_seconds()
    elapsed = time.perf_counter() - start
    busy_shares = [(after - before) / elapsed for before, after in zip(busy_before, busy_after, strict=False)]

    return load_row(
        requests,
        test.latencies_ms,
        Usage(test.seconds, test.cpu_seconds, busy_shares),
        warm_ups=sum(len(warm_up.latencies_ms) for warm_up in warm_ups),
        warm_up_seconds=sum(warm_up.seconds for warm_up in warm_ups),
    )
