"""Makes a capture of the real calls that the hook has profiled in a user's program."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import msgspec

from opblame.build.builder import CaptureBuilder
from opblame.build.launch_times import launch_times, undisturbed
from opblame.build.profiler_cost import CostLimits, measured_cost, without_cost
from opblame.model.capture import PYTHON_BETWEEN_LAUNCHES
from opblame.model.errors import OpblameError
from opblame.model.graph import Graph
from opblame.model.notes import Alarm
from opblame.model.profile import Profile
from opblame.model.program import Workload
from opblame.model.tensors import shape_text
from opblame.model.timing import Finding, Inference, Work
from opblame.tools.pytorch.runner import cost_limits
from opblame.tools.pytorch.spans import SpanMaker, StepLaunches, TimedStep
from opblame.tools.pytorch.traced import Traced, node_names, source_graph

_USUAL_SHARE_OF_LIMITS = 0.5
"""Where no unprofiled call can be compared, the profiler is taken to cost this share of what it can."""
_MIN_CALLS_PER_PROFILED = 2
"""With this many calls for each profiled one, their median is that of an unprofiled call."""
_NS_PER_MS = 1e6


class AddedProgram(NamedTuple):
    """What a backend has made of a traced call."""

    steps: list[StepLaunches]
    work: list[Work]
    findings: Callable[[Sequence[Inference]], Sequence[Finding]] = lambda inferences: ()


AddProgram = Callable[[CaptureBuilder, Traced, Graph, Path], AddedProgram]
"""Hands the builder the stages after `source`. It is also given the folder of the user's code."""


def _timed_calls(typical: Any, profiles: Sequence[Any]) -> list[Any]:
    """Returns the calls that count: those that were only timed, or else the traced one.

    Another process may have other numbers for its compiled graphs.
    """
    timed = [each for each in profiles if "traced" not in each and each["process"] == typical["process"]]
    return timed or [typical]


def _describe(builder: CaptureBuilder, typical: Any, traced: Traced) -> None:
    about = builder.about
    _, inputs = typical["shapes"]
    about.inputs = {name: shape_text(tuple(shape)) for name, shape in inputs}
    about.model_sha256 = hashlib.sha256(repr(node_names(traced)).encode(errors="replace")).hexdigest()
    about.versions |= typical["versions"]
    about.threads = typical["threads"]
    about.between_launches = PYTHON_BETWEEN_LAUNCHES
    for detail, reason in traced.lost.items():
        builder.note(f"the answer lacks {detail or 'a detail'} ({reason})")
    builder.note(
        "nothing is sampled inside a program; for instructions, use `opblame record FILE.py:FUNCTION`"
    )


def _unprofiled_ms(profiled_ms: float, calls: Sequence[Any], workload: Workload, limits: CostLimits) -> float:
    """Returns what the calls would have taken without the profiler."""
    has_one_shape = all(low == high for dimensions in workload.ranges.values() for low, high in dimensions)
    if workload.ranges and has_one_shape and workload.calls > _MIN_CALLS_PER_PROFILED * (len(calls) + 1):
        return workload.latency_ms["p50"]
    tracing_ms = fmean(call["tracing_ns"] for call in calls) / _NS_PER_MS
    max_cost_ms = limits.outside_ms + limits.per_event_ms * sum(limits.events.values())
    return max(profiled_ms - tracing_ms - _USUAL_SHARE_OF_LIMITS * max_cost_ms, 0.0)


def read_profiles(
    typical: Any,
    profiles: Sequence[Any],
    workload: Workload,
    builder: CaptureBuilder,
    add_program: AddProgram,
) -> Profile:
    """Gives the builder the program of the `typical` traced call, and returns the times of the calls."""
    traced = msgspec.convert(typical["traced"], Traced)
    if not traced.ops:
        raise OpblameError("its calls run no op of PyTorch in their own thread")
    _describe(builder, typical, traced)
    folder = Path(typical["folder"])
    source = source_graph(traced, node_names(traced))
    builder.add_source_graph(source, python_root=folder)
    program = add_program(builder, traced, source, folder)

    calls = _timed_calls(typical, profiles)
    span_maker = SpanMaker(program.steps, builder)
    inferences = []
    for call in calls:
        spans = span_maker.spans([TimedStep(*step) for step in call["steps"]], may_add_launches=True)
        inferences.append(Inference(call["nanoseconds"] / _NS_PER_MS, spans))
    if span_maker.strayed:
        builder.note(
            Alarm(
                f"THE OPS DIFFER between calls: {span_maker.strayed} of {len(calls)} took another path than "
                "the traced one, and the ops on that path have no line"
            )
        )
    if calls == [typical]:
        builder.note("only its first call was profiled, which may have been cold, and was also traced")

    is_undisturbed = undisturbed([inference.ms for inference in inferences])
    kept = [inference for inference, is_kept in zip(inferences, is_undisturbed, strict=True) if is_kept]
    total_ms = fmean(inference.ms for inference in kept)
    times = launch_times(kept, builder.launches, ())
    limits = cost_limits(traced, program.steps)
    limits_with_tracing = limits._replace(outside_ms=limits.outside_ms + calls[0]["tracing_ns"] / _NS_PER_MS)
    plain_ms = _unprofiled_ms(total_ms, calls, workload, limits)
    cost = measured_cost(times, total_ms, plain_ms, limits=limits_with_tracing)
    times = without_cost(times, cost)
    about = builder.about
    about.profiler_ms = cost.outside_ms + sum(time.profiler_ms for time in times)
    about.latency_ms = workload.latency_ms["p50"]
    if workload.calls <= _MIN_CALLS_PER_PROFILED * len(profiles):
        about.latency_ms = total_ms - about.profiler_ms

    # A rate needs the shapes of the calls that were timed, and only the traced call has them.
    work = program.work if all(call["shapes"] == typical["shapes"] for call in calls) else []
    return Profile(
        total_ms=total_ms,
        totals=times,
        inferences=inferences,
        disturbed={index for index, is_kept in enumerate(is_undisturbed) if not is_kept},
        counted_work=[*work, *[Work()] * (len(builder.launches) - len(work))],
        findings=program.findings(kept),
    )
