"""Turns an outline into a listing whose ops know their origins, and recovers the lost ones."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import compress, count
from operator import not_
from sys import intern

from opblame.formats.mlir.op_roles import (
    GENERIC,
    Role,
    fuses,
    generic_weight,
    is_function,
    plain_weight,
    role,
)
from opblame.formats.mlir.syntax import LINES_CACHED, VALUE, Outline
from opblame.model.compilation import Basis, Line, Listing, new_line

Resolve = Callable[[str], tuple[int, ...]]
"""From a location's text to the lines of the base stage that it names."""


def indexes_of(flags: Iterable[object]) -> Iterator[int]:
    return compress(count(), flags)


def last_lines(outline: Outline) -> Callable[[int], int]:
    """From the line on which an op starts to that on which it ends."""
    last_inside = dict(zip(outline.parents, count(1), strict=False))

    def last(number: int) -> int:
        while number in last_inside:
            number = last_inside[number]
        return number

    return last


def _functions_around(outline: Outline, wanted: list[int]) -> Iterator[range]:
    """The indexes of the lines of each of those functions. An op outside any function stands for itself."""
    parents, last, end = outline.parents, last_lines(outline), 0
    for index in sorted(wanted):
        if index < end:
            continue
        start = index
        while not is_function(outline.ops[start]) and parents[start]:
            start = parents[start] - 1
        if is_function(outline.ops[start]):
            yield range(start, end := last(start + 1))
        else:
            yield range(index, index + 1)


@lru_cache(maxsize=LINES_CACHED)
def _values(text: str) -> tuple[Sequence[str], Sequence[str] | None]:
    """The names that a line defines, and those that it uses. A block's label has None of the latter."""
    first = text.lstrip()[:1]
    names = list(map(intern, VALUE.findall(text)))
    if first != "%":
        return (names, None) if first == "^" else ((), names)
    results = text.count("%", 0, max(0, text.find(" = ")))
    return names[:results], names[results:]


class _Flow:
    """Which ops feed the `wanted` ones and are fed by them, and the block that each op stands in.

    Indexes start at 0 here.
    """

    def __init__(self, outline: Outline, wanted: list[int]) -> None:
        self.operands: dict[int, list[int]] = {index: [] for index in wanted}
        self.users: dict[int, list[int]] = {index: [] for index in wanted}
        self.blocks = list(outline.parents)
        for lines in _functions_around(outline, wanted) if wanted else ():
            self._read(outline, lines)

    def _read(self, outline: Outline, lines: range) -> None:
        operands, users, ops, parents = self.operands, self.users, outline.ops, outline.parents
        # A name is reused only after its scope has closed, so the latest definition is the right one.
        defined: dict[str, int] = {}
        label: dict[int, int] = {}
        for index, (results, used) in zip(
            lines, map(_values, outline.texts[lines.start : lines.stop]), strict=True
        ):
            if used is None:
                label[parents[index]] = index + 1
                for name in results:
                    defined.pop(name, None)
                continue
            owner = index if ops[index] else parents[index] - 1
            own = operands.get(owner)
            for source in map(defined.get, used):
                if source is not None and source != owner:
                    if own is not None:
                        own.append(source)
                    if source in users:
                        users[source].append(owner)
            for name in results if owner == index else ():
                defined[name] = index
            if parents[index] in label:
                self.blocks[index] = label[parents[index]]


def _recover(outline: Outline, origins: list[tuple[int, ...]], lost: list[int], flow: _Flow) -> None:
    """Gives each lost op the origins of its nearest neighbour, trying the surest kinds first.

    Operands come before users: the user of a loop's multiply-add is often the next node's code.
    """
    ops, parents, blocks = outline.ops, outline.parents, flow.blocks
    roles: list[int] = list(map(role, ops))
    fusing = {op for op in set(ops) if fuses(op) and role(op) >= Role.HELPER}
    for index in lost if fusing else ():
        if parents[index] and ops[parents[index] - 1] in fusing:
            origins[index] = origins[parents[index] - 1]
    least = int(Role.CONSTANT)
    for any_block in (False, True):
        for edges, step in ((flow.operands, 1), (flow.users, -1)):
            lost = [index for index in lost if not origins[index]]
            for index in lost[::step]:
                best = least
                for other in edges[index]:
                    if (
                        roles[other] > best
                        and origins[other]
                        and (any_block or blocks[other] == blocks[index])
                    ):
                        best, origins[index] = roles[other], origins[other]
    for index in lost:
        if not origins[index] and parents[index]:
            origins[index] = origins[parents[index] - 1]


