"""Carries each launch's time from its samples' instructions back through every phase to a node.

The stages form a *chain* from `source` to `asm`, in which each stage is the base of the next. A *level* is a
position in that chain, so `source` is level 0. Each line names its origins on the level below.

A line of a shared kernel has an origin in each launch that uses it, so the way back is walked once for
each launch, and takes that launch's own origin. Where the way ends, or strays to a node that the launch
does not compute, the launch's leading line takes the time, as inferred.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from opblame.model.capture import Capture
from opblame.model.compilation import ASM, Basis, Launch, Listing, Place, weakest
from opblame.model.timing import Landmark, LaunchTime, LineTime, Sample

MIN_SAMPLES = 5
"""Fewer samples cannot divide a launch's time: one of them would stand for a quarter of it or more."""

_NO_LINE = 0


class StageTimes(NamedTuple):
    """These are the results of attribution for one stage."""

    stage: str
    times: list[LineTime]
    landmarks: dict[int, Landmark]
    """There is one for each launch."""


class _Step(NamedTuple):
    """A step is the line on one level that some time belongs to, and how surely it belongs there."""

    line: int
    basis: Basis


class _Part(NamedTuple):
    """A part of a launch is the time of one instruction, or all of it where samples do not divide it."""

    steps: list[_Step]
    """There is one for each level."""
    node: int | None
    """It is None if nothing says which of the launch's nodes the part computes."""
    share: float
    samples: int


def stage_chain(capture: Capture, stage: str | None = None) -> list[str]:
    """Returns the stages from `source` up to `stage` or to the last one, each the base of the next."""
    if not stage:
        linked = [name for name, other in capture.stages.items() if other.kind in ("source", "phase", "asm")]
        stage = linked[-1]
    names = [stage]
    base = capture.stages[stage].base
    while base and base not in names:
        names.insert(0, base)
        base = capture.stages[base].base
    return names


def has_origins(capture: Capture) -> bool:
    """Says whether instructions lead back to lines. Those of a runtime's library lead only to a launch."""
    stage = capture.stages.get(ASM)
    return stage is not None and stage.ops_with_origin + stage.ops_inferred > 0


