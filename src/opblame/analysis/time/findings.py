"""Finds what an expert would point at in a profile, each with its evidence."""

import re
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from opblame.analysis.results.stages import HotLoop, ShowRow
from opblame.analysis.time.cache_copies import find_cache_copies
from opblame.analysis.time.demands import Demand
from opblame.analysis.time.finding_parts import asm_times_by_launch, matched_launches, of_launches
from opblame.analysis.time.hot_loop import hot_loop
from opblame.analysis.time.precision_findings import find_wide_arithmetic
from opblame.analysis.time.python_time import find_python_time
from opblame.analysis.totals import NS_PER_MS, slowest_first, total_ms
from opblame.formats.machine_code.instructions import ARITHMETIC
from opblame.model.capture import Capture
from opblame.model.op_kinds import CONTRACTIONS, Kind, kind_of_op
from opblame.model.sums import summed
from opblame.model.text import plural
from opblame.model.timing import Finding, LineTime, Work

_MIN_FINDING_SHARE = 0.02
"""A finding is shown if it concerns this share of an inference."""
_MIN_LAUNCH_SHARE = 0.005
"""A launch's hot loop is examined if the launch takes this share of an inference."""
_MIN_LAUNCH_SAMPLES = 15
"""The launch must also have this many samples."""
_MIN_PEERS = 3
"""A launch's rate is judged only if this many other launches of its type can be compared with it."""
_MIN_SLOWDOWN = 3.0
"""A launch is slow if the median rate of its peers is more than this many times its own."""
_MAX_PEER_WORK_RATIO = 10
"""A launch with more than this many times the work is no peer: a small call has fixed costs to bear."""
_MIN_WAITING_SHARE = 0.5
"""Threads mostly wait if all but one do so for this share of the time."""
_MIN_WAITING_SAMPLES = 100
_MAX_SLOW_LAUNCHES = 3
_MAX_TYPES_IN_EVIDENCE = 3

_REFERENCE_KERNEL = re.compile(r"(?<![A-Za-z])ref(erence)?(?![a-z])")
"""It finds `ref` or `reference` as a word in a kernel's name."""
_ARITHMETIC_MNEMONIC = re.compile(r"v?f?n?(m[al]|mul|add|sub|div|sqrt|min)")
"""It matches the start of an instruction such as `vfmadd231ss`, `fmla` or `mulss`."""
_FLOAT_REGISTER = re.compile(r"mm\d| [sd]\d")
"""It finds an operand such as x86's `xmm0`, or Arm's `s0` or `d0`."""


class _Rates(NamedTuple):
    """Says how fast a launch works."""

    main: float
    """It is in GFLOP/s, or in GB/s for a launch without a count of operations."""
    gb_s: float


def _scalar_loop_of(capture: Capture, launch: int, times: list[LineTime]) -> HotLoop | None:
    """Returns the launch's hot loop, if that does scalar arithmetic and takes half of the launch's time."""
    time = capture.launch_times[launch]
    if time.ms < _MIN_LAUNCH_SHARE * capture.about.total_ms or time.samples < _MIN_LAUNCH_SAMPLES:
        return None
    loop = hot_loop(capture, times, set(capture.launches[launch].nodes), times)
    if not loop or not loop["is_loop"] or not loop["scalar"] or loop["ms"] < time.ms / 2:
        return None
    # A loop without float arithmetic may be a copy or a wait, for which width means little.
    return loop if any(kind in loop["mix"] for kind in ARITHMETIC) else None


def _hottest_arithmetic(loop: HotLoop) -> ShowRow:
    """Returns the loop's hottest floating-point instruction, or else its first instruction."""
    arithmetic = [
        row
        for row in loop["rows"]
        if _ARITHMETIC_MNEMONIC.match(row["text"]) and _FLOAT_REGISTER.search(row["text"])
    ]
    return max(arithmetic, key=lambda row: row["ms"], default=loop["rows"][0])


def _find_scalar_loops(capture: Capture) -> Iterator[Finding]:
    loops: dict[int, HotLoop] = {}
    for index, times in asm_times_by_launch(capture).items():
        if loop := _scalar_loop_of(capture, index, times):
            loops[index] = loop
    if not loops:
        return
    launches = slowest_first(capture, loops)
    example = loops[launches[0]]
    instruction = _hottest_arithmetic(example)
    yield Finding(
        kind="scalar-loop",
        text=f"the hot loop is scalar in {plural(len(loops), 'launch')}",
        ms=sum(loop["ms"] for loop in loops.values()),
        launches=launches,
        evidence=(
            f"{capture.launches[launches[0]].name} has {example['samples']} samples in a loop of "
            f"{len(example['rows'])} instructions around `{instruction['text']}` at {instruction['address']}"
        ),
    )


def _find_reference_kernels(capture: Capture) -> Iterator[Finding]:
    launches_by_kernel: dict[str, list[int]] = {}
    for index, launch in matched_launches(capture):
        if launch.kernel and _REFERENCE_KERNEL.search(launch.kernel.partition("<")[0].partition("(")[0]):
            launches_by_kernel.setdefault(launch.kernel, []).append(index)
    for kernel, launches in launches_by_kernel.items():
        text = f"a reference kernel runs in {plural(len(launches), 'launch')}"
        yield of_launches(capture, "reference-kernel", text, launches, f"runs {kernel}")


