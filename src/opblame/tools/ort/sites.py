"""The ops of a profile, as a tree of loops and branches.

A name does not identify an op. Nodes may have none or share one, and each body numbers its nodes anew.
So an op is known by its name, type and index, and by the loop or branch within whose event it ran.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from opblame.model.dtypes import short_name_of_onnx
from opblame.model.graph import UNKNOWN, Shapes, Tensor
from opblame.model.op_kinds import Kind, kind_of_op

UNKNOWN_TYPE = "?"
SHUFFLED_TYPE = "ReorderOutput"
"""Each session hands out the names and indexes of these ops in another order, that of their addresses."""
_MOST_BRANCHES = 8
"""Beyond so many for one If, other shapes make no other branch: a decoder has new ones in each inference."""


class OpId(NamedTuple):
    """What tells an op's events from those of the others in its graph."""

    name: str
    type: str
    node_index: int | None
    turn: int = 0
    """Of events that have neither a name nor an index, how many like it came earlier in the inference."""
    session: int = 0
    """Of an op of `SHUFFLED_TYPE`, whose name holds only there. The one that saved the graph is 0."""

    @property
    def stated(self) -> "OpId":
        """What its events themselves say."""
        return OpId(self.name, self.type, self.node_index)

    @property
    def may_be_nameless(self) -> bool:
        """Whether it has the name that the profiler makes up for a node that has none."""
        if self.node_index is None:
            return not self.name or self.name.removeprefix(f"{self.type}_").isdecimal()
        return self.name in ("", f"{self.type}_{self.node_index}")


class Event(NamedTuple):
    """One call of an op. Times are microseconds from the profile's start."""

    op: OpId
    start: int
    end: int
    shapes: Shapes
    thread: int


class Kernel(NamedTuple):
    """What is the same in all the events of an op."""

    provider: str
    has_bodies: bool
    weight_bytes: str
    """As the profile states it, which is without the weights that the kernel has packed."""

    @classmethod
    def of(cls, op: OpId, provider: str, weight_bytes: str = "") -> "Kernel":
        return cls(provider, kind_of_op(op.type) is Kind.CONTROL, weight_bytes)


class Branch(NamedTuple):
    """The profile does not name the branch of an If that ran, so it goes by its ops and their shapes."""

    ops: frozenset[OpId] = frozenset()
    shapes: frozenset[Shapes] = frozenset()


Scope = dict[OpId, "Site"]
"""The ops of one graph, in the order in which they first ended."""


@dataclass(eq=False)
class Site:
    """An op at its place in the tree, with the sums of its events."""

    op: OpId
    after: "Site | None" = None
    """The site of its scope that had just ended when it first ran."""
    bodies: dict[Branch, Scope] = field(default_factory=dict)
    """A loop has one. Several of an If's may be one branch of the model, which ran with other shapes."""
    microseconds: int = 0
    """Without those of its bodies."""
    calls: Counter[Shapes] = field(default_factory=Counter)


class Placed(NamedTuple):
    event: Event
    site: Site
    own_microseconds: int


new_event: Callable[[tuple[Any, ...]], Event] = partial(tuple.__new__, Event)
_new_placed: Callable[[tuple[Any, ...]], Placed] = partial(tuple.__new__, Placed)
"""These two take all the fields in order, and are three times as fast as the classes' own constructors."""


def stated_tensor(dtype: str, sizes: Sequence[int]) -> Tensor:
    if any(size < 0 for size in sizes):
        return UNKNOWN
    return Tensor(short_name_of_onnx(dtype.lower().removeprefix("ml")), tuple(sizes))


def walk(scope: Scope) -> Iterator[Site]:
    """Yields each site, followed by those of its bodies."""
    for site in scope.values():
        yield site
        for body in site.bodies.values():
            yield from walk(body)


def distinct_ops(scope: Scope) -> list[OpId]:
    """Lists the ops of the tree. Branches that differ only in their shapes count as one."""

    def paths(scope: Scope, path: tuple[object, ...]) -> Iterator[tuple[tuple[object, ...], OpId]]:
        for op, site in scope.items():
            yield path, op
            for branch, body in site.bodies.items():
                yield from paths(body, (*path, op, branch.ops))

    return [op for _, op in dict.fromkeys(paths(scope, ()))]


def _nest(events: list[Event], kernels: Mapping[OpId, Kernel]) -> tuple[list[Event], dict[int, list[Event]]]:
    """Returns the outermost events, and those directly inside each loop or branch, by its event's `id`.

    A body runs on the thread of its loop or branch, and its events come just before that one's own.
    """
    outer = {op for op, kernel in kernels.items() if kernel.has_bodies}
    if not outer:
        return events, {}
    threads: dict[int, list[Event]] = {}
    bodies: dict[int, list[Event]] = {}
    for event in events:
        earlier = threads.setdefault(event.thread, [])
        if event.op in outer:
            first = len(earlier)
            while first and earlier[first - 1].start >= event.start:
                first -= 1
            bodies[id(event)] = earlier[first:]
            del earlier[first:]
        earlier.append(event)
    return sorted((event for own in threads.values() for event in own), key=lambda event: event.end), bodies


def _branch(site: Site, inner: Sequence[Event]) -> Branch:
    if site.op.type != "If":
        return Branch()
    branch = Branch(frozenset(event.op for event in inner), frozenset(event.shapes for event in inner))
    if branch in site.bodies or len(site.bodies) < _MOST_BRANCHES:
        return branch
    return Branch(branch.ops)


class _Placer:
    """Places the events of one inference."""

    def __init__(self, top: Scope, bodies: dict[int, list[Event]], session: int) -> None:
        self.placed: list[Placed] = []
        self._top, self._bodies, self._session = top, bodies, session
        self._turns = Counter[OpId]()

    def add(self, events: list[Event], scope: Scope) -> None:
        site = None
        for event in events:
            op, before = event.op, site
            if op.type == SHUFFLED_TYPE:
                op = op._replace(session=self._session)
            elif not op.name and op.node_index is None and scope is self._top:
                # Outside loops a node runs once in an inference, so equal events are of several nodes.
                op = op._replace(turn=self._turns[op])
                self._turns[event.op] += 1
            site = scope.get(op)
            if site is None:
                site = scope[op] = Site(op, before)
            own = event.end - event.start
            if self._bodies and (inner := self._bodies.get(id(event))):
                own -= sum(each.end - each.start for each in inner)
                self.placed.append(Placed(event, site, max(0, own)))
                self.add(inner, site.bodies.setdefault(_branch(site, inner), {}))
            else:
                self.placed.append(_new_placed((event, site, own)))


def place(events: list[Event], kernels: Mapping[OpId, Kernel], top: Scope, session: int) -> list[Placed]:
    """Finds or makes a site for each event of one inference. A loop comes before its body in the result."""
    outermost, bodies = _nest(events, kernels)
    placer = _Placer(top, bodies, session)
    placer.add(outermost, top)
    return placer.placed
