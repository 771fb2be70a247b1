"""Finds the first pass after which two compilations of a node differ, and stay different.

A phase lists the whole program, so the phases say roughly where that happened. Within a phase, each side has
a sequence of versions of the node, one for each pass that changed it. The pass that is sought is the one that
follows the last version that both sides have.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from opblame.analysis.changes.alignment import Alignment
from opblame.analysis.changes.groups import Member
from opblame.analysis.changes.normalised_lines import is_pseudo_code, normalise
from opblame.analysis.results.changes import NO_CHANGE, Cause
from opblame.formats.mlir.op_roles import is_node_work
from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE, Stage


class _Version(NamedTuple):
    """One form of a node, with the stage that first has it."""

    stage: str
    digest: int


class _DivergedNode(NamedTuple):
    """A node that the two sides compile differently."""

    phase: int
    """The index of the phase from which on it differs."""
    a: int
    b: int


class _Fork(NamedTuple):
    """The pass at which two compilations of a node part. The earlier of two forks sorts first."""

    position: int
    a_stage: str
    """The pass's stage in A, or NO_CHANGE if it does not change the node there."""
    b_stage: str


class _Positions(NamedTuple):
    """Each side's stages, numbered in one order in which a pass that both sides ran has one number."""

    a: dict[str, int]
    b: dict[str, int]


def _passes_by_phase(capture: Capture) -> dict[str, list[Stage]]:
    """Returns the passes that lead up to each phase. `source` counts as the first phase."""
    by_phase = {}
    passes: list[Stage] = []
    for stage in capture.stages.values():
        if stage.kind == "pass":
            passes.append(stage)
        elif stage.kind in ("source", "phase"):
            by_phase[stage.name] = passes
            passes = []
    return by_phase


class _Side:
    """Follows the nodes of one capture through its stages."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._digests_by_stage: dict[str, dict[int, int]] = {}
        self.passes_by_phase = _passes_by_phase(capture)
        self.has_passes = any(self.passes_by_phase.values())

    def digest(self, stage: str, node: int) -> int:
        """Returns a hash of what a stage computes for a node, or 0 if it has no line for it."""
        if stage not in self._digests_by_stage:
            self._digests_by_stage[stage] = self._digest_nodes(stage)
        return self._digests_by_stage[stage].get(node, 0)

    def _digest_nodes(self, stage: str) -> dict[int, int]:
        """Hashes each node's distinct lines, since a kernel that several nodes share is listed only once."""
        texts_by_node: dict[int, set[str]] = {}
        for line in self._capture.listing(stage).lines:
            if not line.op or not line.nodes:
                continue
            if is_pseudo_code(line) or is_node_work(line.op, len(line.nodes) > 1):
                text = normalise(line)
                for node in line.nodes:
                    texts_by_node.setdefault(node, set()).add(text)
        return {node: hash(frozenset(texts)) for node, texts in texts_by_node.items()}

    def versions(self, previous_phase: str, phase: str, node: int) -> list[_Version]:
        """Returns the forms that a node takes on its way from one phase to the next."""
        passes = self.passes_by_phase[phase]
        if not all(stage.whole for stage in passes):
            # Each dump covers other functions, so only the node's history shows which passes changed it.
            changed_in = {change.stage for change in self._capture.history(node)}
            passes = [stage for stage in passes if stage.name in changed_in]

        versions = [_Version(previous_phase, self.digest(previous_phase, node))]
        for name in (*(stage.name for stage in passes), phase):
            digest = self.digest(name, node)
            if digest != versions[-1].digest:
                versions.append(_Version(name, digest))
        return versions


def _next_stage(versions: Sequence[_Version], index: int) -> str:
    """Returns the stage that makes the version after this one, or NO_CHANGE if this one is the last."""
    return versions[index + 1].stage if index + 1 < len(versions) else NO_CHANGE


