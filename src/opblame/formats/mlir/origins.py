"""Turns an outline into a listing whose ops know their origins, and recovers the lost ones."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from opblame.formats.mlir.ops import Role, fuses, is_function, role, weight
from opblame.formats.mlir.syntax import VALUE, Outline
from opblame.model.program import Basis, Line, Listing, new_line

Resolve = Callable[[str], tuple[int, ...]]
"""From a location's text to the lines of the base stage that it names."""


def _functions_around(outline: Outline, wanted: list[int]) -> Iterator[int]:
    """The indexes of every line of those functions. An op outside any function stands for itself."""
    parents, end = outline.parents, 0
    for index in sorted(wanted):
        if index < end:
            continue
        start = index
        while not is_function(outline.ops[start]) and parents[start]:
            start = parents[start] - 1
        if not is_function(outline.ops[start]):
            yield index
            continue
        end = start + 1
        while end < len(parents) and parents[end] > start:
            end += 1
        yield from range(start, end)


class _Flow:
    """Which op feeds which, and the block that each stands in. Indexes start at 0 here."""

    def __init__(self, outline: Outline, wanted: list[int]) -> None:
        """Only the functions around the `wanted` ops are read."""
        self.operands: dict[int, list[int]] = {}
        self.users: dict[int, list[int]] = {}
        self.blocks: dict[int, int] = {}
        # A name is reused only after its scope has closed, so the latest definition is the right one.
        defined: dict[str, int] = {}
        label: dict[int, int] = {}
        for index in _functions_around(outline, wanted):
            text, op, parent = outline.texts[index].lstrip(), outline.ops[index], outline.parents[index]
            if text.startswith("^"):
                label[parent] = index + 1
                for name in VALUE.findall(text):
                    defined.pop(name, None)
                continue
            results, _, rest = text.partition(" = ") if op and text[0] == "%" else ("", "", text)
            owner = index if op else parent - 1
            for name in VALUE.findall(rest):
                if (source := defined.get(name)) is not None and source != owner:
                    self.operands.setdefault(owner, []).append(source)
                    self.users.setdefault(source, []).append(owner)
            for name in VALUE.findall(results):
                defined[name] = index
            self.blocks[index] = label.get(parent, parent)


def _recover(outline: Outline, origins: list[tuple[int, ...]], lost: list[int], flow: _Flow) -> None:
    """Gives each lost op the origins of its nearest neighbour, trying the surest kinds first.

    Operands come before users: the user of a loop's multiply-add is often the next node's code.
    """

    def borrow(index: int, neighbours: Iterable[int]) -> None:
        known = [n for n in neighbours if origins[n] and role(outline.ops[n]) > Role.CONSTANT]
        if known and not origins[index]:
            origins[index] = origins[max(known, key=lambda n: role(outline.ops[n]))]

    for index in lost:
        parent = outline.parents[index] - 1
        if parent >= 0 and fuses(outline.ops[parent]) and role(outline.ops[parent]) >= Role.HELPER:
            origins[index] = origins[parent]
    for same_block in (True, False):
        for edges, order in ((flow.operands, lost), (flow.users, lost[::-1])):
            for index in order:
                block = flow.blocks[index]
                borrow(index, (n for n in edges.get(index, ()) if not same_block or flow.blocks[n] == block))
    for index in lost:
        if not origins[index] and outline.parents[index]:
            origins[index] = origins[outline.parents[index] - 1]


def stated_origins(outline: Outline, resolve: Resolve) -> list[tuple[int, ...]]:
    return [resolve(location) if location else () for location in outline.locations]


def link(
    outline: Outline, stated: list[tuple[int, ...]], base: Listing, unsure: Mapping[int, Basis] | None = None
) -> Listing:
    """`unsure` has the basis of those of `stated` that the compiler did not say, by index."""
    origins = list(stated)
    bases: list[Basis | None] = ["exact" if found else None for found in origins]
    if not any(origins):
        return assemble(outline, origins, bases, origins)
    for index, basis in (unsure or {}).items():
        bases[index] = basis
    roles = [role(op) if op else None for op in outline.ops]
    # Constants are left alone: they are pooled, and belong to no node in particular.
    lost = [i for i, kind in enumerate(roles) if not origins[i] and kind not in (None, Role.CONSTANT)]
    helpers = [i for i, kind in enumerate(roles) if kind is Role.HELPER]
    flow = _Flow(outline, lost + helpers)
    _recover(outline, origins, lost, flow)
    for index in lost:
        bases[index] = "inferred" if origins[index] else None

    known = {found: base.nodes_of(found) for found in set(origins)}
    nodes = [known[found] for found in origins]
    for index in reversed(helpers):
        users = flow.users.get(index, [])
        # A splat is never copied to each user, so with one user its own location is right.
        if len(users) > 1 or not outline.ops[index].endswith(".splat"):
            nodes[index] = tuple(sorted({node for user in users for node in nodes[user]})) or nodes[index]
    return assemble(outline, origins, bases, nodes)


def assemble(
    outline: Outline,
    origins: list[tuple[int, ...]],
    bases: list[Basis | None],
    nodes: list[tuple[int, ...]],
) -> Listing:
    lines: list[Line] = []
    depths = [0]
    for text, op, parent, found, basis, owners in zip(
        outline.texts, outline.ops, outline.parents, origins, bases, nodes, strict=True
    ):
        depths.append(depths[parent] + 1)
        if op:
            lines.append(new_line((text, op, parent, weight(op, text, depths[-1]), found, basis, owners)))
        else:
            lines.append(Line(text, parent=parent, nodes=lines[parent - 1].nodes if parent else ()))
    return Listing(lines)
