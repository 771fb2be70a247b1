"""Infers the origins that a pass dropped, and removes those that it added by mistake.

Lists here are by the index of a line, which starts at 0. A parent and an origin are line numbers, which start
at 1. This runs on a million lines, so scans use `map` and `compress` in place of Python's loops.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, count
from sys import intern

from opblame.formats.mlir.op_roles import GENERIC, Role, fuses, is_function, role
from opblame.formats.mlir.syntax import LINES_CACHED, VALUE, Outline
from opblame.model.compilation import Listing

Origins = tuple[int, ...]
"""The lines of the base stage that an op came from."""


def indexes_where(flags: Iterable[object]) -> Iterator[int]:
    """Yields the positions of the true flags."""
    return compress(count(), flags)


def generic_indexes(ops: list[str]) -> list[int]:
    """Returns the index of each `linalg.generic`."""
    if GENERIC not in ops:
        return []
    return list(indexes_where(map(GENERIC.__eq__, ops)))


def last_line_finder(outline: Outline) -> Callable[[int], int]:
    """Returns a function from the line on which an op starts to the line on which it ends."""
    last_child = dict(zip(outline.parents, count(1), strict=False))

    def last_line(number: int) -> int:
        while number in last_child:
            number = last_child[number]
        return number

    return last_line


def _enclosing_functions(outline: Outline, indexes: list[int]) -> Iterator[range]:
    """Yields the lines of each function that has one of these ops. An op outside any stands for itself."""
    parents = outline.parents
    last_line = last_line_finder(outline)
    end = 0
    for index in sorted(indexes):
        if index < end:
            continue
        start = index
        while not is_function(outline.ops[start]) and parents[start]:
            start = parents[start] - 1
        if is_function(outline.ops[start]):
            end = last_line(start + 1)
            yield range(start, end)
        else:
            yield range(index, index + 1)


@lru_cache(maxsize=LINES_CACHED)
def _defs_and_uses(text: str) -> tuple[Sequence[str], Sequence[str] | None]:
    """Returns the values that a line defines and those that it uses. For a block's label, uses are None."""
    first_character = text.lstrip()[:1]
    names = list(map(intern, VALUE.findall(text)))
    if first_character == "^":
        return names, None
    if first_character != "%":
        return (), names
    result_count = text.count("%", 0, max(0, text.find(" = ")))
    return names[:result_count], names[result_count:]


class DefUse:
    """The producers and the consumers of some ops, and the block that each op is in."""

    def __init__(self, outline: Outline, indexes: list[int]) -> None:
        """Only the functions around the ops at these indexes are read."""
        self.producers: dict[int, list[int]] = {index: [] for index in indexes}
        self.consumers: dict[int, list[int]] = {index: [] for index in indexes}
        self.blocks = list(outline.parents)
        """The line of each op's block label, or of its parent if the block has no label."""
        if indexes:
            for lines in _enclosing_functions(outline, indexes):
                self._read_function(outline, lines)

    def _read_function(self, outline: Outline, lines: range) -> None:
        producers = self.producers
        consumers = self.consumers
        ops = outline.ops
        parents = outline.parents
        # A name is reused only after its scope has closed, so the latest definition is the right one.
        definitions: dict[str, int] = {}
        current_label: dict[int, int] = {}
        texts = outline.texts[lines.start : lines.stop]
        for index, (defined, used) in zip(lines, map(_defs_and_uses, texts), strict=True):
            if used is None:
                current_label[parents[index]] = index + 1
                for name in defined:  # No op produces a block's argument.
                    definitions.pop(name, None)
                continue
            # A line that starts no op continues the op around it.
            consumer = index if ops[index] else parents[index] - 1
            wanted_producers = producers.get(consumer)
            for producer in map(definitions.get, used):
                if producer is not None and producer != consumer:
                    if wanted_producers is not None:
                        wanted_producers.append(producer)
                    if producer in consumers:
                        consumers[producer].append(consumer)
            if consumer == index:
                for name in defined:
                    definitions[name] = index
            if parents[index] in current_label:
                self.blocks[index] = current_label[parents[index]]


def _inherit_from_fused_ops(outline: Outline, origins: list[Origins], lost: list[int]) -> None:
    fused_ops = {op for op in set(outline.ops) if fuses(op) and role(op) >= Role.HELPER}
    if not fused_ops:
        return
    for index in lost:
        parent = outline.parents[index]
        if parent and outline.ops[parent - 1] in fused_ops:
            origins[index] = origins[parent - 1]


def _inherit_from_neighbours(
    origins: list[Origins],
    lost: Iterable[int],
    neighbours: dict[int, list[int]],
    roles: list[int],
    blocks: list[int] | None,
) -> None:
    """Gives each op the origins of the neighbour with the highest role, which must be above a constant's.

    With `blocks`, only the neighbours in the op's own block count.
    """
    constant = int(Role.CONSTANT)
    for index in lost:
        best_role = constant
        for neighbour in neighbours[index]:
            if roles[neighbour] <= best_role or not origins[neighbour]:
                continue
            if blocks is None or blocks[neighbour] == blocks[index]:
                best_role = roles[neighbour]
                origins[index] = origins[neighbour]


def recover_origins(outline: Outline, origins: list[Origins], lost: list[int], def_use: DefUse) -> None:
    """Gives each lost op the origins of a related op, and tries the surest relations first.

    Those are the fused op around it, its neighbours in the same block, its other neighbours, and its parent.
    Producers come before consumers, because the consumer of a loop's multiply-add is often the next node's.
    """
    _inherit_from_fused_ops(outline, origins, lost)
    roles: list[int] = list(map(role, outline.ops))
    for blocks in (def_use.blocks, None):
        lost = [index for index in lost if not origins[index]]
        _inherit_from_neighbours(origins, lost, def_use.producers, roles, blocks)
        lost = [index for index in lost if not origins[index]]
        _inherit_from_neighbours(origins, reversed(lost), def_use.consumers, roles, blocks)
    parents = outline.parents
    for index in lost:
        if not origins[index] and parents[index]:
            origins[index] = origins[parents[index] - 1]


def without_operand_origins(outline: Outline, origins: list[Origins], base: Listing) -> list[Origins]:
    """Removes from each `linalg.generic` the origins that only produce its operands.

    MLIR folds a uniform operand into a generic, and then locates the generic at its other operands too. The
    ops in its body stay where they were. So an origin is a mere producer if none of them stems from it, while
    its work is found in another op. Whatever was made from the generic has the same wrong location.
    """
    generics = generic_indexes(outline.ops)
    if all(len(origins[index]) < 2 for index in generics):
        return origins

    body_origins: dict[int, set[int]] = {index: set() for index in generics}
    computed: set[int] = set()  # These are the lines of the base whose work some op does.
    for op, parent, op_origins in zip(outline.ops, outline.parents, origins, strict=True):
        if parent - 1 in body_origins:
            body_origins[parent - 1].update(op_origins, (base[line].parent for line in op_origins))
        elif len(op_origins) == 1 and role(op) >= Role.REDUCE:
            computed.update(op_origins)
    computed.update(*body_origins.values())

    confirmed: dict[Origins, set[int]] = {}
    for index, in_body in body_origins.items():
        if not in_body.isdisjoint(origins[index]):
            confirmed.setdefault(origins[index], set()).update(in_body)
    corrected = {
        stated: tuple(line for line in stated if line in in_body or line not in computed)
        for stated, in_body in confirmed.items()
    }
    return [corrected.get(stated, stated) for stated in origins]
