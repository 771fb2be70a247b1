"""Carries each launch's time from its samples' instructions back through every phase to a node.

A line of a shared kernel has an origin in each launch that uses it, so the way back is walked once for
each launch, and takes that launch's own origin. Where the way ends, or strays to a node that the launch
does not compute, the launch's leading line takes the time, as inferred.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from opblame.model.capture import Capture
from opblame.model.compilation import ASM, Basis, Launch, Listing, weakest
from opblame.model.timing import Landmark, LineTime, Sample

MIN_SAMPLES = 5
"""Fewer cannot divide a launch's time: one of them would stand for a quarter of it or more."""

Step = tuple[int, Basis]
"""A line, or 0, and how surely the time belongs there."""


class StageTimes(NamedTuple):
    stage: str
    times: list[LineTime]
    landmarks: dict[int, Landmark]


def chain(capture: Capture, stage: str | None = None) -> list[str]:
    """The stages from `source` up to `stage` or to the last one, each the base of the next."""
    linked = [name for name, found in capture.stages.items() if found.kind in ("source", "phase", "asm")]
    names = [stage or linked[-1]]
    while (base := capture.stages[names[0]].base) and base not in names:
        names.insert(0, base)
    return names


def has_origins(capture: Capture) -> bool:
    """Whether instructions lead back to lines. Those of a runtime's own library lead only to a launch."""
    stage = capture.stages.get(ASM)
    return bool(stage and stage.ops_with_origin + stage.ops_inferred)


class Lineage:
    """The stages of one chain, and the ways between them."""

    def __init__(self, names: list[str], listings: list[Listing]) -> None:
        self.names, self.listings = names, listings
        self._derived: dict[int, dict[int, list[int]]] = {}
        self._by_node: dict[int, dict[int, list[int]]] = {}

    def back(self, level: int, number: int, launch: Launch, site: int, strict: bool) -> Step:
        """The origin of a line that is this launch's own. `site` is the launch's line one level down."""
        line, base = self.listings[level][number], self.listings[level - 1]
        body = base.inside(site) if site and len(line.origins) > 1 else range(0)
        own = [origin for origin in line.origins if origin in body]
        own = own or [o for o in line.origins if not set(base[o].nodes).isdisjoint(launch.nodes)]
        if not own and not strict and len(line.origins) == 1:
            own = list(line.origins)
        origin = base.leading(own)
        stated = len(own) == 1 and origin == line.origins[0]
        return origin, line.basis if stated and line.basis else "inferred"

    def landmarks(self, launch: Launch) -> list[Landmark]:
        sites = self._follow(launch, launch.site, [0] * len(self.names))
        leads = self._follow(launch, launch.lead, sites)
        return [Landmark(site, lead or site) for site, lead in zip(sites, leads, strict=True)]

    def _lead_of(self, level: int, node: int) -> int:
        if level not in self._by_node:
            lines = self._by_node.setdefault(level, {})
            for number, line in self.listings[level]:
                for each in line.nodes:
                    lines.setdefault(each, []).append(number)
        return self.listings[level].leading(self._by_node[level].get(node, ()))

    def _follow(self, launch: Launch, place: tuple[str, int] | None, sites: list[int]) -> list[int]:
        lines = [0] * len(self.names)
        if place is None:
            return lines
        start = self.names.index(place[0])
        lines[start] = place[1]
        for level in range(start, 0, -1):
            found = self.back(level, lines[level], launch, sites[level - 1], True)[0] if lines[level] else 0
            lines[level - 1] = found or (self._lead_of(level - 1, launch.nodes[0]) if launch.nodes else 0)
        for level in range(start + 1, len(self.names)):
            if self.names[level] != ASM:
                if level not in self._derived:
                    self._derived[level] = self.listings[level].by_origin()
                lines[level] = self.listings[level].leading(self._derived[level].get(lines[level - 1], ()))
        return lines

    def walk(self, launch: Launch, marks: list[Landmark], instruction: int) -> list[Step]:
        """A sample's line at each level. `instruction` is 0 for one outside the compiled code."""
        own_from = self.names.index(launch.lead.stage) if launch.lead else -1
        steps: list[Step] = [(instruction, "exact")]
        for level in range(len(self.names) - 1, 0, -1):
            number, basis = steps[-1]
            site, lead = marks[level - 1]
            origin, link = (
                self.back(level, number, launch, site, level - 1 <= own_from) if number else (0, basis)
            )
            steps.append((origin, weakest(basis, link)) if origin else (lead, "inferred"))
        return steps[::-1]


