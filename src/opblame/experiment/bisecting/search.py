"""Halves a list of releases until a good and a bad one are neighbours."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from opblame.analysis.results.bisection import Trial
from opblame.model.errors import OpblameError
from opblame.model.setup import Setup
from opblame.tools.base.tool import Progress

TryRelease = Callable[[Setup, Setup], Trial]
"""Sets the second release against the first. It raises if the second cannot be installed or run."""


class Neighbours(NamedTuple):
    """A good release and a bad one, with nothing between them that could be tried."""

    last_good: Setup
    first_bad: Setup
    skipped: list[Setup]


def new_trial(base: Setup, release: Setup, is_bad: bool, why: str | None = None) -> Trial:
    """Returns a trial that has no times."""
    return {
        "setup": release.shareable(),
        "against": base.shareable(),
        "verdict": "bad" if is_bad else "good",
        "ratio": None,
        "interval": None,
        "rounds": 0,
        "why": why,
    }


class Search:
    """Searches releases of which the first is good and the last is bad, and keeps each trial."""

    def __init__(self, releases: Sequence[Setup], try_release: TryRelease, progress: Progress) -> None:
        self._releases = releases
        self._try_release = try_release
        self._progress = progress
        self._skipped: set[int] = set()
        self.trials: list[Trial] = []

    def first_bad_after(self, base: Setup) -> Neighbours:
        """Finds the first release that is bad against this one."""
        low = self._releases.index(base)
        high = len(self._releases) - 1
        while untried := [index for index in range(low + 1, high) if index not in self._skipped]:
            middle = untried[len(untried) // 2]
            self._progress(f"trying {self._releases[middle].shareable()}, of {len(untried)} releases left")
            verdict = self._try(base, self._releases[middle])
            if verdict == "skipped":
                self._skipped.add(middle)
            elif verdict == "bad":
                high = middle
            else:
                low = middle
        return Neighbours(self._releases[low], self._releases[high], list(self._releases[low + 1 : high]))

    def _try(self, base: Setup, release: Setup) -> str:
        try:
            trial = self._try_release(base, release)
        except OpblameError as error:
            trial = new_trial(base, release, is_bad=False, why=error.message)
            trial["verdict"] = "skipped"
        self.trials.append(trial)
        return trial["verdict"]
