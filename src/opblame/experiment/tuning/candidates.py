"""Defines a candidate, and chooses the remedies that a search may use."""

from collections.abc import Sequence
from typing import NamedTuple

from opblame.experiment.sides import Side
from opblame.formats.model_formats import peek_format
from opblame.model.setup import Setup
from opblame.runtime.machine import has_huge_pages_on_request, usable_cpus
from opblame.tools.base.remedies import Remedy, Situation, setting
from opblame.tools.registry import BACKENDS, readers_of

_SHARED_OPTIONS = ("function", "env.")
"""These options of the start hold on another backend too."""
_HUGE_PAGES = Remedy(
    name="huge pages",
    does="has glibc put large allocations, such as weights, into huge pages",
    options=(("env.GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"),),
)


class Candidate(NamedTuple):
    """A setup with some remedies."""

    base: Setup
    remedies: frozenset[Remedy] = frozenset()

    @property
    def in_order(self) -> list[Remedy]:
        """Gives its remedies as they are applied: a lossy rewrite comes after any other."""
        return sorted(self.remedies, key=lambda remedy: (bool(remedy.options), remedy.is_lossy, remedy.name))

    @property
    def setup(self) -> Setup:
        """Gives the setup that runs it."""
        setup = self.base
        for remedy in self.in_order:
            setup = remedy.applied_to(setup)
        return setup

    @property
    def rewrites(self) -> tuple[Remedy, ...]:
        """Gives the remedies that change the model."""
        return tuple(remedy for remedy in self.in_order if remedy.rewrite)

    @property
    def is_lossy(self) -> bool:
        """Says whether any of its remedies costs accuracy."""
        return any(remedy.is_lossy for remedy in self.remedies)

    def plus(self, *remedies: Remedy) -> "Candidate":
        """Returns it with these remedies, in place of any that they exclude."""
        knobs = {remedy.knob for remedy in remedies if remedy.knob}
        others = (remedy for remedy in self.remedies if remedy.knob not in knobs)
        return self._replace(remedies=frozenset([*others, *remedies]))

    def minus(self, *remedies: Remedy) -> "Candidate":
        """Returns it without these remedies."""
        return self._replace(remedies=self.remedies.difference(remedies))

    def names(self, start: Setup) -> list[str]:
        """Names all that differs from the start."""
        backend = [] if self.base == start else [f"on {self.base.backend}"]
        return [*backend, *(remedy.name for remedy in self.in_order)]


class Scope(NamedTuple):
    """Says what a search may change."""

    is_lossy: bool = False
    threads: bool = False
    backends: bool = False


class Menu:
    """Has the remedies for one model, on any backend."""

    def __init__(self, start: Side, findings: Sequence[str], scope: Scope) -> None:
        """`findings` are the kinds of the start's findings, the largest first."""
        self._request = start.request
        self._threads = start.capture.about.threads
        self._node_types = {node.type for node in start.capture.nodes}
        self._findings = findings
        self._scope = scope

    def finding_for(self, remedy: Remedy) -> str | None:
        """Returns the kind of the largest finding that points at a remedy."""
        return next((kind for kind in self._findings if kind in remedy.cures), None)

    def remedies(self, base: Setup) -> list[Remedy]:
        """Returns those to try on a setup. The ones that the profile points at are first."""
        ranks: dict[str | None, int] = {kind: rank for rank, kind in enumerate([*self._findings, None])}
        allowed = [remedy for remedy in self._all(base) if not self.obstacle(remedy)]
        return sorted(allowed, key=lambda remedy: ranks[self.finding_for(remedy)])

    def withheld(self, base: Setup) -> dict[str, list[str]]:
        """Returns the names of the remedies that the user could allow, by what that takes."""
        names: dict[str, list[str]] = {}
        for remedy in self._all(base):
            if obstacle := self.obstacle(remedy):
                names.setdefault(obstacle, []).append(remedy.name)
        return names

    def obstacle(self, remedy: Remedy) -> str | None:
        """Says why a remedy may not be tried, in words that follow its name."""
        if remedy.is_lossy and not self._scope.is_lossy:
            return "may cost accuracy, and so need --min-cosine"
        if remedy.is_calibrated and not self._request.input_files:
            return "learn the ranges of values, and so need real --inputs"
        return None

    def other_backends(self) -> list[Candidate]:
        """Returns a candidate for each other installed backend that reads the model, if those are allowed."""
        if not self._scope.backends:
            return []
        start = self._request.setup
        options = [option for option in start.options if option[0].startswith(_SHARED_OPTIONS)]
        if self._threads:
            options.append(("threads", str(self._threads)))
        return [
            Candidate(Setup(name, (*options, *BACKENDS[name].tuning.full_precision)))
            for name in readers_of(peek_format(self._request.model))
            if name != start.backend and not BACKENDS[name].missing()
        ]

    def _all(self, base: Setup) -> list[Remedy]:
        tuning = BACKENDS[base.backend].tuning
        situation = Situation(base, self._threads, self._node_types, self._findings)
        remedies = [*tuning.undoing(base), *self._thread_counts(), *tuning.remedies(situation)]
        if has_huge_pages_on_request() and not base.get(_HUGE_PAGES.options[0][0]):
            remedies.append(_HUGE_PAGES)
        shapes_vary = self._request.inputs.step is not None or len(self._request.input_files) > 1
        return [
            remedy
            for remedy in remedies
            if not (remedy.fixes_shapes and shapes_vary)
            and (remedy.rewrite or set(remedy.applied_to(base).options) != set(base.options))
        ]

    def _thread_counts(self) -> list[Remedy]:
        if not self._scope.threads:
            return []
        cpus = usable_cpus()
        counts = {cpus, max(1, cpus // 2), *(1 << power for power in range(cpus.bit_length()))}
        return [
            setting("threads", str(count), f"computes on {count} of {cpus} CPUs", cures=("waiting-threads",))
            for count in sorted(counts - {self._threads}, reverse=True)
        ]
