"""Finds the release in which a model's result changed."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from opblame.analysis.accuracy.output_tally import OutputTally
from opblame.analysis.results.bisection import Bisection, Trial
from opblame.analysis.results.runs import not_compared
from opblame.experiment.bisecting.search import Search, new_trial
from opblame.experiment.bisecting.subject import Subject
from opblame.experiment.checking import NO_FOLDERS, run_check
from opblame.experiment.reruns import Reruns
from opblame.experiment.sides import record_alone
from opblame.model.errors import OpblameError
from opblame.model.setup import Setup
from opblame.runtime.inputs import Array


class _Checker:
    """Sets the outputs of each release against those of the good end."""

    def __init__(self, subject: Subject, rtol: float | None, atol: float | None) -> None:
        self._subject = subject
        with subject.named_in_errors(subject.good), ExitStack() as stack:
            self._good = record_alone(subject.request(subject.good), stack, runs=1)
            self._tolerance = self._good.tolerance(rtol, atol)
            self._expected = self._outputs(subject.good)
        if self.try_release(subject.good, subject.good)["verdict"] == "bad":
            raise OpblameError(
                f"the outputs on {subject.good.shareable()} differ from run to run, so none can be checked",
                "the model draws random numbers: turn that off with --inputs, or remove the random op",
            )

    def _outputs(self, release: Setup) -> list[dict[str, Array]]:
        """Returns the outputs for each file of inputs."""
        request = self._subject.request(release)
        inputs = [replace(request.inputs, file=file) for file in request.input_files] or [request.inputs]
        with closing(Reruns(request)) as reruns:
            return [self._good.named(reruns.run(each).outputs) for each in inputs]

    def try_release(self, base: Setup, release: Setup) -> Trial:
        tally = OutputTally(self._tolerance)
        for expected, actual in zip(self._expected, self._outputs(release), strict=True):
            tally.add(expected, actual)
        rows = tally.rows()
        if len(reasons := not_compared(rows)) == len(rows):
            raise OpblameError(
                f"nothing was compared: on these inputs, {', '.join(reasons)}",
                "give valid ones with --inputs",
            )
        problems = [f"in '{row['name']}', {row['problem']}" for row in rows if not row["ok"]]
        return new_trial(base, release, is_bad=bool(problems), why=next(iter(problems), None))


def bisect_result(
    subject: Subject, releases: Sequence[Setup], rtol: float | None, atol: float | None
) -> Bisection:
    """Finds the first release whose outputs differ from the good end's, and the node that is to blame."""
    checker = _Checker(subject, rtol, atol)
    with subject.named_in_errors(subject.bad):
        ends = checker.try_release(subject.good, subject.bad)
    if ends["verdict"] != "bad":
        raise OpblameError(
            f"there is nothing to search for: {ends['setup']} agrees with {ends['against']}",
            "give other ends, the inputs on which you saw the wrong result, or a tighter --rtol",
        )
    search = Search(releases, checker.try_release, subject.progress)
    neighbours = search.first_bad_after(subject.good)

    notes = []
    for reference in dict.fromkeys([neighbours.last_good, subject.good]):
        requests = subject.request(neighbours.first_bad), subject.request(reference)
        checked = run_check(*requests, NO_FOLDERS, rtol=rtol, atol=atol, is_reference_chosen=True)
        if not checked["ok"]:
            break
        notes.append(f"the change came in several steps: {checked['setup']} agrees with {checked['against']}")
    step = subject.new_step(neighbours, "check", ("--on", neighbours.first_bad), ("--against", reference))
    if bad := checked["first_bad"]:
        step["nodes"] = list(dict.fromkeys([bad["node"], *bad["nodes"]]))
        step["cause"] = f"{bad['cause']}: {bad['why']}"
    return subject.answer([step], [ends, *search.trials], [*notes, *checked["notes"]])
