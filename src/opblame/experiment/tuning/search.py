"""Decides which candidate to try next. It climbs from the start, one remedy at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from opblame.analysis.results.tuning import Trial
from opblame.experiment.tuning.candidates import Candidate, Menu
from opblame.experiment.tuning.duel import MIN_STEP
from opblame.experiment.tuning.trials import Trials
from opblame.model.text import list_some, plural
from opblame.tools.base.remedies import Remedy

_LOSING = ("slower", "wrong", "failed", "inaccurate")
_FIRST_KEPT_SHARE = 1 / 32
_GROWTH = 3
_KEPT_PRECISION = 0.05
"""The search for the fewest layers to keep ends when it knows their number to this share of all."""


class Search:
    """`run` ends when nothing is left to try, or raises `OutOfTime`."""

    def __init__(self, trials: Trials, menu: Menu, sensitive_nodes: Callable[[Candidate], list[str]]) -> None:
        """`sensitive_nodes` ranks the nodes that a candidate's rewrite changes, the most damaged first."""
        self._trials = trials
        self._menu = menu
        self._sensitive_nodes = sensitive_nodes
        self._results: dict[Remedy, Trial] = {}
        """This has the latest row in which each remedy was added by itself."""
        self._protected: set[Remedy] = set()

    @property
    def _leader(self) -> Candidate:
        return self._trials.leader.candidate

    def untried(self) -> list[str]:
        """Names the remedies for the leader's backend that have no result."""
        tried = {remedy for remedy, row in self._results.items() if row["verdict"] != "unfinished"}
        return [remedy.name for remedy in self._menu.remedies(self._leader.base) if remedy not in tried]

    def run(self) -> None:
        """Repeats its steps for as long as one of them finds another leader."""
        for candidate in self._menu.other_backends():
            self._trials.run(candidate, f"on {candidate.base.backend}")
        before = None
        while before != self._leader:
            before = self._leader
            for remedy in self._open_remedies():
                self._add(remedy)
            self._protect_the_most_promising()
            if before == self._leader:
                self._add_together(self._one_for_each_knob(self._open_remedies()))
            self._trim()

    def _open_remedies(self) -> list[Remedy]:
        """Returns those that the leader lacks, and that have not lost."""
        taken_knobs = {remedy.knob for remedy in self._leader.remedies if remedy.knob}
        remedies = []
        for remedy in self._menu.remedies(self._leader.base):
            row = self._results.get(remedy)
            has_lost = row is not None and (row["verdict"] in _LOSING or remedy.knob in taken_knobs)
            if remedy not in self._leader.remedies and not has_lost:
                remedies.append(remedy)
        return remedies

    def _add(self, remedy: Remedy) -> None:
        candidate = self._leader.plus(remedy)
        if not self._trials.has_tried(candidate):
            self._results[remedy] = self._trials.run(candidate, remedy.name, self._menu.finding_for(remedy))

    @staticmethod
    def _one_for_each_knob(remedies: Sequence[Remedy]) -> list[Remedy]:
        by_knob = {remedy.knob or remedy.name: remedy for remedy in reversed(remedies)}
        return list(reversed(by_knob.values()))

    def _add_together(self, remedies: Sequence[Remedy]) -> None:
        """Tries remedies that do nothing alone. One trial tests all their pairs, unless one harms."""
        candidate = self._leader.plus(*remedies)
        if len(remedies) < 2 or self._trials.has_tried(candidate):
            return
        names = [remedy.name for remedy in remedies]
        if self._trials.run(candidate, f"together: {list_some(names)}")["verdict"] in _LOSING:
            middle = len(remedies) // 2
            self._add_together(remedies[:middle])
            self._add_together(remedies[middle:])

    def _trim(self) -> None:
        """Takes out each remedy that the leader is as fast without."""
        for remedy in self._leader.in_order:
            candidate = self._leader.minus(remedy)
            if not self._trials.has_tried(candidate):
                self._trials.run(candidate, f"again, leaving out {remedy.name}", wins_ties=True)

    def _beats_leader(self, row: Trial) -> bool:
        return row["ratio"] is not None and row["ratio"] < (1 - MIN_STEP) * self._trials.leader.ratio

    def _protect_the_most_promising(self) -> None:
        """Gives the rewrites that were fast but too inaccurate another chance, the nearest miss first."""
        misses = [
            remedy
            for remedy, row in self._results.items()
            if remedy.rewrite and remedy.is_lossy and row["verdict"] == "inaccurate"
        ]
        for remedy in sorted(misses, key=lambda remedy: -(self._results[remedy]["cosine"] or 0.0)):
            if remedy not in self._protected and self._beats_leader(self._results[remedy]):
                self._protected.add(remedy)
                self._keep_sensitive_layers(remedy)

    def _keep_sensitive_layers(self, remedy: Remedy) -> None:
        """Looks for the fewest layers that a rewrite must leave alone to be accurate enough."""
        # Another rewrite would give the nodes other names than the ranking has.
        options = self._leader.minus(*self._leader.rewrites)
        nodes = self._sensitive_nodes(Candidate(options.base).plus(remedy))
        too_few = 0
        enough = len(nodes)
        count = math.ceil(_FIRST_KEPT_SHARE * len(nodes))
        while too_few < count < enough:
            name = f"{remedy.name} but for {plural(count, 'layer')}"
            candidate = options.plus(replace(remedy, name=name, kept=tuple(nodes[:count])))
            row = self._trials.run(candidate, name, self._menu.finding_for(remedy))
            if row["verdict"] == "inaccurate" and self._beats_leader(row):
                too_few = count
            elif row["ratio"] is None:
                return
            else:  # To keep more than these would only be slower.
                enough = count
            if enough - too_few <= _KEPT_PRECISION * len(nodes):
                return
            count = min(_GROWTH * count, (too_few + enough) // 2)
