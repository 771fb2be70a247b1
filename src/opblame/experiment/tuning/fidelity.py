"""Judges whether a candidate still computes what the start does."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from opblame.analysis.accuracy.agreement import outputs_verdict
from opblame.analysis.accuracy.output_tally import OutputTally
from opblame.analysis.results.runs import OutputRow
from opblame.analysis.results.tuning import TrialVerdict
from opblame.experiment.request import Request
from opblame.experiment.reruns import Rerun, Reruns
from opblame.experiment.sides import Side
from opblame.experiment.tuning.input_sets import InputSets
from opblame.model.dtypes import BY_NUMPY
from opblame.runtime.inputs import Array, InputRequest

_ROUNDING_COSINE = 0.999
"""A change that should cost no accuracy, and has a lower cosine, computes wrongly."""


class Judgement(NamedTuple):
    """What the outputs say about a candidate."""

    cosine: float | None = None
    """It is None if the outputs cannot be compared."""
    verdict: TrialVerdict | None = None
    """It is None if they are good enough."""
    why: str | None = None


def _cosine_of(row: OutputRow) -> float:
    """Only floats have a cosine that means anything. Any other output must be equal."""
    dtype = BY_NUMPY.get(row["dtype"])
    cosine = row.get("cosine")
    if cosine is not None and dtype and dtype.kind in ("float", "complex"):
        return cosine
    return 1.0 if row["ok"] else 0.0


def _relative_error(row: OutputRow) -> float:
    sqnr_db = row.get("sqnr_db")
    return 0.0 if sqnr_db is None else math.pow(10, -sqnr_db / 20)


def _closeness(row: OutputRow) -> float:
    """Returns the cosine, or that of noise as large as the error if it is lower.

    A cosine is blind to scale: that of a single score is 1, however wrong the score is.
    """
    return min(_cosine_of(row), 1 / math.hypot(1, _relative_error(row)))


class Fidelity:
    """Holds the start's outputs on each set of inputs."""

    def __init__(self, start: Side, sets: InputSets, min_cosine: float | None) -> None:
        self._start = start
        self._sets = sets
        self._min_cosine = min_cosine
        self._expected: list[Rerun] = []
        """These are for the sets after the first, as far as they were needed."""
        rows = self._rows(start.outputs, list(start.outputs.values()))
        self.can_judge = start.is_repeatable and outputs_verdict(rows, repeatable=True)["agree"] is True
        """It cannot if the start's outputs are random, or have no finite value."""

    def calibration_inputs(self) -> list[dict[str, Array]]:
        """Returns every second set, so that the others judge a calibration that has not seen them."""
        further = self._start_on(self._sets.files)
        return [self._start.session.inputs, *(rerun.inputs for rerun in further)][::2]

    def has_further_inputs(self, is_lossy: bool) -> bool:
        """Says whether `on_all_inputs` knows more than `on_first_inputs`."""
        return bool(self._sets.further(is_lossy))

    def on_first_inputs(self, outputs: Sequence[Array], is_lossy: bool) -> Judgement:
        """Judges a candidate's outputs on the inputs that it is timed on."""
        if not self.can_judge:
            return Judgement()
        return self._judge(
            self._rows(self._start.outputs, outputs), is_lossy, self._start.request.inputs_name
        )

    def on_all_inputs(self, request: Request, first: Judgement, is_lossy: bool) -> Judgement:
        """Runs a candidate on the further inputs too, and returns the worst judgement."""
        if first.cosine is None or first.verdict:
            return first
        further = self._sets.further(is_lossy)
        worst = first
        with closing(Reruns(request)) as reruns:
            for inputs, expected in zip(further, self._start_on(further), strict=False):
                actual = reruns.run(replace(inputs, shared=expected.inputs))
                rows = self._rows(self._start.named(expected.outputs), actual.outputs)
                name = inputs.file.name if self._sets.files and inputs.file else f"seed {inputs.seed}"
                judgement = self._judge(rows, is_lossy, name)
                if judgement.verdict:
                    return judgement
                worst = min(worst, judgement, key=lambda each: each.cosine or 0.0)
        return worst

    def _start_on(self, further: Sequence[InputRequest]) -> list[Rerun]:
        with closing(Reruns(self._start.request)) as reruns:
            for inputs in further[len(self._expected) :]:
                self._expected.append(reruns.run(inputs))
        return self._expected

    def _rows(self, expected: Mapping[str, Array], actual: Sequence[Array]) -> list[OutputRow]:
        tally = OutputTally(self._start.tolerance())
        tally.add(expected, self._start.named(actual))
        return tally.rows()

    def _judge(self, rows: list[OutputRow], is_lossy: bool, inputs_name: str | None) -> Judgement:
        cosine = min(map(_cosine_of, rows))
        beyond_tolerance = [row for row in rows if not row["ok"]]
        if not beyond_tolerance:
            return Judgement(cosine)
        worst = min(beyond_tolerance, key=_closeness)
        output = f"output '{worst['name']}' on {inputs_name}" if inputs_name else f"output '{worst['name']}'"
        if not is_lossy and _closeness(worst) < _ROUNDING_COSINE:
            return Judgement(cosine, "wrong", f"{output}: {worst['problem']}")
        if self._min_cosine is None:
            return Judgement(
                cosine, "inaccurate", f"{output}: {worst['problem']}, which --min-cosine may allow"
            )
        if _closeness(worst) >= self._min_cosine:
            return Judgement(cosine)
        if _cosine_of(worst) >= self._min_cosine:
            problem = f"is off by {_relative_error(worst):.0%}, in a way that its cosine does not show"
        elif _cosine_of(worst):
            problem = f"has a cosine of {_cosine_of(worst):.4f}"
        else:
            problem = f"differs: {worst['problem']}"
        return Judgement(cosine, "inaccurate", f"{output} {problem}")