def _without_feeders(
    outline: Outline, origins: list[tuple[int, ...]], base: Listing
) -> list[tuple[int, ...]]:
    """MLIR folds a uniform operand into a `linalg.generic`, and then locates that at its other operands too.

    The ops in its body stay where they were. So an origin is only a feeder if none of them stems from it,
    while its work is found in another op. Whatever was made from the generic has the same wrong location.
    """
    ops = outline.ops
    generics = list(indexes_of(map(GENERIC.__eq__, ops))) if GENERIC in ops else []
    if all(len(origins[index]) < 2 for index in generics):
        return origins
    held: dict[int, set[int]] = {index: set() for index in generics}
    computed: set[int] = set()
    for op, parent, found in zip(ops, outline.parents, origins, strict=True):
        if parent - 1 in held:
            held[parent - 1].update(found, (base[line].parent for line in found))
        elif len(found) == 1 and role(op) >= Role.REDUCE:
            computed.update(found)
    computed.update(*held.values())
    proven: dict[tuple[int, ...], set[int]] = {}
    for index, lines in held.items():
        if not lines.isdisjoint(origins[index]):
            proven.setdefault(origins[index], set()).update(lines)
    kept = {
        found: tuple(line for line in found if line in lines or line not in computed)
        for found, lines in proven.items()
    }
    return [kept.get(found, found) for found in origins]


def stated_origins(outline: Outline, resolve: Resolve) -> list[tuple[int, ...]]:
    return [resolve(location) if location else () for location in outline.locations]


def link(
    outline: Outline, stated: list[tuple[int, ...]], base: Listing, unsure: Mapping[int, Basis] | None = None
) -> Listing:
    """`unsure` has the basis of those of `stated` that the compiler did not say, by index."""
    origins = _without_feeders(outline, list(stated), base)
    bases: list[Basis | None] = ["exact" if found else None for found in origins]
    if not any(origins):
        return assemble(outline, origins, bases, origins)
    for index, basis in (unsure or {}).items():
        bases[index] = basis
    kinds = set(outline.ops) - {""}
    # Constants are left alone: they are pooled, and belong to no node in particular.
    located, helping = (
        {op for op in kinds if role(op) is not Role.CONSTANT},
        {op for op in kinds if role(op) is Role.HELPER},
    )
    lost = [index for index in indexes_of(map(not_, origins)) if outline.ops[index] in located]
    helpers = list(indexes_of(map(helping.__contains__, outline.ops))) if helping else []
    flow = _Flow(outline, lost + helpers)
    if lost:
        _recover(outline, origins, lost, flow)
    for index in lost:
        bases[index] = "inferred" if origins[index] else None

    known = {found: base.nodes_of(found) for found in set(origins)}
    nodes = list(map(known.__getitem__, origins))
    for index in reversed(helpers):
        users = flow.users.get(index, [])
        # A splat is never copied to each user, so with one user its own location is right.
        if len(users) > 1 or not outline.ops[index].endswith(".splat"):
            nodes[index] = tuple(sorted({node for user in users for node in nodes[user]})) or nodes[index]
    return assemble(outline, origins, bases, nodes)


def relinked(outline: Outline, links: list[Line]) -> Listing:
    """Each line has the origins, the basis and the nodes of one of `links`."""
    origins, nodes = [line.origins for line in links], [line.nodes for line in links]
    return assemble(outline, origins, [line.basis for line in links], nodes)


def assemble(
    outline: Outline,
    origins: list[tuple[int, ...]],
    bases: list[Basis | None],
    nodes: list[tuple[int, ...]],
) -> Listing:
    texts, ops, parents, depths = outline.texts, outline.ops, outline.parents, [0]
    for parent in parents:
        depths.append(depths[parent] + 1)
    weights = list(map(plain_weight, ops, depths[1:]))
    for index in indexes_of(map(GENERIC.__eq__, ops)) if GENERIC in ops else ():
        weights[index] = generic_weight(texts[index], depths[index + 1])
    origins, bases, nodes = list(origins), list(bases), list(nodes)
    for index in indexes_of(map(not_, ops)):
        origins[index], bases[index], nodes[index] = (
            (),
            None,
            nodes[parents[index] - 1] if parents[index] else (),
        )
    return Listing(list(map(new_line, zip(texts, ops, parents, weights, origins, bases, nodes, strict=True))))
