"""Arranges the ops of a profile in a tree of loops and branches. A site is one op at its place in that tree.

A name does not identify an op. Nodes may have none or share one, and each body numbers its nodes anew.
So an op is known by its name, type and index, and by the loop or branch within whose event it ran.

`place_events` handles every event of a profile, and so is a hot path.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.model.dtypes import short_name_of_onnx
from opblame.model.graph import UNKNOWN, Shapes, Tensor
from opblame.model.op_kinds import Kind, kind_of_op
from opblame.model.records import maker_of

UNKNOWN_TYPE = "?"
"""An op has this type if its events state none."""
REORDER_OUTPUT = "ReorderOutput"
"""Each session hands out the names and indexes of these ops in another order, that of their addresses."""
_MAX_BRANCHES = 8
"""Once an If has this many branches, new shapes make no new one: a decoder has some in each inference."""


class OpId(NamedTuple):
    """Tells an op's events from those of the other ops in its graph."""

    name: str
    type: str
    node_index: int | None
    occurrence: int = 0
    """For an op with neither a name nor an index, this many like it came earlier in the inference."""
    session: int = 0
    """The name of a `REORDER_OUTPUT` holds only in this session. The one that saved the graph is 0."""

    @property
    def as_in_events(self) -> "OpId":
        """Returns the id with only the fields that the events themselves state."""
        return OpId(self.name, self.type, self.node_index)

    @property
    def may_be_nameless(self) -> bool:
        """Says whether it has the name that the profiler makes up for a node that has none."""
        if self.node_index is None:
            return not self.name or self.name.removeprefix(f"{self.type}_").isdecimal()
        return self.name in ("", f"{self.type}_{self.node_index}")


class Event(NamedTuple):
    """Is one call of an op. Its times are microseconds from the profile's start."""

    op: OpId
    start: int
    end: int
    shapes: Shapes
    thread: int


class Kernel(NamedTuple):
    """Holds what is the same in all the events of an op."""

    provider: str
    has_bodies: bool
    weight_bytes: str
    """This is the size as the profile states it, which is without the weights that the kernel has packed."""

    @classmethod
    def for_op(cls, op: OpId, provider: str, weight_bytes: str = "") -> "Kernel":
        """Returns the kernel of an op, whose type says whether it has bodies."""
        return cls(provider, has_bodies=kind_of_op(op.type) is Kind.CONTROL, weight_bytes=weight_bytes)


class Branch(NamedTuple):
    """Identifies a branch of an If by its ops and their shapes, since the profile does not name it."""

    ops: frozenset[OpId] = frozenset()
    shapes: frozenset[Shapes] = frozenset()


Scope = dict[OpId, "Site"]
"""A scope holds the ops of one graph, in the order in which they first ended."""


@dataclass(eq=False)
class Site:
    """Is an op at its place in the tree, with the sums of its events."""

    op: OpId
    previous: "Site | None" = None
    """This site of the same scope had just ended when the op first ran."""
    bodies: dict[Branch, Scope] = field(default_factory=dict)
    """A loop has one. Several of an If's may be one branch of the model, which ran with other shapes."""
    microseconds: int = 0
    """This time is without that of its bodies."""
    calls: Counter[Shapes] = field(default_factory=Counter)


class PlacedEvent(NamedTuple):
    """Is an event with the site that it belongs to."""

    event: Event
    site: Site
    self_microseconds: int
    """This is the event's duration, less that of the events in its body."""


new_event = maker_of(Event)
_new_placed_event = maker_of(PlacedEvent)


def profiled_tensor(dtype: str, sizes: Sequence[int]) -> Tensor:
    """Returns the tensor for a type as the profiler spells it, such as `float` or `MLFloat16`."""
    if any(size < 0 for size in sizes):
        return UNKNOWN
    return Tensor(short_name_of_onnx(dtype.lower().removeprefix("ml")), tuple(sizes))


def walk_sites(scope: Scope) -> Iterator[Site]:
    """Yields each site, followed by those of its bodies."""
    for site in scope.values():
        yield site
        for body in site.bodies.values():
            yield from walk_sites(body)


