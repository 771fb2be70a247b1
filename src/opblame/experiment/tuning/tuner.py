"""Runs `tune`: it profiles the start, searches, confirms the best, and builds the answer."""

import math
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from opblame.analysis.repeats.layers import layer_names
from opblame.analysis.results.common_keys import add_notes, new_result
from opblame.analysis.results.tuning import AppliedChange, Best, Tuned
from opblame.analysis.time.advice import finding_rows
from opblame.experiment.comparing import TOO_NOISY, sampled_ms_within
from opblame.experiment.request import Request, prefixed_progress
from opblame.experiment.sides import record_alone
from opblame.experiment.tuning.candidates import Candidate, Menu, Scope
from opblame.experiment.tuning.clock import Clock
from opblame.experiment.tuning.confirming import MIN_GAIN, Confirmed, confirm
from opblame.experiment.tuning.fidelity import Fidelity
from opblame.experiment.tuning.gains import gains
from opblame.experiment.tuning.input_sets import choose_inputs
from opblame.experiment.tuning.notes import INTERRUPTED, UNCHECKED, notes_on_outputs, notes_on_untried
from opblame.experiment.tuning.result_folder import write_folder
from opblame.experiment.tuning.rewriting import Rewriter
from opblame.experiment.tuning.search import Search
from opblame.experiment.tuning.sensitivity import sensitive_nodes
from opblame.experiment.tuning.trials import OutOfTime, Trials
from opblame.io.folders import scratch_folder
from opblame.io.output_folder import TUNING, check_folder
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError, Stopped
from opblame.model.notes import alarms_in
from opblame.model.setup import Setup
from opblame.model.text import list_some
from opblame.runtime.processes import TimeLimit
from opblame.tools.base.remedies import Remedy


class Job(NamedTuple):
    """What the user asked of `tune`."""

    seconds: float
    min_cosine: float | None
    scope: Scope
    timeout: float | None
    folder: Path
    is_folder_named: bool
    """Otherwise it is written only for a changed model."""
    guard: Guard


def _applied_changes(candidate: Candidate, start: Setup) -> list[AppliedChange]:
    remedies = candidate.in_order
    if candidate.base != start:
        remedies.insert(0, Remedy(name=candidate.names(start)[0], does="runs the model on that backend"))
    return [
        {"name": remedy.name, "does": remedy.does, "lossy": remedy.is_lossy, "kept": list(remedy.kept)}
        for remedy in remedies
    ]