class Divergence:
    """Finds where the two sides of an alignment begin to compile nodes differently."""

    def __init__(self, alignment: Alignment) -> None:
        self._a = _Side(alignment.a)
        self._b = _Side(alignment.b)
        self._phases: list[str] = []
        """The phases that both sides have. It is empty if their passes cannot be compared."""
        is_same_backend = alignment.a.about.backend == alignment.b.about.backend
        if is_same_backend and self._a.has_passes and self._b.has_passes:
            self._phases = [phase for phase in self._a.passes_by_phase if phase in self._b.passes_by_phase]

    def first_pass(self, members: Sequence[Member]) -> Cause | None:
        """Returns the first pass after which any of these nodes differs. Its `a` and `b` are stages."""
        diverged = []
        for a, b in members:
            if a is None or b is None:
                continue
            phase = self._first_differing_phase(a, b)
            if phase is not None:
                diverged.append(_DivergedNode(phase, a, b))
        if not diverged:
            return None
        earliest_phase = min(node.phase for node in diverged)
        fork = min(self._find_fork(node) for node in diverged if node.phase == earliest_phase)
        return {"kind": "pass", "a": fork.a_stage, "b": fork.b_stage}

    def _is_same_in(self, stage: str, a: int, b: int) -> bool:
        return self._a.digest(stage, a) == self._b.digest(stage, b)

    def _first_differing_phase(self, a: int, b: int) -> int | None:
        """Returns the index of the phase from which on a node differs.

        It is None if the node ends up the same, or was different in the model already.
        """
        if not self._phases or not self._is_same_in(SOURCE, a, b):
            return None
        first_differing = None
        for index in reversed(range(len(self._phases))):
            if self._is_same_in(self._phases[index], a, b):
                break
            first_differing = index
        return first_differing

    @cached_property
    def _positions(self) -> _Positions:
        """Numbers the stages by diffing the titles of the two sides' passes, phase by phase."""
        from rapidfuzz.distance import Indel

        positions = _Positions(a={}, b={})
        next_position = 0
        for phase in self._phases:
            a_passes = self._a.passes_by_phase[phase]
            b_passes = self._b.passes_by_phase[phase]
            a_titles = [stage.title for stage in a_passes]
            b_titles = [stage.title for stage in b_passes]
            for opcode in Indel.opcodes(a_titles, b_titles):
                a_block = a_passes[opcode.src_start : opcode.src_end]
                b_block = b_passes[opcode.dest_start : opcode.dest_end]
                for position, stage in enumerate(a_block, next_position):
                    positions.a[stage.name] = position
                for position, stage in enumerate(b_block, next_position):
                    positions.b[stage.name] = position
                next_position += max(len(a_block), len(b_block))
            positions.a[phase] = next_position
            positions.b[phase] = next_position
            next_position += 1
        return positions

    def _find_fork(self, node: _DivergedNode) -> _Fork:
        """Finds the pass that follows the last version of the node that both sides have."""
        previous_phase = self._phases[node.phase - 1]
        phase = self._phases[node.phase]
        a_versions = self._a.versions(previous_phase, phase, node.a)
        b_versions = self._b.versions(previous_phase, phase, node.b)

        b_index_by_digest = {version.digest: index for index, version in enumerate(b_versions)}
        a_index = max(
            index for index, version in enumerate(a_versions) if version.digest in b_index_by_digest
        )
        b_index = b_index_by_digest[a_versions[a_index].digest]
        a_stage = _next_stage(a_versions, a_index)
        b_stage = _next_stage(b_versions, b_index)

        # If the sides go on with different passes, the earlier one is where they part.
        a_position = self._positions.a.get(a_stage)
        b_position = self._positions.b.get(b_stage)
        earliest = min(position for position in (a_position, b_position) if position is not None)
        return _Fork(
            position=earliest,
            a_stage=a_stage if a_position == earliest else NO_CHANGE,
            b_stage=b_stage if b_position == earliest else NO_CHANGE,
        )