class _Lineage:
    """Follows a launch's lines up and down the stages of one chain."""

    def __init__(self, names: list[str], listings: list[Listing]) -> None:
        self.names = names
        self.listings = listings
        # Both indexes are made for a level when it is first asked about.
        self._lines_by_origin: dict[int, dict[int, list[int]]] = {}
        self._lines_by_node: dict[int, dict[int, list[int]]] = {}

    def landmarks(self, launch: Launch) -> list[Landmark]:
        """Returns the lines that stand for the launch on each level."""
        sites = self._follow(launch, launch.site, [_NO_LINE] * len(self.names))
        leads = self._follow(launch, launch.lead, sites)
        return [Landmark(site=site, lead=lead or site) for site, lead in zip(sites, leads, strict=True)]

    def walk_back(self, launch: Launch, landmarks: list[Landmark], instruction: int) -> list[_Step]:
        """Returns a sample's line on each level. `instruction` is 0 for one outside the compiled code."""
        # On the level of its leading line, and on those below, no other launch shares the launch's lines.
        last_unshared_level = self.names.index(launch.lead.stage) if launch.lead else -1
        step = _Step(instruction, "exact")
        steps = [step]
        for level in range(len(self.names) - 1, 0, -1):
            landmark = landmarks[level - 1]
            origin = _Step(_NO_LINE, "inferred")
            if step.line:
                must_be_own = level - 1 <= last_unshared_level
                origin = self._origin(level, step.line, launch, landmark.site, must_be_own=must_be_own)
            if origin.line:
                step = _Step(origin.line, weakest(step.basis, origin.basis))
            else:
                step = _Step(landmark.lead, "inferred")
            steps.append(step)
        steps.reverse()
        return steps

    def _origin(self, level: int, number: int, launch: Launch, site: int, *, must_be_own: bool) -> _Step:
        """Returns that origin of a line which belongs to this launch. Its line is 0 if there is none.

        `site` is the line that starts the launch on the level below. Unless `must_be_own`, a line's only
        origin is taken even if it has none of the launch's nodes, as happens in a shared kernel.
        """
        line = self.listings[level][number]
        base = self.listings[level - 1]
        candidates = []
        if site and len(line.origins) > 1:
            body = base.inside(site)
            candidates = [origin for origin in line.origins if origin in body]
        if not candidates:
            candidates = [
                origin for origin in line.origins if not set(base[origin].nodes).isdisjoint(launch.nodes)
            ]
        if not candidates and not must_be_own and len(line.origins) == 1:
            candidates = list(line.origins)

        chosen = base.leading(candidates)
        is_as_stated = len(candidates) == 1 and chosen == line.origins[0]
        if is_as_stated and line.basis:
            return _Step(chosen, line.basis)
        return _Step(chosen, "inferred")

    def _follow(self, launch: Launch, place: Place | None, sites: list[int]) -> list[int]:
        """Returns the line on each level that corresponds to `place`, or 0 where there is none."""
        lines = [_NO_LINE] * len(self.names)
        if place is None:
            return lines
        start = self.names.index(place.stage)
        lines[start] = place.line

        for level in range(start, 0, -1):
            origin = _NO_LINE
            if lines[level]:
                origin = self._origin(level, lines[level], launch, sites[level - 1], must_be_own=True).line
            if not origin and launch.nodes:
                origin = self._leading_line_of_node(level - 1, launch.nodes[0])
            lines[level - 1] = origin

        for level in range(start + 1, len(self.names)):
            if self.names[level] != ASM:
                lines[level] = self._leading_line_from(level, lines[level - 1])
        return lines

    def _leading_line_of_node(self, level: int, node: int) -> int:
        listing = self.listings[level]
        if level not in self._lines_by_node:
            by_node: dict[int, list[int]] = {}
            for number, line in listing:
                for line_node in line.nodes:
                    by_node.setdefault(line_node, []).append(number)
            self._lines_by_node[level] = by_node
        return listing.leading(self._lines_by_node[level].get(node, ()))

    def _leading_line_from(self, level: int, origin: int) -> int:
        """Returns the heaviest of a level's lines that came from `origin` on the level below."""
        listing = self.listings[level]
        if level not in self._lines_by_origin:
            self._lines_by_origin[level] = listing.by_origin()
        return listing.leading(self._lines_by_origin[level].get(origin, ()))


class _StageTotals:
    """Sums the parts of launches on the lines of one stage."""

    def __init__(self, stage: str) -> None:
        self._stage = stage
        self._times: dict[tuple[int, _Step, int | None], LineTime] = {}

    def add(self, launch: int, time: LaunchTime, part: _Part, step: _Step) -> None:
        """Adds a part of the launch's time to the line of `step`."""
        if not step.line:
            return
        # A node answers for all of its launch's time, and an instruction only for the work.
        launch_ms = time.ms - time.waiting_ms if self._stage == ASM else time.ms
        ms = part.share * launch_ms
        samples = part.samples
        key = (launch, step, part.node)
        if earlier := self._times.get(key):
            ms += earlier.ms
            samples += earlier.samples
        self._times[key] = LineTime(launch, step.line, part.node, ms, samples, step.basis)

    def times(self) -> list[LineTime]:
        """Returns the sums, in the order in which they were begun."""
        return list(self._times.values())


def _samples_by_launch(capture: Capture, samples: Iterable[Sample]) -> dict[int | None, Counter[int]]:
    """Counts each launch's samples by their line of `asm`, which is 0 outside the listed code."""
    addresses = capture.code.addresses if capture.code else []
    line_at: dict[int | None, int] = {address: line for line, address in enumerate(addresses, 1)}
    counts: dict[int | None, Counter[int]] = {}
    for sample in samples:
        if sample.is_waiting:
            continue
        if sample.launch not in counts:
            counts[sample.launch] = Counter()
        counts[sample.launch][line_at.get(sample.address, _NO_LINE)] += 1
    return counts


