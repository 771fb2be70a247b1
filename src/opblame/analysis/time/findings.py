"""What an expert would point at in a profile, each with its evidence."""

import re
from collections.abc import Iterator, Sequence
from statistics import median

from opblame.analysis.results.stages import HotLoop
from opblame.analysis.time.hot_loop import hot_loop
from opblame.formats.machine_code.instructions import ARITHMETIC
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, Launch
from opblame.model.op_kinds import CONTRACTIONS, Kind, kind_of_op
from opblame.model.sums import summed
from opblame.model.timing import Finding, LineTime, Work

_WORTH_SAYING = 0.02
"""Of an inference."""
_WORTH_LOOKING = 0.005
_FEWEST_SAMPLES, _FEWEST_PEERS, _FAR_BELOW = 15, 3, 3.0
_LARGEST_PEER = 10
"""A launch with more than this many times the work is no peer: a small call has fixed costs to bear."""
_MOST_SLOW = 3
_REFERENCE = re.compile(r"(?<![A-Za-z])ref(erence)?(?![a-z])")


def _launches(count: int) -> str:
    return "1 launch" if count == 1 else f"{count} launches"


def _tied(capture: Capture) -> Iterator[tuple[int, Launch]]:
    """Yields the launches that ran, but for those that have no node or a guessed one."""
    for index, launch in enumerate(capture.launches):
        if launch.is_matched and capture.launch_times[index].calls:
            yield index, launch


def _slowest_first(capture: Capture, launches: list[int]) -> tuple[list[int], float]:
    times = capture.launch_times
    return sorted(launches, key=lambda index: -times[index].ms), sum(times[index].ms for index in launches)


def _scalar_loops(capture: Capture) -> Iterator[Finding]:
    held: dict[int, list[LineTime]] = {}
    for part in capture.line_times(ASM):
        # A binary that was imported without its model has no nodes, and its findings are about the code.
        if part.basis != "guessed" and (capture.launches[part.launch].is_matched or not capture.nodes):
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
    for index, launch in _tied(capture):
        if launch.kernel and _REFERENCE.search(launch.kernel):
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
    found = [i for i, launch in _tied(capture) if launch.inserted or kind_of_op(launch.type) is Kind.CAST]
    if found:
        launches, ms = _slowest_first(capture, found)
        by_type = summed((capture.launches[index].type, capture.launch_times[index].ms) for index in launches)
        parts = ", ".join(
            f"{kind} {ms:.3g} ms" for kind, ms in sorted(by_type.items(), key=lambda p: -p[1])[:3]
        )
        evidence = f"{parts}; most in {capture.launches[launches[0]].name}"
        text = f"reorders, casts and other inserted work take {_launches(len(launches))}"
        yield Finding("conversions", text, ms, launches, evidence)


def _amount(work: Work) -> int:
    return work.flops or work.bytes or 0


def _below_peers(capture: Capture, work: Sequence[Work]) -> Iterator[Finding]:
    """A launch that moves bytes as fast as its peers is bound by memory, whatever its arithmetic does."""
    peers: dict[tuple[str, str], dict[int, tuple[float, float]]] = {}
    for index, launch in _tied(capture):
        time, (flops, size) = capture.launch_times[index], work[index]
        if (
            size
            and time.ms
            and not launch.inserted
            and (flops or kind_of_op(launch.type) not in CONTRACTIONS)
        ):
            per_ns = time.calls / time.ms / 1e6
            unit = "GFLOP/s" if flops else "GB/s"
            peers.setdefault((launch.type, unit), {})[index] = (flops or size) * per_ns, size * per_ns
    found = []
    for (kind, unit), rates in peers.items():
        for index, (rate, traffic) in rates.items():
            ms = capture.launch_times[index].ms
            if ms < _WORTH_SAYING * capture.about.total_ms:
                continue
            most = _LARGEST_PEER * _amount(work[index])
            others = [pair for key, pair in rates.items() if key != index and _amount(work[key]) <= most]
            if len(others) < _FEWEST_PEERS:
                continue
            usual, usual_traffic = map(median, zip(*others, strict=True))
            if rate * _FAR_BELOW < usual and traffic < usual_traffic:
                text = f"{capture.launches[index].name} is {usual / rate:.0f}x slower than its peers"
                evidence = (
                    f"{rate:.3g} {unit}; the median of {len(others)} other {kind} launches is {usual:.3g}"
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
