"""Holds the model and the inputs that a bisection runs on each release."""

import shlex
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from opblame.analysis.results.bisection import Bisection, Step, Trial
from opblame.analysis.results.common_keys import new_result
from opblame.experiment.bisecting.search import Neighbours
from opblame.experiment.request import Request
from opblame.experiment.sides import named_in_errors
from opblame.model.notes import Alarm
from opblame.model.privacy import HIDDEN, is_private
from opblame.model.setup import Setup
from opblame.model.text import list_some


def _without_secrets(setup: Setup) -> str:
    """Unlike a capture, a command keeps the folders, since it is to run on this machine."""
    options = tuple((key, HIDDEN if is_private(key, value) else value) for key, value in setup.options)
    return str(replace(setup, options=options))


class Subject:
    """A model with its inputs, and the two ends of the search."""

    def __init__(self, request: Request, bad: Setup, input_options: Sequence[str]) -> None:
        """Takes the request for the good end, and the words that give its inputs on a command line."""
        self._request = request
        self._input_options = input_options
        self.good = request.setup
        self.bad = bad
        self.progress = request.progress

    def request(self, release: Setup) -> Request:
        """Returns a new request for the model on a release."""
        return self._request.on_setup(str(release))

    def named_in_errors(self, release: Setup) -> AbstractContextManager[None]:
        """Makes an error in the block say so if it is one of the ends that failed."""
        role = {self.good: "--good", self.bad: "--bad"}.get(release, "")
        return named_in_errors(role, release.shareable(), "cannot be tried")

    def new_step(self, neighbours: Neighbours, subcommand: str, *setups: tuple[str, Setup]) -> Step:
        """Returns a step that has no findings yet. Each setup comes with its option in the command."""
        words = ["opblame", subcommand, str(self._request.model)]
        for option, setup in setups:
            words += [option, _without_secrets(setup)]
        return {
            "last_good": neighbours.last_good.shareable(),
            "first_bad": neighbours.first_bad.shareable(),
            "skipped": [setup.shareable() for setup in neighbours.skipped],
            "ratio": None,
            "interval": None,
            "nodes": [],
            "causes": [],
            "cause": None,
            "command": shlex.join([*words, *self._input_options]),
        }

    def answer(self, steps: list[Step], trials: list[Trial], notes: Sequence[str]) -> Bisection:
        """Returns the answer for a wrong result. One for a time differs in `change` and `measured`."""
        alarms = [
            Alarm(
                f"THE RELEASE IS NOT CERTAIN: the change may have come in {list_some(step['skipped'])}, "
                "which could not be tried"
            )
            for step in steps
            if step["skipped"]
        ]
        return {
            **new_result([*alarms, *notes]),
            "model": self._request.about.model,
            "good": self.good.shareable(),
            "bad": self.bad.shareable(),
            "change": "wrong",
            "measured": [],
            **steps[0],
            "steps": steps,
            "rows": trials,
        }