class _Tuner:
    """Holds one search. It records the start when it is made."""

    def __init__(self, request: Request, job: Job, stack: ExitStack) -> None:
        began = time.monotonic()
        self._progress = request.progress
        folder = stack.enter_context(scratch_folder())
        with TimeLimit(job.timeout or math.inf):
            self._sets = choose_inputs(request, job.scope.is_lossy, folder)
            start = self._start = record_alone(request, stack, sampled_ms=sampled_ms_within(job.seconds))
        request.progress = lambda step: None  # The requests that are made of it would tell of each loading.
        self._began = began
        self._job = job
        self._stack = stack
        self._clock = Clock(began, job.seconds, job.timeout)

        findings = finding_rows(start.capture)
        self._fidelity = Fidelity(start, self._sets, job.min_cosine)
        scope = job.scope._replace(is_lossy=job.scope.is_lossy and self._fidelity.can_judge)
        self._menu = Menu(start, list(dict.fromkeys(finding["kind"] for finding in findings)), scope)
        self._rewriter = Rewriter(start, folder, job.folder, self._fidelity.calibration_inputs)
        self._trials = Trials(start, self._rewriter, self._fidelity, self._clock, self._progress)
        stack.callback(self._trials.close)
        self._search = Search(self._trials, self._menu, self._sensitive_nodes)
        about = start.capture.about
        self.result: Tuned = {
            **new_result(alarms_in(start.notes)),
            "model": about.model,
            "setup": start.request.setup.printable(),
            "threads": about.threads,
            "latency_ms": about.latency_ms or 0.0,
            "findings": [finding["text"] for finding in findings],
            "min_cosine": job.min_cosine,
            "inputs": "given" if start.request.input_files else "seeded",
            "input_count": 1 + len(self._sets.files),
            "best": None,
            "confirmation": None,
            "rows": [],
            "untried": [],
            "folder": None,
            "interrupted": False,
            "seconds": 0.0,
        }

    def run(self) -> None:
        """Fills in the result."""
        job = self._job
        start = Candidate(self._start.request.setup)
        may_rewrite = any(remedy.rewrite for remedy in self._menu.remedies(start.base))
        if may_rewrite or job.scope.backends:
            check_folder(job.folder, TUNING, job.guard)
        confirmed = None
        try:
            with suppress(OutOfTime):
                self._search.run()
            self._trials.close()
            if self._trials.leader.candidate != start:
                confirmed = self._confirm()
        except (KeyboardInterrupt, Stopped):
            self.result["interrupted"] = True
            add_notes(self.result, [INTERRUPTED])

        self.result["rows"] = list(self._trials.rows.values())
        self.result["untried"] = self._search.untried()
        can_judge = self._fidelity.can_judge
        add_notes(self.result, notes_on_outputs(self.result, can_judge, self._sets.has_noise_for_cache))
        add_notes(
            self.result, notes_on_untried(self.result, self._menu.withheld(start.base) if can_judge else {})
        )
        leader = self._trials.leader
        if confirmed or (self.result["interrupted"] and leader.candidate != start):
            self._add_best(confirmed)

    def _sensitive_nodes(self, candidate: Candidate) -> list[str]:
        name = candidate.rewrites[-1].name
        self._progress(f"finding the layers that {name} harms most")
        with TimeLimit(self._clock.left_to_search()) as limit:
            try:
                return sensitive_nodes(self._start, self._rewriter.request(candidate))
            except OpblameError as error:
                reason = "the budget ended" if limit.expired else error.message
                add_notes(self.result, [f"{name} was not tried on fewer layers: {reason}"])
                return []

    def _confirm(self) -> Confirmed | None:
        """Returns the rounds if they bear the leader out."""
        candidate = self._trials.leader.candidate
        names = candidate.names(self._start.request.setup)
        progress = prefixed_progress(self._progress, "confirming")
        deadline = self._clock.confirming_deadline()
        try:
            request = self._rewriter.request(candidate)
            with TimeLimit(deadline - time.monotonic() + 2 * self._clock.trial_seconds):
                confirmed = confirm(self._start, request, deadline, self._stack, progress)
        except OpblameError as error:
            add_notes(self.result, [f"{list_some(names)} led the search, and then failed: {error.message}"])
            return None
        whole = confirmed.comparison["end_to_end"]
        self.result["confirmation"] = {
            "setup": candidate.setup.printable(),
            "changes": names,
            "rounds": confirmed.comparison["rounds"],
            "ratio": whole["ratio"],
            "interval": whole["interval"],
            "verdict": whole["verdict"],
        }
        problems = [alarm for alarm in confirmed.comparison["unmeasured"] if alarm not in self._start.notes]
        if self._trials.leader.cosine is not None:
            outputs = list(confirmed.side.outputs.values())
            problems += filter(None, [self._fidelity.on_first_inputs(outputs, candidate.is_lossy).why])
        if problems:
            add_notes(self.result, [f"{list_some(names)} led the search, and then failed: {problems[0]}"])
        elif whole["verdict"] == "inconclusive" and whole["ratio"] < 1 - MIN_GAIN:
            add_notes(self.result, [TOO_NOISY])
        return confirmed if confirmed.is_faster and not problems else None

    def _add_best(self, confirmed: Confirmed | None) -> None:
        candidate, ratio, cosine, rewritten, recipe = self._trials.leader
        result = self.result
        job = self._job
        best: Best = {
            "setup": candidate.setup.printable(),
            "model": str(self._rewriter.published(rewritten)) if rewritten else None,
            "ratio": ratio,
            "interval": None,
            "cosine": cosine,
            "confirmed": confirmed is not None,
            "start_ms": result["latency_ms"],
            "ms": ratio * result["latency_ms"],
            "changes": _applied_changes(candidate, self._start.request.setup),
            "gains": gains(confirmed.comparison, layer_names(self._start.capture)) if confirmed else [],
            "recipe": list(recipe),
        }
        if confirmed:
            whole = confirmed.comparison["end_to_end"]
            best["ratio"] = whole["ratio"]
            best["interval"] = whole["interval"]
            best["start_ms"] = whole["a_ms"]
            best["ms"] = whole["b_ms"]
        result["best"] = best
        result["input_count"] = 1 + len(self._sets.further(candidate.is_lossy))
        if cosine is None:
            add_notes(result, [UNCHECKED])
        if rewritten or job.is_folder_named:
            result["folder"] = str(job.folder)
            result["seconds"] = time.monotonic() - self._began
            write_folder(job.folder, result, rewritten, job.guard)


def run_tuning(request: Request, job: Job) -> Tuned:
    """Returns the answer, also after an interruption, unless that came before the start had been profiled."""
    began = time.monotonic()
    if job.is_folder_named:
        check_folder(job.folder, TUNING, job.guard)
    with ExitStack() as stack:
        tuner = _Tuner(request, job, stack)
        tuner.run()
    tuner.result["seconds"] = time.monotonic() - began
    return tuner.result
