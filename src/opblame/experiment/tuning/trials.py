"""Tries candidates against the best so far. Whatever one of them does, the result is a row."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from opblame.analysis.results.tuning import Trial
from opblame.experiment.sides import Side
from opblame.experiment.tuning.candidates import Candidate
from opblame.experiment.tuning.clock import Clock
from opblame.experiment.tuning.duel import MIN_STEP, Contestant, Duel, duel
from opblame.experiment.tuning.fidelity import Fidelity, Judgement
from opblame.experiment.tuning.rewriting import Rewriter
from opblame.model.errors import OpblameError
from opblame.model.notes import unmeasured_in
from opblame.runtime.processes import TimeLimit
from opblame.tools.base.tool import Progress

_SURE_RATIO = 0.4
"""A smaller gain than this may be the luck of a process or its core, and must be repeated by two new ones."""
_CLEAR_RATIO = 0.85
"""A leader with this gain is worth more than further trials, if time is short."""
_MIN_TRIAL_SECONDS = 0.5


class OutOfTime(Exception):
    """The search has no time for another trial."""


class Leader(NamedTuple):
    """The best candidate so far."""

    candidate: Candidate
    ratio: float = 1.0
    """Its time over the start's, as the product of the steps that led to it."""
    cosine: float | None = None
    model: Path | None = None
    """It runs this rewritten model."""
    recipe: Sequence[str] = ()


class Trials:
    """Keeps the leader loaded, and a row for each candidate."""

    def __init__(
        self, start: Side, rewriter: Rewriter, fidelity: Fidelity, clock: Clock, progress: Progress
    ) -> None:
        self._progress = progress
        self._start = start
        self._rewriter = rewriter
        self._fidelity = fidelity
        self._clock = clock
        self.leader = Leader(Candidate(start.request.setup))
        self.rows: dict[Candidate, Trial] = {}
        self._loading_seconds: list[float] = []
        self._holder: Contestant | None = None
        """This runs the leader, if that is loaded."""

    def has_tried(self, candidate: Candidate) -> bool:
        """Says whether its result is known."""
        return candidate in self.rows or candidate == Candidate(self._start.request.setup)

    def run(
        self, candidate: Candidate, tried: str, finding: str | None = None, wins_ties: bool = False
    ) -> Trial:
        """Tries a candidate, which becomes the leader if it is faster and right."""
        if self.leader.ratio < _CLEAR_RATIO and self._clock.is_time_to_confirm():
            raise OutOfTime
        if self._clock.left_to_search() < min(self._loading_seconds, default=_MIN_TRIAL_SECONDS):
            raise OutOfTime
        so_far = f", the best so far {1 / self.leader.ratio:.2f}x as fast" if self.leader.ratio < 1 else ""
        self._progress(f"trial {len(self.rows) + 1}{so_far}: {tried}")
        row: Trial = {
            "setup": candidate.setup.printable(),
            "changes": candidate.names(self._start.request.setup),
            "tried": tried,
            "finding": finding,
            "verdict": "unfinished",
            "ratio": None,
            "cosine": None,
            "why": "the search ended during it",
            "seconds": 0.0,
        }
        self.rows[candidate] = row
        began = time.monotonic()
        try:
            self._run_in_time(candidate, row, wins_ties)
        finally:
            row["seconds"] = time.monotonic() - began
        self._rewriter.keep_only(self.leader.candidate)
        return row

    def close(self) -> None:
        """Unloads the leader."""
        if self._holder:
            self._holder.close()
        self._holder = None

    def _run_in_time(self, candidate: Candidate, row: Trial, wins_ties: bool) -> None:
        with TimeLimit(self._clock.left_to_search()) as budget:
            try:
                self._load_leader()
                with TimeLimit(self._clock.trial_seconds) as patience, ExitStack() as stack:
                    try:
                        self._challenge(candidate, row, wins_ties, stack, (budget, patience))
                    except OpblameError as error:
                        if not patience.expired:
                            raise
                        seconds = self._clock.trial_seconds
                        raise OpblameError(f"it hangs, or needs more than --timeout {seconds:.0f}") from error
            except OpblameError as error:
                if not budget.expired:
                    row["verdict"] = "failed"
                    row["why"] = error.message
        if self._holder and self._holder.session.job.processes.expired:
            self.close()

    def _load_leader(self) -> Contestant:
        if self._holder is None:
            self._holder = self._load(self.leader.candidate)
        return self._holder

    def _load(self, candidate: Candidate) -> Contestant:
        began = time.monotonic()
        contestant = Contestant(self._rewriter.request(candidate))
        self._loading_seconds.append(time.monotonic() - began)
        return contestant

    def _challenge(
        self,
        candidate: Candidate,
        row: Trial,
        wins_ties: bool,
        stack: ExitStack,
        limits: tuple[TimeLimit, ...],
    ) -> None:
        """Fills in the row. The challenger is closed with `stack`, unless it wins."""
        challenger = self._load(candidate)
        stack.callback(challenger.close)
        judgement = self._first_judgement(challenger, candidate)
        if judgement.verdict == "wrong":
            row.update({"verdict": "wrong", "cosine": judgement.cosine, "why": judgement.why})
            return

        holder = self._load_leader()
        for limit in limits:
            limit.watch(holder.session.job.processes)
        try:
            result = duel(holder, challenger)
        except OpblameError:
            self.close()  # It may have been the leader's process that ended.
            raise
        if result.verdict == "faster" and result.ratio > _SURE_RATIO and not judgement.verdict:
            stack.close()
            self.close()
            challenger = self._load(candidate)
            stack.callback(challenger.close)
            result = _repeated(result, duel(self._load_leader(), challenger))

        wins = result.verdict == "faster" or (wins_ties and result.verdict == "same")
        ratio = self.leader.ratio * result.ratio
        if wins:
            judgement = self._fidelity.on_all_inputs(challenger.request, judgement, candidate.is_lossy)
        elif not judgement.verdict and self._fidelity.has_further_inputs(candidate.is_lossy):
            judgement = Judgement()  # The cosine on one set would flatter it, beside the lowest of all sets.
        verdict = judgement.verdict or result.verdict
        row.update({"verdict": verdict, "ratio": ratio, "cosine": judgement.cosine, "why": judgement.why})
        if wins and not judgement.verdict:
            self.leader = self._as_leader(candidate, ratio, judgement, challenger)
            self.close()
            self._holder = challenger
            stack.pop_all()

    def _as_leader(
        self, candidate: Candidate, ratio: float, judgement: Judgement, winner: Contestant
    ) -> Leader:
        rewritten = winner.request.model if candidate.rewrites else None
        model = self._rewriter.published(rewritten) if rewritten else self._start.request.model
        recipe = [candidate.setup.without_secrets(line) for line in winner.session.recipe(str(model))]
        return Leader(candidate, ratio, judgement.cosine, rewritten, recipe)

    def _first_judgement(self, challenger: Contestant, candidate: Candidate) -> Judgement:
        """Raises if the runtime accepted the setup, and then ran another."""
        known = unmeasured_in(self._start.notes)
        for alarm in unmeasured_in(challenger.request.about.notes):
            if alarm not in known:
                raise OpblameError(alarm)
        if challenger.session.weights_digest != self._start.session.weights_digest:
            return Judgement()
        return self._fidelity.on_first_inputs(challenger.outputs, candidate.is_lossy)


def _repeated(first: Duel, second: Duel) -> Duel:
    """Returns the result of two duels, of which the first was won."""
    ratio = math.sqrt(first.ratio * second.ratio)
    return Duel("faster" if second.verdict == "faster" and ratio < 1 - MIN_STEP else "same", ratio)
