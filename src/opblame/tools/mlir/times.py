"""The times of an import: onnx-mlir's own, or else those that the samples stand for. They are sums."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median

from opblame.build.builder import CaptureBuilder
from opblame.build.mlir.dump_linker import DumpLinker
from opblame.build.sampled_launches import NO_LINE, Sampled, sampled_launches
from opblame.formats.mlir.onnx_dialect import Found, Timer, is_made_up
from opblame.model.capture import About
from opblame.model.cold_start import cold_note, is_cold
from opblame.model.compilation import SOURCE
from opblame.model.errors import OpblameError
from opblame.model.profile import Profile
from opblame.model.text import some
from opblame.model.timing import Inference, LaunchTime, Span
from opblame.tools.mlir.binary import Native
from opblame.tools.onnx_mlir.reports import Reports
from opblame.tools.onnx_mlir.timers import (
    leading_first,
    node_remarks,
    source_lines,
    timer_launches,
    with_silent_followers,
)

_NOTABLE = 0.01


def named_ops(
    stages: DumpLinker, lists: Sequence[list[Timer]], about: About, shown: str
) -> dict[Timer, Found]:
    """The lines of `source` for each op that onnx-mlir names. Each list is in the order of the program."""
    source, named = stages.phases[SOURCE], dict[Timer, Found]()
    for timers in lists:
        named = source_lines(source, stages.stated, timers) | named
    real = [timer for timer in named if not is_made_up(timer[1])]
    if 2 * len(strangers := [name for op, name in real if not named[op, name][0]]) > len(real):
        raise stages.stranger(shown or "the binary", strangers[0])
    if made_up := [
        name for op, name in named if is_made_up(name) and named[op, name] != stages.stated.get((op, name))
    ]:
        placed = any(basis == "guessed" for (_, name), (_, basis) in named.items() if name in made_up)
        made_up.sort(key=lambda name: name.startswith("onnx."))
        about.notes.append(
            f"the names {some(made_up)} cannot be trusted: onnx-mlir made them up, "
            "at most after the node before. "
            + (
                "Where the ops' order leaves one choice, their nodes are guessed from it"
                if placed
                else "Add the model, or a pass log"
            )
        )
    return named


def add_remarks(stages: DumpLinker, reports: Reports, named: Mapping[Timer, Found]) -> None:
    source = stages.phases[SOURCE].listing
    owners = {timer: leading_first(source, lines) for timer, (lines, _) in named.items()}
    remarks, notes = node_remarks(reports.remarks, owners)
    stages.builder.add_remarks(remarks)
    stages.builder.about.notes += notes


def _by_timers(
    stages: DumpLinker, reports: Reports, named: Mapping[Timer, Found]
) -> tuple[Sampled, list[Inference], dict[Timer, int]]:
    source, about = stages.phases[SOURCE].listing, stages.builder.about
    found = with_silent_followers(stages.graph, source, {t: named[t] for t in reports.timers if t in named})
    owners = {timer: (leading_first(source, lines), basis) for timer, (lines, basis) in found.items()}
    launches, numbers = timer_launches(stages.builder.nodes, list(reports.timers), owners)
    of_tick, inferences, clock = [numbers[timer] for timer in reports.timers], [], 0
    counted = reports.inferences
    lengths = [sum(tick.end - tick.start for tick in ticks) / 1e3 for ticks in counted]
    if is_cold(lengths) and len(counted[1]) >= len(counted[0]):  # A second one that is cut off is short too.
        counted, about.first_ms = counted[1:], lengths[0]
        about.notes.append(cold_note(lengths[0], median(lengths[1:])))
    for ticks in counted:
        spans = []
        for timer, start, end in ticks:
            spans.append(Span(of_tick[timer], clock, clock := clock + 1000 * (end - start)))
        inferences.append(Inference((clock - spans[0].start) / 1e6, spans))
    nanoseconds, calls = Counter[int](), Counter[int]()
    for span in (span for inference in inferences for span in inference.spans):
        nanoseconds[span.launch] += span.end - span.start
        calls[span.launch] += 1
    about.total_ms = clock / 1e6
    about.notes.append(f"times are sums over the log's inferences: {len(inferences):,}")
    if 1000 * reports.between > _NOTABLE * clock:
        about.notes.append(f"{reports.between / 1e3:.3g} ms lie between the ops' timers, and do not count")
    times = [LaunchTime(nanoseconds[index] / 1e6, calls[index]) for index in range(len(launches))]
    return Sampled(launches, times, []), inferences, numbers


def _by_samples(builder: CaptureBuilder, native: Native) -> Sampled:
    found, total = (
        sampled_launches(builder.capture(), native.samples, native.ms_per_sample),
        len(native.samples),
    )
    notes, builder.about.total_ms = builder.about.notes, total * native.ms_per_sample
    notes.append(
        f"times are those of {total:,} samples in {native.name}, at {native.ms_per_sample:.3g} ms each"
    )
    if lost := sum(
        t.samples for each, t in zip(found.launches, found.times, strict=True) if each.type == NO_LINE
    ):
        advice = (
            ". LLVM drops the line of an op with a fused location: write the IR after the fusion without "
            "locations, and compile that file; `opblame record --on onnx-mlir` does so"
        )
        notes.append(
            f"{lost:,} samples ({lost / total:.1%}) are on code with line 0 or no line of the IR, "
            "and reach no node" + advice * (2 * lost > total and any(each.nodes for each in found.launches))
        )
    if unlisted := sum(sample.address is None for sample in found.samples):
        notes.append(f"{unlisted:,} samples lie in parts of {native.name} that are not listed")
    return found


def imported_profile(
    stages: DumpLinker,
    reports: Reports,
    named: Mapping[Timer, Found],
    native: Native | None,
    markers: Mapping[int, Timer],
) -> Profile | None:
    """Adds the launches, and returns their times, if the files have any."""
    builder = stages.builder
    inferences: list[Inference] = []
    if reports.inferences:
        if native and native.samples and not reports.timers.keys() & set(markers.values()):
            raise OpblameError(
                f"the PERF-REPORT times and the samples are of two builds: "
                f"{native.holder} has none of those timers",
                "import them apart",
            )
        found, inferences, numbers = _by_timers(stages, reports, named)
        for sample in native.samples if native else ():
            timer = markers.get(sample.address or -1)
            found.samples.append(sample._replace(launch=numbers.get(timer) if timer else None))
        hits = Counter(sample.launch for sample in found.samples)
        found.times[:] = [time._replace(samples=hits[index]) for index, time in enumerate(found.times)]
    elif native and native.samples:
        found = _by_samples(builder, native)
    else:
        return None
    builder.add_launches(found.launches)
    return Profile(
        builder.about.total_ms,
        found.times,
        inferences,
        samples=found.samples,
        totals_are_samples=not inferences,
    )
