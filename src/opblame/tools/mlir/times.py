"""Makes the launches and the times of an import, from onnx-mlir's timers or else from perf's samples.

The times are sums over all that was logged or sampled, and not those of one inference.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median

from opblame.build.builder import CaptureBuilder
from opblame.build.mlir.dump_linker import DumpLinker
from opblame.build.sampled_launches import NO_LINE, TimedLaunches, sampled_launches
from opblame.formats.mlir.onnx_dialect import SourceLines, Timer
from opblame.model.capture import About
from opblame.model.cold_start import cold_note, is_cold
from opblame.model.compilation import SOURCE, Launch
from opblame.model.errors import OpblameError
from opblame.model.profile import Profile
from opblame.model.timing import Inference, LaunchTime, Sample, Span
from opblame.tools.mlir.binary import NativeCode
from opblame.tools.onnx_mlir.reports import OpRun, Reports
from opblame.tools.onnx_mlir.timers import OpNodes, nodes_leading_first, timer_launches, with_fused_consumers

_MIN_NOTED_GAP_SHARE = 0.01
"""The time between the ops' timers gets a note if it is more than this share of the time inside them."""
_NS_PER_US = 1000


def imported_profile(
    stages: DumpLinker,
    reports: Reports,
    matches: Mapping[Timer, SourceLines],
    code: NativeCode | None,
    timer_at_address: Mapping[int, Timer],
) -> Profile | None:
    """Adds the launches, and returns their times, if the files have any."""
    builder = stages.builder
    if not reports.inferences:
        return _profile_from_samples(builder, code) if code and code.samples else None

    if code and code.samples and reports.timers.keys().isdisjoint(timer_at_address.values()):
        raise OpblameError(
            f"the PERF-REPORT times and the samples are of two builds: {code.read_from} has none of those "
            "timers",
            "import them separately",
        )
    launches, launch_of_timer = _launches_of_timers(stages, reports, matches)
    builder.add_launches(launches)
    inferences = _timed_inferences(reports, launch_of_timer, builder.about)
    samples = []
    if code:
        for sample in code.samples:
            timer = timer_at_address.get(sample.address) if sample.address else None
            samples.append(sample._replace(launch=launch_of_timer.get(timer) if timer else None))
    times = _sum_by_launch(len(launches), inferences, samples)
    return Profile(builder.about.total_ms, times, inferences, samples=samples)


# Times from onnx-mlir's timers.


def _launches_of_timers(
    stages: DumpLinker, reports: Reports, matches: Mapping[Timer, SourceLines]
) -> tuple[list[Launch], dict[Timer, int]]:
    source = stages.phases[SOURCE].listing
    timed = {timer: matches[timer] for timer in reports.timers if timer in matches}
    op_nodes = {
        timer: OpNodes(nodes_leading_first(source, lines), basis)
        for timer, (lines, basis) in with_fused_consumers(stages.graph, source, timed).items()
    }
    return timer_launches(stages.builder.nodes, list(reports.timers), op_nodes)


def _timed_inferences(
    reports: Reports, launch_of_timer: Mapping[Timer, int], about: About
) -> list[Inference]:
    """Lays the runs of the ops end to end, and puts their total and the notes on it into `about`."""
    launch_of_number = [launch_of_timer[timer] for timer in reports.timers]
    inferences = []
    clock_ns = 0
    for runs in _without_cold_start(reports.inferences, about):
        inference_start_ns = clock_ns
        spans = []
        for run in runs:
            end_ns = clock_ns + _NS_PER_US * (run.end - run.start)
            spans.append(Span(launch_of_number[run.timer], clock_ns, end_ns))
            clock_ns = end_ns
        inferences.append(Inference((clock_ns - inference_start_ns) / 1e6, spans))

    about.total_ms = clock_ns / 1e6
    about.notes.append(f"times are sums over the log's inferences: {len(inferences):,}")
    gap_us = reports.microseconds_between_ops
    if _NS_PER_US * gap_us > _MIN_NOTED_GAP_SHARE * clock_ns:
        about.notes.append(f"{gap_us / 1e3:.3g} ms lie between the ops' timers, and do not count")
    return inferences


def _without_cold_start(inferences: list[list[OpRun]], about: About) -> list[list[OpRun]]:
    """Leaves out the first inference if it was far slower than the others, and says so in `about`."""
    lengths_ms = [sum(run.end - run.start for run in runs) / 1e3 for runs in inferences]
    # The first also looks slow beside a second one that is cut off.
    if not is_cold(lengths_ms) or len(inferences[1]) < len(inferences[0]):
        return inferences
    about.first_ms = lengths_ms[0]
    about.notes.append(cold_note(lengths_ms[0], median(lengths_ms[1:])))
    return inferences[1:]


def _sum_by_launch(
    launch_count: int, inferences: Sequence[Inference], samples: Sequence[Sample]
) -> list[LaunchTime]:
    nanoseconds = [0] * launch_count
    calls = [0] * launch_count
    for inference in inferences:
        for span in inference.spans:
            nanoseconds[span.launch] += span.end - span.start
            calls[span.launch] += 1
    sample_counts = Counter(sample.launch for sample in samples)
    return [
        LaunchTime(ms=nanoseconds[launch] / 1e6, calls=calls[launch], samples=sample_counts[launch])
        for launch in range(launch_count)
    ]


# Times from perf's samples.


def _profile_from_samples(builder: CaptureBuilder, code: NativeCode) -> Profile:
    sampled = sampled_launches(builder.capture(), code.samples, code.ms_per_sample)
    builder.add_launches(sampled.launches)
    about = builder.about
    about.total_ms = len(code.samples) * code.ms_per_sample
    about.notes += _sample_notes(sampled, code)
    return Profile(about.total_ms, sampled.times, [], samples=sampled.samples, totals_are_samples=True)


def _sample_notes(sampled: TimedLaunches, code: NativeCode) -> list[str]:
    """Says what the times rest on, and how many of the samples reach no node."""
    total = len(code.samples)
    notes = [f"times are those of {total:,} samples in {code.name}, at {code.ms_per_sample:.3g} ms each"]

    launches_and_times = zip(sampled.launches, sampled.times, strict=True)
    without_line = sum(time.samples for launch, time in launches_and_times if launch.type == NO_LINE)
    if without_line:
        note = (
            f"{without_line:,} samples ({without_line / total:.1%}) are on code with line 0 or no line of "
            "the IR, and reach no node"
        )
        if without_line > total / 2 and any(launch.nodes for launch in sampled.launches):
            note += (
                ". LLVM drops the line of an op with a fused location: write the IR after the fusion without "
                "locations, and compile that file; `opblame record --on onnx-mlir` does so"
            )
        notes.append(note)

    if unlisted := sum(sample.address is None for sample in sampled.samples):
        notes.append(f"{unlisted:,} samples lie in parts of {code.name} that are not listed")
    return notes