_Path = tuple[object, ...]
"""A path lists the loops and branches around an op."""


def _ops_with_paths(scope: Scope, path: _Path) -> Iterator[tuple[_Path, OpId]]:
    for op, site in scope.items():
        yield path, op
        for branch, body in site.bodies.items():
            yield from _ops_with_paths(body, (*path, op, branch.ops))


def distinct_ops(scope: Scope) -> list[OpId]:
    """Lists the ops of the tree. Branches that differ only in their shapes count as one."""
    without_repeats = dict.fromkeys(_ops_with_paths(scope, ()))
    return [op for _, op in without_repeats]


class _Nesting(NamedTuple):
    """Says which events of an inference ran inside which."""

    outermost: list[Event]
    bodies: dict[int, list[Event]]
    """This has the events directly inside each loop or branch, by the `id` of that one's event."""


def _nest(events: list[Event], kernels: Mapping[OpId, Kernel]) -> _Nesting:
    """Finds the body of each loop and branch: the events of its thread that come just before its own."""
    control_ops = {op for op, kernel in kernels.items() if kernel.has_bodies}
    if not control_ops:
        return _Nesting(events, {})
    stacks: dict[int, list[Event]] = {}  # Each thread's events that are in no body so far.
    bodies: dict[int, list[Event]] = {}
    for event in events:
        stack = stacks.setdefault(event.thread, [])
        if event.op in control_ops:
            body_start = len(stack)
            while body_start and stack[body_start - 1].start >= event.start:
                body_start -= 1
            bodies[id(event)] = stack[body_start:]
            del stack[body_start:]
        stack.append(event)
    outermost = [event for stack in stacks.values() for event in stack]
    outermost.sort(key=lambda event: event.end)
    return _Nesting(outermost, bodies)


def _branch_of(site: Site, body: Sequence[Event]) -> Branch:
    """Returns the key in `site.bodies` under which the events of a body belong."""
    if site.op.type != "If":
        return Branch()
    branch = Branch(frozenset(event.op for event in body), frozenset(event.shapes for event in body))
    if branch in site.bodies or len(site.bodies) < _MAX_BRANCHES:
        return branch
    return Branch(branch.ops)


class _Placer:
    """Places the events of one inference."""

    def __init__(self, root: Scope, bodies: dict[int, list[Event]], session: int) -> None:
        self.placed: list[PlacedEvent] = []
        self._root = root
        self._bodies = bodies
        self._session = session
        self._occurrences = Counter[OpId]()

    def add(self, events: list[Event], scope: Scope) -> None:
        """Places the events of one graph in its scope, and those of their bodies in the scopes below."""
        previous = None
        for event in events:
            op = event.op
            if op.type == REORDER_OUTPUT:
                op = op._replace(session=self._session)
            elif not op.name and op.node_index is None and scope is self._root:
                # Outside loops a node runs once in an inference, so equal events are of several nodes.
                op = op._replace(occurrence=self._occurrences[op])
                self._occurrences[event.op] += 1
            site = scope.get(op)
            if site is None:
                site = scope[op] = Site(op, previous)
            if self._bodies and self._bodies.get(id(event)):
                self._add_with_body(event, site)
            else:
                self.placed.append(_new_placed_event((event, site, event.end - event.start)))
            previous = site

    def _add_with_body(self, event: Event, site: Site) -> None:
        body = self._bodies[id(event)]
        body_microseconds = sum(inner.end - inner.start for inner in body)
        self.placed.append(PlacedEvent(event, site, max(0, event.end - event.start - body_microseconds)))
        self.add(body, site.bodies.setdefault(_branch_of(site, body), {}))


def place_events(
    events: list[Event], kernels: Mapping[OpId, Kernel], root: Scope, session: int
) -> list[PlacedEvent]:
    """Finds or makes a site for each event of one inference. A loop comes before its body in the result."""
    nesting = _nest(events, kernels)
    placer = _Placer(root, nesting.bodies, session)
    placer.add(nesting.outermost, root)
    return placer.placed