def _find_waiting(capture: Capture) -> Iterator[Finding]:
    times = capture.launch_times
    launches = [index for index, time in enumerate(times) if time.waiting_ms]
    launches.sort(key=lambda index: -times[index].waiting_ms)
    waiting_ms = sum(times[index].waiting_ms for index in launches)
    launched_ms = sum(time.ms for time in times)
    limits = capture.about.limits
    threads = max(2, capture.about.threads or (limits and limits["threads"]) or 0)
    if not launches or waiting_ms < _MIN_WAITING_SHARE * (threads - 1) / threads * launched_ms:
        return
    if sum(time.samples for time in times) < _MIN_WAITING_SAMPLES:
        return
    yield Finding(
        kind="waiting-threads",
        text=f"the threads wait for {waiting_ms / launched_ms:.0%} of their time in launches",
        ms=waiting_ms,
        launches=launches,
        evidence=f"their samples are in loops that spin; most in {capture.launches[launches[0]].name}",
    )


def _find_conversions(capture: Capture) -> Iterator[Finding]:
    conversions = [
        index
        for index, launch in matched_launches(capture)
        if launch.inserted or kind_of_op(launch.type) is Kind.CAST
    ]
    if not conversions:
        return
    launches = slowest_first(capture, conversions)
    ms_by_type = summed((capture.launches[index].type, capture.launch_times[index].ms) for index in launches)
    slowest_types = sorted(ms_by_type, key=lambda name: -ms_by_type[name])[:_MAX_TYPES_IN_EVIDENCE]
    breakdown = ", ".join(f"{name} {ms_by_type[name]:.3g} ms" for name in slowest_types)
    yield Finding(
        kind="conversions",
        text=f"reorders, casts and other inserted work take {plural(len(launches), 'launch')}",
        ms=total_ms(capture, conversions),
        launches=launches,
        evidence=f"{breakdown}; most in {capture.launches[launches[0]].name}",
    )


def _amount(work: Work) -> int:
    """Returns the count that a launch's main rate is made from."""
    return work.flops or work.bytes or 0


def _peer_groups(capture: Capture, work: Sequence[Work]) -> dict[tuple[str, str], dict[int, _Rates]]:
    """Returns the rates of the launches, grouped by the launch's type and the main rate's unit."""
    groups: dict[tuple[str, str], dict[int, _Rates]] = {}
    for index, launch in matched_launches(capture):
        time = capture.launch_times[index]
        flops, size = work[index]
        if not size or not time.ms or launch.inserted:
            continue
        if not flops and kind_of_op(launch.type) in CONTRACTIONS:
            continue
        calls_per_ns = time.calls / time.ms / NS_PER_MS
        unit = "GFLOP/s" if flops else "GB/s"
        rates = _Rates(main=_amount(work[index]) * calls_per_ns, gb_s=size * calls_per_ns)
        groups.setdefault((launch.type, unit), {})[index] = rates
    return groups


def _compare_with_peers(
    capture: Capture, work: Sequence[Work], index: int, group: dict[int, _Rates], unit: str
) -> Finding | None:
    """Returns a finding if the launch is far slower than the others of its group."""
    ms = capture.launch_times[index].ms
    if ms < _MIN_FINDING_SHARE * capture.about.total_ms:
        return None
    max_amount = _MAX_PEER_WORK_RATIO * _amount(work[index])
    peers = [rates for other, rates in group.items() if other != index and _amount(work[other]) <= max_amount]
    if len(peers) < _MIN_PEERS:
        return None
    rate = group[index].main
    median_rate = median(peer.main for peer in peers)
    if rate * _MIN_SLOWDOWN >= median_rate:
        return None
    # A launch that moves bytes as fast as its peers is bound by memory, whatever its arithmetic does.
    if group[index].gb_s >= median(peer.gb_s for peer in peers):
        return None
    launch = capture.launches[index]
    return Finding(
        kind="below-peers",
        text=f"{launch.name} is {median_rate / rate:.0f}x slower than its peers",
        ms=ms * (1 - rate / median_rate),
        launches=[index],
        evidence=(
            f"{rate:.3g} {unit}; the median of {len(peers)} other {launch.type} launches is {median_rate:.3g}"
        ),
    )


def _find_slow_launches(capture: Capture, work: Sequence[Work]) -> list[Finding]:
    findings = []
    for (_, unit), group in _peer_groups(capture, work).items():
        for index in group:
            if finding := _compare_with_peers(capture, work, index, group, unit):
                findings.append(finding)
    return sorted(findings, key=lambda finding: -finding.ms)[:_MAX_SLOW_LAUNCHES]


def find_all(capture: Capture, work: Sequence[Work], demands: Sequence[Demand]) -> list[Finding]:
    """Returns the findings that concern enough time to be shown, the largest first."""
    findings = [
        *_find_scalar_loops(capture),
        *_find_reference_kernels(capture),
        *_find_conversions(capture),
        *find_cache_copies(capture),
        *_find_slow_launches(capture, work),
        *find_python_time(capture),
        *find_wide_arithmetic(capture, demands),
        *_find_waiting(capture),
    ]
    shown = [finding for finding in findings if finding.ms >= _MIN_FINDING_SHARE * capture.about.total_ms]
    return sorted(shown, key=lambda finding: -finding.ms)
