"""Divides a layer's time among its instances, and finds those that stand out from the others."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from statistics import median
from typing import NamedTuple

from opblame.analysis.python_lines.booking import does_work
from opblame.analysis.repeats.layers import layers_of
from opblame.analysis.repeats.parts import Part
from opblame.analysis.results.repeats import Outlier, Repeats, Spread
from opblame.analysis.totals import total_ms
from opblame.model.capture import Capture
from opblame.model.text import list_some

_MIN_INSTANCES = 3
"""Of two instances, neither is the usual one."""
_MIN_FACTOR = 1.15
"""Equal instances differ by up to a tenth, with what their neighbours leave in the caches."""
_MIN_FACTOR_UNCONFIRMED = 1.5
"""This holds if the capture has only sums, in which one interruption looks like a slower instance."""
_MIN_DEVIATIONS = 7
"""An outlier is this many median deviations from the median: about five standard deviations."""
_MIN_SHARE = 0.002
_MIN_LARGE_SHARE = 0.02
"""A difference must have the first share of the whole run, unless its layer has the second."""
_MIN_DIFFERENCE_MS = 0.005
"""A profiler's cost for one launch varies by less than this."""
_MIN_PROFILER_COSTS = 3
_MAX_EVENT_COST_MS = 0.02
"""A profiler's own page faults fall on the same launches each time, and cost a few events each."""
_MIN_INFERENCES = 5
"""On a busy machine, the fastest of fewer inferences is often disturbed too."""
_UNDISTURBED_DIVISOR = 8
"""The time of a launch's fastest eighth counts. Among thousands, some are interrupted in most inferences."""
_MIN_TYPICAL_SHARE = 0.5
"""An undisturbed inference must show this much of the difference between the means."""


class _Instance(NamedTuple):
    part: Part
    launches: list[int]
    ms: float


def spread_of(times: Sequence[float]) -> Spread:
    """Returns the spread of the instances' times."""
    return {"min_ms": min(times), "median_ms": median(times), "max_ms": max(times)}


def _factor(ms: float, usual_ms: float) -> float:
    return max(ms, usual_ms) / min(ms, usual_ms) if ms and usual_ms else float("inf")


def is_far(ms: float, usual_ms: float) -> bool:
    """Says whether two times differ by more than those of equal instances do."""
    return _factor(ms, usual_ms) >= _MIN_FACTOR


class Spreads:
    """Describes the instances of a capture's layers."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._layers = layers_of(capture)

    @cached_property
    def _series(self) -> dict[int, list[float]]:
        return self._capture.launch_series()

    def describe(self, launches: Sequence[int]) -> Repeats:
        """Takes the launches of one layer. An instance in which none ran is not counted."""
        instances = self._instances(launches)
        if not instances:
            return {"repeats": 1, "operands": None, "spread": None, "instances": [], "outliers": []}
        return {
            "repeats": len(instances),
            "operands": instances[0].part.operands,
            "spread": spread_of([each.ms for each in instances]) if len(instances) > 1 else None,
            "instances": [{"name": each.part.name, "ms": each.ms} for each in instances],
            "outliers": self._outliers(instances),
        }

    def _instances(self, launches: Sequence[int]) -> list[_Instance]:
        capture = self._capture
        by_first_node: dict[int, list[int]] = {}
        for index in launches:
            nodes = capture.launches[index].nodes
            if nodes and capture.launch_times[index].calls:
                by_first_node.setdefault(self._layers.instance_of(nodes[0]).nodes[0], []).append(index)
        return [
            _Instance(self._layers.instance_of(node), own, total_ms(capture, own))
            for node, own in sorted(by_first_node.items())
        ]

    def _outliers(self, instances: Sequence[_Instance]) -> list[Outlier]:
        """Returns them with the one that differs most first."""
        if len(instances) < _MIN_INSTANCES:
            return []
        usual_ms = median(each.ms for each in instances)
        if not usual_ms:
            return []
        deviation = median(abs(each.ms - usual_ms) for each in instances)
        run_ms = self._capture.about.total_ms
        min_difference = max(_MIN_DEVIATIONS * deviation, _MIN_DIFFERENCE_MS)
        if sum(each.ms for each in instances) < _MIN_LARGE_SHARE * run_ms:
            min_difference = max(min_difference, _MIN_SHARE * run_ms)
        by_difference = sorted(instances, key=lambda each: -abs(each.ms - usual_ms))
        usual = by_difference[-1]
        # Each outlier is set against this, and it takes a pass over all instances.
        typical_ms = cache(lambda: median(filter(None, map(self._typical_ms, instances))))
        return [
            {
                "name": each.part.name,
                "ms": each.ms,
                "ratio": each.ms / usual_ms,
                "why": self._why(each, usual),
            }
            for each in by_difference
            if abs(each.ms - usual_ms) > min_difference
            and is_far(each.ms, usual_ms)
            and abs(each.ms - usual_ms) > _MIN_PROFILER_COSTS * self._profiler_ms(each)
            and self._is_confirmed(each, typical_ms, usual_ms)
        ]

    def _profiler_ms(self, instance: _Instance) -> float:
        """Returns the most that the profiler added to one call of any of the instance's launches."""
        times = (self._capture.launch_times[launch] for launch in instance.launches)
        return max(min(time.profiler_ms / time.calls, _MAX_EVENT_COST_MS) for time in times)

    def _typical_ms(self, instance: _Instance) -> float | None:
        """Returns the instance's time in an undisturbed inference, or None if there are too few of those."""
        series = [self._series.get(launch, []) for launch in instance.launches]
        if self._capture.about.are_means or min(map(len, series)) < _MIN_INFERENCES:
            return None
        return sum(sorted(times)[len(times) // _UNDISTURBED_DIVISOR] for times in series)

    def _is_confirmed(
        self, instance: _Instance, typical_of_all: Callable[[], float], usual_ms: float
    ) -> bool:
        """Says whether it also stands out in an undisturbed inference. A few slow ones can move a mean."""
        own_ms = self._typical_ms(instance)
        if own_ms is None:
            return _factor(instance.ms, usual_ms) >= _MIN_FACTOR_UNCONFIRMED
        typical_ms = typical_of_all() if own_ms else usual_ms
        explained_share = (own_ms - typical_ms) / (instance.ms - usual_ms)
        return explained_share >= _MIN_TYPICAL_SHARE and _factor(own_ms, typical_ms) >= _MIN_FACTOR**0.5

    def _why(self, instance: _Instance, usual: _Instance) -> str | None:
        """Returns what is known to differ from a usual instance. Nothing shows that it is the cause."""
        own, others = self._types(instance), self._types(usual)
        if instance.part.form != usual.part.form and instance.part.type == usual.part.type:
            return "its shapes differ"
        if own - others:
            return f"it also has {list_some(sorted(own - others))}"
        if others - own:
            return f"it lacks {list_some(sorted(others - own))}"
        return "it runs other kernels" if self._kernels(instance) != self._kernels(usual) else None

    def _types(self, instance: _Instance) -> set[str]:
        nodes = (self._capture.nodes[index] for index in instance.part.nodes)
        return {node.type for node in nodes if not node.fate and does_work(node)}

    def _kernels(self, instance: _Instance) -> set[str]:
        return {self._capture.launches[index].plain_kernel for index in instance.launches}
