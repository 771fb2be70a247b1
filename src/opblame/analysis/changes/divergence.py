"""Finds the first pass after which two compilations of a node differ, and stay different.

Phases are whole, so they say in which phase that happened. Within it, each side has a sequence of versions of
the node, one for each pass that changed it. The pass is the one that follows the last version that both have.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from opblame.analysis.changes.alignment import Alignment
from opblame.analysis.changes.normalised_lines import gist
from opblame.analysis.results.changes import Cause
from opblame.formats.mlir.unit_history import tells_of_node
from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE, Stage

_UNCHANGED = "no change"


class _Version(NamedTuple):
    stage: Stage
    digest: int


class _Side:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._digests: dict[str, dict[int, int]] = {}
        self.passes: dict[str, list[Stage]] = {}
        """By the phase that they lead up to."""
        waiting: list[Stage] = []
        for stage in capture.stages.values():
            if stage.kind == "pass":
                waiting.append(stage)
            elif stage.kind in ("source", "phase"):
                self.passes[stage.name], waiting = waiting, []

    def digest(self, stage: str, node: int) -> int:
        """Of the node's distinct lines, since a kernel that other nodes share stands once."""
        if stage not in self._digests:
            lines: dict[int, set[str]] = {}
            for line in self._capture.listing(stage).lines:
                if (
                    line.op
                    and line.nodes
                    and ("  # " in line.text or tells_of_node(line.op, len(line.nodes) > 1))
                ):
                    text = gist(line)
                    for owner in line.nodes:
                        lines.setdefault(owner, set()).add(text)
            self._digests[stage] = {owner: hash(frozenset(texts)) for owner, texts in lines.items()}
        return self._digests[stage].get(node, 0)

    def versions(self, base: str, phase: str, node: int) -> list[_Version]:
        """Dumps of functions cover other parts each, so there only the node's history shows a change."""
        stages = self.passes[phase]
        if not all(stage.whole for stage in stages):
            changed = {change.stage for change in self._capture.history(node)}
            stages = [stage for stage in stages if stage.name in changed]
        found = [_Version(self._capture.stages[base], self.digest(base, node))]
        for stage in (*stages, self._capture.stages[phase]):
            if (digest := self.digest(stage.name, node)) != found[-1].digest:
                found.append(_Version(stage, digest))
        return found


class Divergence:
    def __init__(self, alignment: Alignment) -> None:
        self._a, self._b = _Side(alignment.a), _Side(alignment.b)
        same_backend = alignment.a.about.backend == alignment.b.about.backend
        has_passes = all(any(side.passes.values()) for side in (self._a, self._b))
        self._phases = (
            [p for p in self._a.passes if p in self._b.passes] if same_backend and has_passes else []
        )

    def first(self, members: Sequence[tuple[int | None, int | None]]) -> Cause | None:
        """For any of these nodes, each given as A and B have it. Its `a` and `b` are stages."""
        parted = [
            (phase, a, b)
            for a, b in members
            if a is not None and b is not None and (phase := self._first_phase(a, b))
        ]
        earliest = min((phase for phase, _, _ in parted), default=None)
        found = [self._parting(phase, a, b) for phase, a, b in parted if phase == earliest]
        if not found:
            return None
        _, first, second = min(found)
        return {"kind": "pass", "a": first, "b": second}

    def _first_phase(self, a: int, b: int) -> int:
        """0 if the node ends up the same, or was different in the model already."""
        if not self._phases or self._a.digest(SOURCE, a) != self._b.digest(SOURCE, b):
            return 0
        last = len(self._phases) - 1
        same = next(
            index
            for index in range(last, -1, -1)
            if self._a.digest(self._phases[index], a) == self._b.digest(self._phases[index], b)
        )
        return 0 if same == last else same + 1

    @cached_property
    def _places(self) -> tuple[dict[str, int], dict[str, int]]:
        """Each side's stages, numbered in one order in which a pass that both ran has one number."""
        from rapidfuzz.distance import Indel

        places: tuple[dict[str, int], dict[str, int]] = {}, {}
        count = 0
        for phase in self._phases:
            a, b = self._a.passes[phase], self._b.passes[phase]
            for step in Indel.opcodes([stage.title for stage in a], [stage.title for stage in b]):
                own = a[step.src_start : step.src_end], b[step.dest_start : step.dest_end]
                for numbers, stages in zip(places, own, strict=True):
                    numbers |= {stage.name: count + offset for offset, stage in enumerate(stages)}
                count += max(map(len, own))
            places[0][phase] = places[1][phase] = count
            count += 1
        return places

    def _parting(self, index: int, a: int, b: int) -> tuple[int, str, str]:
        base, phase = self._phases[index - 1 : index + 1]
        first, second = self._a.versions(base, phase, a), self._b.versions(base, phase, b)
        later = {version.digest: position for position, version in enumerate(second)}
        common = max(position for position, version in enumerate(first) if version.digest in later)
        following = first[common + 1 : common + 2], second[later[first[common].digest] + 1 :][:1]
        names = [next((version.stage.name for version in side), _UNCHANGED) for side in following]
        places = [numbers.get(name) for numbers, name in zip(self._places, names, strict=True)]
        place = min(each for each in places if each is not None)
        shown = [name if own == place else _UNCHANGED for name, own in zip(names, places, strict=True)]
        return place, shown[0], shown[1]