def _whole_launch(launch: Launch, landmarks: list[Landmark]) -> _Part:
    """Returns the launch as one part, which lies on its leading line on each level."""
    steps = [_Step(landmark.lead, launch.basis or "inferred") for landmark in landmarks]
    node = launch.nodes[0] if len(launch.nodes) == 1 else None
    return _Part(steps, node, share=1.0, samples=0)


def _parts_without_origins(whole: _Part, counts: Counter[int], basis: Basis) -> Iterator[_Part]:
    """Divides a launch among its instructions, which lead back to no line. On other levels it stays whole."""
    total = counts.total()
    for instruction, count in counts.items():
        steps = [*whole.steps[:-1], _Step(instruction, basis)]
        yield _Part(steps, whole.node, share=count / total, samples=count)


def _parts_by_origins(
    lineage: _Lineage, launch: Launch, landmarks: list[Landmark], counts: Counter[int]
) -> Iterator[_Part]:
    """Divides a launch among its instructions, and follows each of them back to a node."""
    total = counts.total()
    for instruction, count in counts.items():
        steps = lineage.walk_back(launch, landmarks, instruction)
        source_line = steps[0].line
        line_nodes = lineage.listings[0][source_line].nodes if source_line else ()
        node = next((node for node in line_nodes if node in launch.nodes), None)
        yield _Part(steps, node, share=count / total, samples=count)


def _runs_only_library_code(
    capture: Capture, launch: Launch, lineage: _Lineage, counts: Counter[int]
) -> bool:
    """Says whether a launch calls a library, in a run whose other launches have compiled kernels."""
    assert capture.code
    if any(lineage.listings[-1][line].origins for line in counts if line != _NO_LINE):
        return False
    return not capture.about.is_sum and all(kernel.name != launch.kernel for kernel in capture.code.kernels)


def _sample_basis(timeline: Basis, launch_ms: float, slack_ms: float) -> Basis:
    """Returns how surely the samples that a launch was given are its own.

    Where spans are only fitted, a launch may lie anywhere in the slack, the time that no launch accounts for.
    If it is shorter than that, its samples could all be another's.
    """
    if timeline == "inferred" and launch_ms < slack_ms:
        return "guessed"
    return timeline


def attribute(
    capture: Capture, samples: Iterable[Sample], timeline: Basis = "exact", min_samples: int = MIN_SAMPLES
) -> Iterator[StageTimes]:
    """Yields the times of the lines of each stage in the chain, starting with `source`.

    `timeline` is how surely a sample is its launch's. Fewer than `min_samples` do not divide a launch's time.
    """
    names = stage_chain(capture)
    lineage = _Lineage(names, [capture.listing(name) for name in names])
    instructions_have_origins = has_origins(capture)
    slack_ms = capture.about.total_ms - sum(time.ms for time in capture.launch_times)
    counts_by_launch = _samples_by_launch(capture, samples)
    landmarks_by_launch = [lineage.landmarks(launch) for launch in capture.launches]

    totals = [_StageTotals(name) for name in names]
    for index, (launch, time) in enumerate(zip(capture.launches, capture.launch_times, strict=True)):
        if not time.calls:
            continue
        landmarks = landmarks_by_launch[index]
        counts = counts_by_launch.get(index, Counter())
        has_instructions = any(line != _NO_LINE for line in counts)
        parts: Iterable[_Part]
        if not launch.kernel or not has_instructions or counts.total() < min_samples:
            parts = [_whole_launch(launch, landmarks)]
        elif instructions_have_origins and not _runs_only_library_code(capture, launch, lineage, counts):
            parts = _parts_by_origins(lineage, launch, landmarks, counts)
        else:
            basis = _sample_basis(timeline, time.ms, slack_ms)
            parts = _parts_without_origins(_whole_launch(launch, landmarks), counts, basis)
        for part in parts:
            for stage_totals, step in zip(totals, part.steps, strict=True):
                stage_totals.add(index, time, part, step)

    for level, name in enumerate(names):
        on_level = {index: landmarks[level] for index, landmarks in enumerate(landmarks_by_launch)}
        yield StageTimes(name, totals[level].times(), on_level)
