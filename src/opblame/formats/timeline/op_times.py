"""Works out the time of each op in a trace whose events nest, such as PyTorch's."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from opblame.formats.timeline.columns import Numbers
from opblame.formats.timeline.events import (
    MAX_SCOPE_DEPTH,
    EventName,
    Timeline,
    XlaModule,
    check_op_count,
    module_titles,
)
from opblame.formats.timeline.roles import GENERATED_CODE, Role
from opblame.formats.timeline.steps import count_steps

TrackEvent = tuple[int, int, int]
"""An event's start, its duration and the number of its name. It is a plain tuple for speed."""

_ROUNDING_NS = 1000
"""Neighbours may seem to overlap by this much, where a producer rounded its time stamps."""
_EVENTS_PER_BATCH = 1 << 16
"""Only this many events are turned into Python objects at a time."""
_BEFORE_ALL_TIME = -(1 << 63)

# To look up a member of an enum takes as long as much else that is done for an event.
_OP = Role.OP
_KNOWN = Role.KNOWN
_STEP = Role.STEP
_WAITING = Role.WAITING


@dataclass
class TracedOp:
    """The sum of all the events that have one name in one scope."""

    scope: str
    type: str
    shapes: str
    module: XlaModule | None = None
    nanoseconds: int = 0
    calls: int = 0
    self_times: Counter[str] = field(default_factory=Counter)
    """The self time of this op and of each op that it called, by name."""
    nested_nanoseconds: int = 0
    """The time of the events directly inside it."""
    calls_by_operands: Counter[str] = field(default_factory=Counter)
    """For a convolution or a product, its calls by `EventName.operands`. Strides may differ among them."""

    @property
    def name(self) -> str:
        """Returns the scope, the type and the shapes as one name."""
        label = self.type + self.shapes
        return f"{self.scope}/{label}" if self.scope else label


_OpenEvent = tuple[int, str, TracedOp | None, EventName, bool]
"""An event that encloses the current one: its end, the scope inside it, the op that gets its time, its name,
and whether that op also gets the time of all that is inside. It is a plain tuple for speed."""


def _is_work(name: EventName, op: TracedOp) -> bool:
    """Says whether an event's self time is a row. That of a scope is mostly the Python between its ops."""
    if name.role is Role.WRAPPER:
        return name.text == GENERATED_CODE or op.nanoseconds >= op.nested_nanoseconds
    if name.role is Role.ANNOTATION:
        return not op.nested_nanoseconds
    return name.role is not Role.MODULE


def _in_order(ranges: Numbers) -> Iterator[TrackEvent]:
    """Yields a thread's events by their start, and each one before those inside it."""
    order = np.lexsort((-ranges["end"], ranges["start"]))
    for first in range(0, len(order), _EVENTS_PER_BATCH):
        batch = ranges[order[first : first + _EVENTS_PER_BATCH]]
        durations = batch["end"] - batch["start"]
        yield from zip(batch["start"].tolist(), durations.tolist(), batch["name"].tolist(), strict=True)


def _events_since(moment: int, events: Iterator[TrackEvent]) -> Iterator[TrackEvent]:
    """Yields what is left of the events from that moment on."""
    for start, duration, name_number in events:
        if start >= moment:
            yield start, duration, name_number
        elif start + duration > moment + _ROUNDING_NS:
            yield moment, start + duration - moment, name_number


class Trace:
    """The host's time in a trace, divided among its ops.

    The time of an op of PyTorch includes the ops that it calls, and so does that of an event with a known
    name. Any other event has only its self time, which leaves out the events inside it.
    """

    def __init__(self, timeline: Timeline) -> None:
        step_count = count_steps(timeline)
        names = timeline.names.in_order

        self.ops: dict[tuple[str, EventName], TracedOp] = {}
        """The ops by their scope and name."""
        self.scopes: list[TracedOp] = []
        """The events that only enclose others, and whose self time is in no row."""
        self.nanoseconds = 0
        self.threads = len(timeline.ranges)
        self.steps = step_count.steps
        self.cold_nanoseconds = step_count.cold_nanoseconds
        """The length of the first step, if that is set apart."""
        self.later_step_nanoseconds = step_count.later_step_nanoseconds
        self.clipped_nanoseconds = 0
        """The time by which events outlast the event that they began in."""
        self.waiting_nanoseconds = 0
        self._shown = timeline.shown
        self._module_scopes = module_titles(name.module for name in names if name.module)

        for thread in reversed(timeline.ranges):
            events = _in_order(timeline.ranges_of(thread))
            if step_count.warm_from is not None:
                events = _events_since(step_count.warm_from, events)
            self._add_thread(events, names)
        self._separate_scopes()

    def _separate_scopes(self) -> None:
        """Totals each op's time, and moves those that are not work from `ops` to `scopes`."""
        for (scope, name), op in list(self.ops.items()):
            op.nanoseconds = op.self_times.total()
            if not _is_work(name, op):
                self.scopes.append(self.ops.pop((scope, name)))

    def _count_call(self, scope: str, name: EventName) -> TracedOp:
        """Counts a call of the op that has this scope and name, and returns that op."""
        operands = name.operands
        if operands or name.call_stack:
            name = name._replace(operands="", call_stack="")
        op = self.ops.get((scope, name))
        if op is None:
            op = self.ops[scope, name] = TracedOp(scope, name.text, name.shapes, name.module)
            check_op_count(len(self.ops), self._shown)
        op.calls += 1
        if operands:
            op.calls_by_operands[operands] += 1
        return op

    def _add_thread(self, events: Iterator[TrackEvent], names: list[EventName]) -> None:
        """Adds each event's time to its op, and takes it from the self time of the event around it.

        The loop runs for millions of events, so its steps are not separate functions.
        """
        stack: list[_OpenEvent] = []
        now = _BEFORE_ALL_TIME
        for start, duration, name_number in events:
            # Close the events that have ended. An overlap that rounding explains does not mean nesting.
            while stack:
                parent_end = stack[-1][0]
                overlap = parent_end - start
                if overlap > 0 and (overlap > _ROUNDING_NS or 2 * overlap >= duration):
                    break
                stack.pop()
                if parent_end > now:
                    now = parent_end
            if start > now:
                now = start

            # Clip the event to its parent, and take its time from the parent's self time.
            if stack:
                parent_end, scope, op, parent_name, is_inclusive = stack[-1]
                if now + duration > parent_end:
                    self.clipped_nanoseconds += now + duration - parent_end
                    duration = parent_end - now
                if op:
                    op.self_times[parent_name.text] -= duration
                    op.nested_nanoseconds += duration
            else:
                scope = ""
                op = None
                is_inclusive = False
                self.nanoseconds += duration

            # Choose the op that gets the time. Inside an inclusive op, it stays the parent's.
            name = names[name_number]
            role = name.role
            if role is _KNOWN:
                op = self._count_call(self._module_scopes[name.module] if name.module else "", name)
                is_inclusive = True
            elif role is _WAITING:
                op = None
                is_inclusive = True
                self.waiting_nanoseconds += duration
            elif not is_inclusive:
                op = None if role is _STEP else self._count_call(scope, name)
                is_inclusive = role is _OP
                if op and not is_inclusive and len(stack) < MAX_SCOPE_DEPTH:
                    scope = f"{scope}/{name.text}" if scope else name.text
            if op:
                op.self_times[name.text] += duration
            stack.append((now + duration, scope, op, name, is_inclusive))
