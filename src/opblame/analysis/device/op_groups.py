"""Lines up the launches of traces by their op, scope and shapes. A library picks other kernels in each run.

What an exact key leaves over is lined up by looser ones, since shapes may vary, and one side may have been
recorded without stacks.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from opblame.analysis.changes.groups import Group, Grouping, Member, regrouped
from opblame.analysis.device.measures import DeviceSide
from opblame.model.capture import Capture
from opblame.model.device import NO_OP_REASONS, short_kernel_name

_SERIAL_NUMBER = re.compile(r"^(triton_\w*?)_\d+$")
_WITHOUT_OP = "kernels without an op"


class OpGroup(NamedTuple):
    """These launches stand for the same work in every run. They become a row."""

    name: str
    type: str
    launches: list[list[int]]
    """Each run has these."""
    is_unmatched: bool = False
    """They have no op, so a side without them may do the same work in other kernels."""
    is_doubtful: bool = False


class _Identity(NamedTuple):
    is_copy: bool
    scope: str
    op: str
    """A kernel without an op has its own name here."""
    shapes: str
    has_op: bool

    @property
    def plain_op(self) -> str:
        """Gives the op without the number that Inductor gives each kernel, which one more would change."""
        return _SERIAL_NUMBER.sub(r"\1", self.op)


def _identity(run: DeviceSide, index: int) -> _Identity:
    launch = run.capture.launches[index]
    detail = run.details[index]
    scope = run.capture.nodes[launch.nodes[0]].scope if launch.nodes else ""
    op = detail.op or launch.kernel or ""
    return _Identity(detail.kind == "copy", scope, op, detail.shapes, has_op=bool(detail.op))


class _Key(NamedTuple):
    """This is one way to line launches up."""

    of: Callable[[_Identity], Hashable]
    has_scope: bool
    has_shapes: bool


_KEYS = (
    _Key(lambda each: each, has_scope=True, has_shapes=True),
    _Key(lambda each: each._replace(op=each.plain_op), has_scope=True, has_shapes=True),
    _Key(lambda each: (each.is_copy, each.scope, each.plain_op), has_scope=True, has_shapes=False),
    _Key(lambda each: (each.is_copy, each.plain_op, each.shapes), has_scope=False, has_shapes=True),
    _Key(lambda each: (each.is_copy, each.plain_op), has_scope=False, has_shapes=False),
)


class _Aligner:
    def __init__(self, runs: Sequence[DeviceSide], a_count: int) -> None:
        self._runs = runs
        self._a_count = a_count
        self._left = [{index: _identity(run, index) for index in run.launches} for run in runs]
        """Each run has these launches that are in no group yet."""

    def _gather(self, key_of: Callable[[_Identity], Hashable]) -> list[list[list[int]]]:
        by_key: dict[Hashable, list[list[int]]] = {}
        for number, left in enumerate(self._left):
            for index, identity in left.items():
                by_key.setdefault(key_of(identity), [[] for _ in self._runs])[number].append(index)
        return list(by_key.values())

    def _is_on_both_sides(self, launches: list[list[int]]) -> bool:
        return any(launches[: self._a_count]) and any(launches[self._a_count :])

    def _with_equal_calls(self, candidates: list[list[list[int]]]) -> list[list[list[int]]]:
        """Where shapes vary from step to step, it is chance how often a side has one of them."""
        times = [
            run.times([launches[number] for launches in candidates]) for number, run in enumerate(self._runs)
        ]
        return [
            launches
            for launches, by_run in zip(candidates, zip(*times, strict=True), strict=True)
            if len({each and round(each.op_calls, 6) for each in by_run}) == 1
        ]

    def _take(self, launches: list[list[int]], key: _Key) -> OpGroup:
        """Makes a group, which is named as the last run that has it names its first launch."""
        identities = [self._left[number].pop(index) for number, some in enumerate(launches) for index in some]
        run, indexes = next(
            (run, some) for run, some in reversed(list(zip(self._runs, launches, strict=True))) if some
        )
        identity = identities[-len(indexes)]
        launch = run.capture.launches[indexes[0]]
        if not identity.has_op:
            reason = NO_OP_REASONS[run.details[indexes[0]].reason or "outside_ops"]
            op_type, label = launch.type, f"{short_kernel_name(identity.op)}, {reason}"
        else:
            has_one_shape = len({each.shapes for each in identities}) == 1
            op_type, label = identity.op, identity.op + (identity.shapes if has_one_shape else "")
        scope = (
            identity.scope.removesuffix(identity.op.partition("/")[0]).rstrip("/") if key.has_scope else ""
        )
        name = f"{scope}/{label}" if scope else label
        if identity.is_copy and identity.has_op:
            return OpGroup(f"copies of {name}", "copy", launches)
        return OpGroup(name, op_type, launches)

    def groups(self) -> Iterator[OpGroup]:
        for key in _KEYS:
            candidates = list(filter(self._is_on_both_sides, self._gather(key.of)))
            if key.has_shapes and self._runs[0].steps:
                candidates = self._with_equal_calls(candidates)
            yield from [self._take(launches, key) for launches in candidates]
        without_op: list[list[int]] = [[] for _ in self._runs]
        for left, launches in zip(self._left, without_op, strict=True):
            launches += [index for index, identity in left.items() if not identity.has_op]
            for index in launches:
                del left[index]
        if any(without_op):
            yield OpGroup(f"other {_WITHOUT_OP}", _WITHOUT_OP, without_op, is_unmatched=True)
        yield from [self._take(launches, _KEYS[0]) for launches in self._gather(_KEYS[0].of)]


def op_groups(a: Sequence[DeviceSide], b: Sequence[DeviceSide]) -> list[OpGroup]:
    """Returns groups that together have each launch that ran once."""
    return list(_Aligner([*a, *b], len(a)).groups())


def _leading_node(capture: Capture, launches: Sequence[int]) -> int | None:
    return next((node for index in launches for node in capture.launches[index].nodes), None)


def merged_op_groups(groups: Sequence[OpGroup], grouping: Grouping, a: Capture, b: Capture) -> list[OpGroup]:
    """Merges groups by type, scope or line of Python."""
    apart = [group for group in groups if group.is_unmatched or group.is_doubtful]
    with_nodes = []
    for group in groups:
        if not (group.is_unmatched or group.is_doubtful):
            member = Member(_leading_node(a, group.launches[0]), _leading_node(b, group.launches[-1]))
            nodes = [side.nodes[node] for side, node in zip((a, b), member, strict=True) if node is not None]
            with_nodes.append(Group(group.launches, [member], nodes, group.name, group.type, basis=None))
    merged = regrouped(with_nodes, grouping, a, b)
    return [*(OpGroup(group.name, group.type, group.launches) for group in merged), *apart]
