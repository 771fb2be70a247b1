"""Runs load tests: latency with one request at a time, and throughput with several in flight."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from opblame.analysis.results.common_keys import add_notes, new_result
from opblame.analysis.results.runs import Bench, Load
from opblame.analysis.time.load_test import Usage, load_notes, load_row, token_rows
from opblame.analysis.totals import describe_run
from opblame.experiment.request import Request
from opblame.runtime.decoder_inputs import Step, StepRefused
from opblame.runtime.hook.decoder_names import TOKENS
from opblame.runtime.host import Host
from opblame.runtime.usage import busy_seconds, resident_memory
from opblame.tools.base.session import STATE_NOTE, Session

_WARM_UP_DIVISOR = 10
"""The warm-up lasts a tenth as long as the test."""


class Limits(NamedTuple):
    """Says which tests to run. Each ends after `seconds` or `count` inferences, whichever comes first."""

    in_flight: Sequence[int]
    seconds: float | None
    count_limit: int | None


def run_decoder_tests(
    request_for: Callable[[Step], Request], prompt: int | None, contexts: Sequence[int], limits: Limits
) -> Bench:
    """Tests a decoder's step at each context, and then its prompt: by default, one of each length."""
    prompts = contexts if prompt is None else [prompt]
    steps = [Step.of(None, length) for length in contexts] + [Step.of(length, None) for length in prompts]
    results = []
    notes = []
    for step in filter(None, dict.fromkeys(steps)):
        try:
            results.append(_test_request(request_for(step), limits))
        except StepRefused as error:
            if step.context or prompt is not None:
                raise
            notes.append(f"there is no time to the first token: {error.message}")
    whole = results[0]
    whole["rows"] = [row for result in results for row in result["rows"]]
    whole["tokens"] = token_rows(whole["rows"])
    whole["resident_bytes"] = max(result["resident_bytes"] for result in results)
    whole["peak_bytes"] = max(result["peak_bytes"] or 0 for result in results) or None
    for result in results:
        add_notes(whole, result["notes"])
    add_notes(whole, notes)
    return _with_load_notes(whole)


def _with_load_notes(result: Bench) -> Bench:
    settings = result["about"]["settings"]
    assert isinstance(settings, dict)
    add_notes(result, load_notes(result["rows"], _stated_streams(settings)))
    return result


def _name_step(row: Load, step: Step, session: Session) -> None:
    """Says in a row which step it timed. Its rate leaves out the time that putting the cache back took."""
    tokens = next(session.inputs[name] for name in TOKENS if name in session.inputs)
    row["batch"] = len(tokens)
    row["prompt"] = None if step.context else step.tokens
    row["context"] = step.context or None
    if STATE_NOTE in session.builder.about.notes:
        row["per_second"] = row["requests"] * 1e3 / row["latency_ms"]["mean"]


def run_load_tests(request: Request, limits: Limits) -> Bench:
    """Tests one request at a time, and then each number in flight; by default the runtime's streams."""
    return _with_load_notes(_test_request(request, limits))


def _test_request(request: Request, limits: Limits) -> Bench:
    in_flight, seconds, count = limits
    about = request.about
    step = request.inputs.step
    with request.compiled_for_results() as session:
        host = session.start().worker()
        streams = _stated_streams(about.settings)
        if not in_flight and streams is not None:
            in_flight = [streams]
        first_inference = host.load_test(requests=1, seconds=None, count=1)
        rows = []
        for requests in dict.fromkeys([1, *in_flight]):
            request.progress(f"running {step or 'it'} with {requests} in flight")
            rows.append(_run_load_test(host, max(requests, 1), seconds, count))
            if step:
                _name_step(rows[-1], step, session)
        memory = resident_memory(host.pid)
    return {
        **new_result(about.notes),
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
        "tokens": [],
    }


def _stated_streams(settings: Mapping[str, str]) -> int | None:
    """Returns how many requests the runtime says that it runs at once, if it says so."""
    streams = settings.get("streams", "")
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
