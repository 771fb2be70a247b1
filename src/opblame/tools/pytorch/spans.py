"""Turns the timed steps of an inference into spans, by matching them to the steps that were traced."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opblame.build.builder import CaptureBuilder
from opblame.build.launches import unmatched_launch
from opblame.model.timing import Span

WHOLE_STEP = 0
"""No launch is on this line of a graph's code, so it stands for an eager op, or for a graph as one launch."""


class TimedStep(NamedTuple):
    """A call of an eager op or of a compiled graph, as the worker timed it."""

    name: str
    start: int
    end: int
    launches: Sequence[tuple[int, int, int]]
    """Each launch of a graph has its line in the graph's code, its start and its end."""


class StepLaunches(NamedTuple):
    """The launches of a traced step."""

    name: str
    by_line: Mapping[int, int]


def _equal_at_start(a: Sequence[str], b: Sequence[str]) -> int:
    """Returns how many names come before the first difference."""
    shorter = min(len(a), len(b))
    return next((position for position in range(shorter) if a[position] != b[position]), shorter)


class SpanMaker:
    """Knows the traced steps. An inference may take another path, as one that draws random numbers can."""

    def __init__(self, steps: Sequence[StepLaunches], builder: CaptureBuilder) -> None:
        self._steps = steps
        self._names = [step.name for step in steps]
        self._builder = builder
        self._unmatched: dict[str, int] = {}
        self.strayed = 0
        """This many inferences had other steps than the traced one."""

    def spans(self, timed: Sequence[TimedStep], *, may_add_launches: bool) -> list[Span]:
        """Returns the spans of one inference. A step that was not traced is a launch without nodes."""
        spans = []
        for step, traced in zip(timed, self._traced_steps([step.name for step in timed]), strict=True):
            if traced is None:
                if may_add_launches and step.name not in self._unmatched:
                    self._unmatched[step.name] = len(self._builder.launches)
                    launch = unmatched_launch(
                        f"{step.name}, on a path that was not traced", step.name, step.name
                    )
                    self._builder.add_launches([launch])
                if step.name in self._unmatched:
                    spans.append(Span(self._unmatched[step.name], step.start, step.end))
            elif WHOLE_STEP in traced.by_line:
                spans.append(Span(traced.by_line[WHOLE_STEP], step.start, step.end))
            else:
                by_line = traced.by_line
                spans += [
                    Span(by_line[line], start, end) for line, start, end in step.launches if line in by_line
                ]
        return spans

    def _traced_steps(self, names: list[str]) -> Sequence[StepLaunches | None]:
        """Matches the steps before the first difference and after the last. Between, a name tells no line."""
        if names == self._names:
            return self._steps
        self.strayed += 1
        head = _equal_at_start(names, self._names)
        tail = _equal_at_start(names[head:][::-1], self._names[head:][::-1])
        between = [None] * (len(names) - head - tail)
        return [*self._steps[:head], *between, *self._steps[len(self._steps) - tail :]]
