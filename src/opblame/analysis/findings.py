"""What an expert would point at in a profile, each with its evidence."""

import re
from collections.abc import Iterator, Sequence
from statistics import median

from opblame.analysis.hot_loop import hot_loop
from opblame.analysis.results.stages import HotLoop
from opblame.analysis.totals import summed
from opblame.formats.instructions import ARITHMETIC
from opblame.formats.op_kinds import CONTRACTIONS, Kind, kind_of_op
from opblame.model.capture import Capture
from opblame.model.program import ASM
from opblame.model.timing import Finding, LineTime, Work

_WORTH_SAYING = 0.02
"""Of an inference."""
_WORTH_LOOKING = 0.005
_FEWEST_SAMPLES, _FEWEST_PEERS, _FAR_BELOW = 15, 3, 3.0
_MOST_SLOW = 3
_REFERENCE = re.compile(r"(?<![A-Za-z])ref(erence)?(?![a-z])")


def _launches(count: int) -> str:
    return "1 launch" if count == 1 else f"{count} launches"


def _slowest_first(capture: Capture, launches: list[int]) -> tuple[list[int], float]:
    times = capture.launch_times
    return sorted(launches, key=lambda index: -times[index].ms), sum(times[index].ms for index in launches)


def _scalar_loops(capture: Capture) -> Iterator[Finding]:
    held: dict[int, list[LineTime]] = {}
    for part in capture.line_times(ASM):
        if part.basis != "guessed":
            held.setdefault(part.launch, []).append(part)
    loops: dict[int, HotLoop] = {}
    for index, times in held.items():
        launch, time = capture.launches[index], capture.launch_times[index]
        if time.ms >= _WORTH_LOOKING * capture.about.total_ms and time.samples >= _FEWEST_SAMPLES:
            loop = hot_loop(capture, times, set(launch.nodes), times)
            # A loop without float arithmetic may be a copy or a wait, for which width means little.
            if loop and loop["is_loop"] and loop["scalar"] and loop["ms"] >= time.ms / 2:
                loops |= {index: loop} if any(kind in loop["mix"] for kind in ARITHMETIC) else {}
    if loops:
        launches, _ = _slowest_first(capture, list(loops))
        loop = loops[launches[0]]
        work = [
            row for row in loop["rows"] if re.match(r"v?f?n?(m[al]|mul|add|sub|div|sqrt|min)", row["text"])
        ]
        row = max(
            (row for row in work if re.search(r"mm\d| [sd]\d", row["text"])),
            key=lambda row: row["ms"],
            default=loop["rows"][0],
        )
        evidence = (
            f"{capture.launches[launches[0]].name} has {loop['samples']} samples in a loop of "
            f"{len(loop['rows'])} instructions around `{row['text']}` at {row['address']}"
        )
        text = f"the hot loop is scalar in {_launches(len(loops))}"
        yield Finding("scalar-loop", text, sum(loop["ms"] for loop in loops.values()), launches, evidence)


def _reference_kernels(capture: Capture) -> Iterator[Finding]:
    users: dict[str, list[int]] = {}
    for index, launch in enumerate(capture.launches):
        if launch.kernel and _REFERENCE.search(launch.kernel) and capture.launch_times[index].calls:
            users.setdefault(launch.kernel, []).append(index)
    for kernel, indexes in users.items():
        launches, ms = _slowest_first(capture, indexes)
        evidence = f"{capture.launches[launches[0]].name} runs {kernel}"
        yield Finding(
            "reference-kernel",
            f"a reference kernel runs in {_launches(len(launches))}",
            ms,
            launches,
            evidence,
        )


def _conversions(capture: Capture) -> Iterator[Finding]:
    found = [
        index
        for index, launch in enumerate(capture.launches)
        if (launch.inserted or kind_of_op(launch.type) is Kind.CAST) and capture.launch_times[index].calls
    ]
    if found:
        launches, ms = _slowest_first(capture, found)
        by_type = summed((capture.launches[index].type, capture.launch_times[index].ms) for index in launches)
        parts = ", ".join(
            f"{kind} {ms:.3g} ms" for kind, ms in sorted(by_type.items(), key=lambda p: -p[1])[:3]
        )
        evidence = f"{parts}; most in {capture.launches[launches[0]].name}"
        text = f"reorders, casts and other inserted work take {_launches(len(launches))}"
        yield Finding("conversions", text, ms, launches, evidence)


def _below_peers(capture: Capture, work: Sequence[Work]) -> Iterator[Finding]:
    """A launch that moves bytes as fast as its peers is bound by memory, whatever its arithmetic does."""
    peers: dict[str, dict[int, tuple[float, float]]] = {}
    for index, (launch, time, (flops, size)) in enumerate(
        zip(capture.launches, capture.launch_times, work, strict=True)
    ):
        if (
            size
            and time.ms
            and not launch.inserted
            and (flops or kind_of_op(launch.type) not in CONTRACTIONS)
        ):
            per_ns = time.calls / time.ms / 1e6
            peers.setdefault(launch.type, {})[index] = (flops or size) * per_ns, size * per_ns
    found = []
    for kind, rates in peers.items():
        for index, (rate, traffic) in rates.items():
            ms = capture.launch_times[index].ms
            if len(rates) <= _FEWEST_PEERS or ms < _WORTH_SAYING * capture.about.total_ms:
                continue
            usual, usual_traffic = (
                median(pair[i] for key, pair in rates.items() if key != index) for i in (0, 1)
            )
            if rate * _FAR_BELOW < usual and traffic < usual_traffic:
                unit = "GFLOP/s" if work[index].flops else "GB/s"
                text = f"{capture.launches[index].name} is {usual / rate:.0f}x slower than its peers"
                evidence = (
                    f"{rate:.3g} {unit}; the median of {len(rates) - 1} other {kind} launches is {usual:.3g}"
                )
                found.append(Finding("below-peers", text, ms * (1 - rate / usual), [index], evidence))
    yield from sorted(found, key=lambda finding: -finding.ms)[:_MOST_SLOW]


def find_all(capture: Capture, work: Sequence[Work]) -> list[Finding]:
    found = [
        *_scalar_loops(capture),
        *_reference_kernels(capture),
        *_conversions(capture),
        *_below_peers(capture, work),
    ]
    worth = [finding for finding in found if finding.ms >= _WORTH_SAYING * capture.about.total_ms]
    return sorted(worth, key=lambda finding: -finding.ms)
