"""A load test: latency one request at a time, and throughput with several in flight."""

import time
from collections.abc import Sequence

from opblame.analysis.results.base import new_result
from opblame.analysis.results.runs import Bench, Load
from opblame.analysis.time.load_test import Usage, load_notes, load_row
from opblame.analysis.totals import circumstances
from opblame.experiment.request import Request, Shapes, check_positive
from opblame.io.files import StrPath
from opblame.model.errors import OpblameError
from opblame.runtime.host import Host
from opblame.runtime.usage import busy_seconds, memory_of
from opblame.tools.base.tool import Progress

_SECONDS = 5.0
_MOST_REQUESTS = 1024


def _load(host: Host, requests: int, seconds: float | None, count: int | None) -> Load:
    """The warm-up is one inference for each request, and then a tenth of the limit."""
    warm_up = [
        host.load_test(requests, None, requests),
        host.load_test(requests, seconds and seconds / 10, count and count // 10),
    ]
    start, before = time.perf_counter(), busy_seconds()
    test = host.load_test(requests, seconds, count)
    cores = [b - a for a, b in zip(before, busy_seconds(), strict=False)]
    usage = Usage(test.seconds, test.cpu, [busy / (time.perf_counter() - start) for busy in cores])
    return load_row(
        requests, test.ms, usage, sum(len(w.ms) for w in warm_up), sum(w.seconds for w in warm_up)
    )


def bench(
    model: StrPath,
    on: str | None = None,
    *,
    shapes: Shapes | None = None,
    inputs: StrPath | None = None,
    seed: int = 0,
    requests: int | Sequence[int] = (),
    seconds: float | None = None,
    count: int | None = None,
    timeout: float | None = None,
    progress: Progress | None = None,
) -> Bench:
    """Runs `model` unprofiled, one request at a time and then with each number of `requests` in flight.

    Each test ends after `seconds` or `count` inferences, whichever comes first; with neither, after 5 s.
    """
    request = Request(model, on, shapes, inputs, seed, timeout, progress)
    check_positive({"--seconds": seconds, "--count": count})
    loads = [requests] if isinstance(requests, int) else list(requests)
    for number in (number for number in loads if not 1 <= number <= _MOST_REQUESTS):
        raise OpblameError(f"--requests is {number}", f"give a number from 1 to {_MOST_REQUESTS}")
    seconds, about = seconds or (None if count else _SECONDS), request.about

    with request.compiled_for_results() as session:
        host, stated = session.start().worker(), about.settings.get("streams", "")
        streams = int(stated) if stated.isdecimal() else None
        first = host.load_test(1, None, 1).ms[0]
        rows = []
        for number in dict.fromkeys([1, *(loads or ([] if streams is None else [streams]))]):
            request.progress(f"running with {number} in flight")
            rows.append(_load(host, max(number, 1), seconds, count))
        peak, resident = memory_of(host.pid)
    return {
        **new_result([*about.notes, *load_notes(rows, streams)]),
        "model": about.model,
        "setup": about.setup,
        "threads": about.threads,
        "about": circumstances(about),
        "latency_ms": rows[0]["latency_ms"]["p50"],
        "call_overhead_ms": about.call_overhead_ms,
        "first_ms": float(first),
        "peak_bytes": peak,
        "resident_bytes": resident,
        "rows": rows,
    }
