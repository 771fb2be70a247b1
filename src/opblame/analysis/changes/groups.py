"""Defines the groups of aligned launches, and merges them by type, scope, layer or line of Python."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from opblame.analysis.python_lines.booking import booked_frames
from opblame.analysis.repeats.layers import NO_NODE, layers_of
from opblame.analysis.targets import cut_scope
from opblame.model.capture import Capture
from opblame.model.compilation import Basis, Node, weakest
from opblame.model.errors import OpblameError
from opblame.model.op_kinds import kind_of_op

GROUPINGS = ("node", "type", "scope", "layer", "line")

UNMATCHED_TYPE = "untied"
"""The type of the group that holds what could not be aligned."""

Launches = list[list[int]]
"""For each capture, the indexes of some of its launches."""

_NO_LINE = "(no line)"
_INDEX = re.compile(r"(?<=[./_])\d+(?=$|[./])")


class Member(NamedTuple):
    """A node of a group, by its index in each side's model. The index is None where a side lacks the node."""

    a: int | None
    b: int | None


class Group(NamedTuple):
    """Launches that compute the same nodes in every capture. It becomes a row of the comparison."""

    launches: Launches
    members: list[Member]
    """Its nodes, the leading one first."""
    nodes: list[Node]
    """The same nodes, each as the last capture that has it names it."""
    name: str
    type: str
    basis: Basis | None
    """How well it is known that the sides' launches stand for the same nodes."""
    is_known: bool = True
    """Whether each launch is known to compute just its nodes, so that causes may rest on them."""
    is_rewritten: bool = False
    """Whether B computes its result with other nodes than A."""
    is_doubtful: bool = False
    """Whether the sides may not do the same work in it, so that it gets no verdict."""
    parts: Sequence["Group"] = ()
    """If it is all of a type, scope, layer or line, it was merged from these."""

    @property
    def a_launches(self) -> list[int]:
        """Returns its launches in the first capture."""
        return self.launches[0]

    @property
    def b_launches(self) -> list[int]:
        """Returns its launches in the last capture."""
        return self.launches[-1]

    @property
    def is_unmatched(self) -> bool:
        """Says whether it holds what could not be aligned. A side without launches may still do that work."""
        return self.type == UNMATCHED_TYPE


class Grouping(NamedTuple):
    """Says what a row of a comparison is."""

    by: str = "node"
    depth: int | None = None
    """A scope is cut to this many levels."""

    @classmethod
    def of(cls, by: str, depth: int | None) -> "Grouping":
        """Checks the options `--by` and `--depth`."""
        if by not in GROUPINGS:
            raise OpblameError(f"cannot group by '{by}'", f"use one of: {', '.join(GROUPINGS)}")
        if depth is not None and (by != "scope" or depth < 1):
            raise OpblameError("--depth cuts scopes to 1 level or more", "write it as --by scope --depth 2")
        return cls(by, depth)


BY_NODE = Grouping()


def _line_labeller(a: Capture, b: Capture) -> Callable[[Group], str]:
    a_frames = booked_frames(a.nodes)
    b_frames = booked_frames(b.nodes)
    if not any(a_frames) and not any(b_frames):
        raise OpblameError(
            "neither side has lines of Python",
            "use --by type or --by scope; or give FILE.py:FUNCTION, or an export with stack traces",
        )

    def label(group: Group) -> str:
        # An edit moves lines, and the reader has the newer code open.
        frames = [b_frames[member.b] for member in group.members if member.b is not None]
        frames += [a_frames[member.a] for member in group.members if member.a is not None]
        frame = next(filter(None, frames), None)
        return f"{frame.file}:{frame.line}" if frame else _NO_LINE

    return label


def _layer_labeller(a: Capture, b: Capture) -> Callable[[Group], str]:
    a_layers = layers_of(a)
    b_layers = layers_of(b)

    def label(group: Group) -> str:
        # A change to one instance may take it out of its layer in B, so A's layers come first.
        layers = [a_layers.of_node(member.a) for member in group.members if member.a is not None]
        layers += [b_layers.of_node(member.b) for member in group.members if member.b is not None]
        return layers[0].name if layers else NO_NODE

    return label


def _labeller(grouping: Grouping, a: Capture, b: Capture) -> Callable[[Group], str]:
    if grouping.by == "type":
        return lambda group: group.type
    if grouping.by == "scope":
        return lambda group: cut_scope(group.nodes[0].scope if group.nodes else "", grouping.depth)
    if grouping.by == "layer":
        return _layer_labeller(a, b)
    return _line_labeller(a, b)


def _merged(label: str, parts: Sequence[Group], by: str) -> Group:
    """A scope's type has `*` for each index, so that small scopes are pooled with those of other layers."""
    heaviest_type = max((part.type for part in parts), key=kind_of_op)
    by_capture = zip(*(part.launches for part in parts), strict=True)
    bases = [part.basis for part in parts if part.basis]
    return Group(
        launches=[[launch for launches in of_parts for launch in launches] for of_parts in by_capture],
        members=[member for part in parts for member in part.members],
        nodes=[node for part in parts for node in part.nodes],
        name=label,
        type=heaviest_type if by == "layer" else _INDEX.sub("*", label),
        basis=weakest(*bases) if bases else None,
        parts=parts,
    )


def regrouped(groups: Sequence[Group], grouping: Grouping, a: Capture, b: Capture) -> list[Group]:
    """Merges groups by their leading node. One that is doubtful or not lined up stays apart."""
    if grouping.by == "node":
        return list(groups)
    label_of = _labeller(grouping, a, b)
    by_label: dict[str, list[Group]] = {}
    apart = []
    for group in groups:
        if group.is_doubtful or group.is_unmatched:
            apart.append(group)
        else:
            by_label.setdefault(label_of(group), []).append(group)
    return [*(_merged(label, parts, grouping.by) for label, parts in by_label.items()), *apart]