def _shares(
    lineage: Lineage, launch: Launch, marks: list[Landmark], hits: Counter[int], loose: Basis | None
) -> Iterator[tuple[list[Step], int | None, float, int]]:
    """The parts of a launch: each one's lines, its node, its share of the time and its samples.

    With `loose`, instructions have no origins, and are the launch's on that basis.
    """
    total, whole = hits.total(), [(mark.lead, launch.basis or "inferred") for mark in marks]
    node = launch.nodes[0] if len(launch.nodes) == 1 else None
    if not hits.keys() - {0}:
        yield whole, node, 1.0, 0
        return
    if loose:
        yield from (
            ([*whole[:-1], (line, loose)], node, count / total, count) for line, count in hits.items()
        )
        return
    for instruction, count in hits.items():
        steps = lineage.walk(launch, marks, instruction)
        nodes = lineage.listings[0][steps[0][0]].nodes if steps[0][0] else ()
        yield steps, next((node for node in nodes if node in launch.nodes), None), count / total, count


def attribute(
    capture: Capture, samples: Iterable[Sample], timeline: Basis = "exact", fewest: int = MIN_SAMPLES
) -> Iterator[StageTimes]:
    """`timeline` is how surely a sample is its launch's. Fewer than `fewest` do not divide its time.

    Where spans are only fitted, a launch may lie anywhere in the time that none accounts for. If it is
    shorter than that, its samples could all be another's.
    """
    slack = capture.about.total_ms - sum(time.ms for time in capture.launch_times)
    names, loose = chain(capture), None if has_origins(capture) else timeline
    lineage = Lineage(names, [capture.listing(name) for name in names])
    line_at = (
        {address: line for line, address in enumerate(capture.code.addresses, 1)} if capture.code else {}
    )
    hits: dict[int | None, Counter[int]] = {}
    for sample in (sample for sample in samples if not sample.is_waiting):
        hits.setdefault(sample.launch, Counter())[
            line_at.get(-1 if sample.address is None else sample.address, 0)
        ] += 1

    sums: list[dict[tuple[int, int, int | None, Basis], tuple[float, int]]] = [{} for _ in names]
    landmarks = [lineage.landmarks(launch) for launch in capture.launches]
    for index, (launch, time) in enumerate(zip(capture.launches, capture.launch_times, strict=True)):
        own_hits = hits.get(index, Counter())
        own_hits = own_hits if launch.kernel and own_hits.total() >= fewest else Counter()
        tie: Basis | None = "guessed" if loose == "inferred" and time.ms < slack else loose
        for steps, node, share, count in _shares(lineage, launch, landmarks[index], own_hits, tie):
            for name, found, (line, basis) in zip(names, sums, steps, strict=True):
                # A node answers for all of its launch's time, and an instruction only for the work.
                whole = time.ms - time.waiting_ms if name == ASM else time.ms
                if line and time.calls:
                    ms, earlier = found.get((index, line, node, basis), (0.0, 0))
                    found[index, line, node, basis] = (ms + share * whole, earlier + count)
    for level, name in enumerate(names):
        times = [
            LineTime(i, line, node, *sum_, basis) for (i, line, node, basis), sum_ in sums[level].items()
        ]
        yield StageTimes(name, times, {index: marks[level] for index, marks in enumerate(landmarks)})
