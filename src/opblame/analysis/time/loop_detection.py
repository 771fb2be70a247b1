"""Finds the loop of a kernel that has most time, and says what it is made of."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opblame.formats.machine_code.instructions import (
    ARITHMETIC,
    SCALABLE,
    Block,
    basic_blocks,
    kind_of,
    vector_bits,
)

_ENTRY_BLOCK = 0
_IN_NO_LOOP = -1
_MOVES = ("load", "store", "shuffle")


class Stretch(NamedTuple):
    """Holds one loop of a kernel, or all its code that is in no loop."""

    positions: list[int]
    """These are its instructions, counted from 0 in the kernel. Those of inner loops are left out."""
    is_loop: bool
    """It is false for the code that a call of the kernel runs through once."""


class _Edges(NamedTuple):
    """Holds the edges of a control-flow graph, by the block that they lead to."""

    predecessors: dict[int, list[int]]
    latches: dict[int, list[int]]
    """Gives the blocks that jump back to each loop header."""


def _find_edges(blocks: list[Block]) -> _Edges:
    """Searches the blocks depth first. An edge to a block on the current path is a back edge."""
    edges = _Edges({}, {})
    visited: set[int] = set()
    # A piece of a library may be entered at other places than its first instruction.
    for root in range(len(blocks)):
        if root in visited:
            continue
        visited.add(root)
        on_path = {root}
        stack = [(root, iter(blocks[root].successors))]
        while stack:
            block, successors = stack[-1]
            successor = next(successors, None)
            if successor is None:
                stack.pop()
                on_path.remove(block)
                continue
            rejoins_earlier_code = root != _ENTRY_BLOCK and successor in visited and successor < root
            if not rejoins_earlier_code:
                edges.predecessors.setdefault(successor, []).append(block)
            if successor in on_path:
                edges.latches.setdefault(successor, []).append(block)
            elif successor not in visited:
                visited.add(successor)
                on_path.add(successor)
                stack.append((successor, iter(blocks[successor].successors)))
    return edges


def _natural_loops(blocks: list[Block]) -> list[set[int]]:
    """Returns the blocks of each loop: its header, and all that reach a latch without passing the header."""
    edges = _find_edges(blocks)
    loops = []
    for header, latches in edges.latches.items():
        body = {header}
        pending = list(latches)
        while pending:
            block = pending.pop()
            if block not in body:
                body.add(block)
                pending += edges.predecessors.get(block, ())
        loops.append(body)
    return loops


def loops_of(architecture: str, addresses: Sequence[int], texts: Sequence[str]) -> list[Stretch]:
    """Divides a kernel's instructions among its loops, and the code that is in none."""
    blocks = basic_blocks(architecture, addresses, texts)
    # The largest loops come first, so each block ends up with its innermost one.
    loop_of_block = dict.fromkeys(range(len(blocks)), _IN_NO_LOOP)
    for loop, body in enumerate(sorted(_natural_loops(blocks), key=len, reverse=True)):
        loop_of_block.update(dict.fromkeys(body, loop))
    positions_by_loop: dict[int, list[int]] = {}
    for block, loop in loop_of_block.items():
        positions_by_loop.setdefault(loop, []).extend(blocks[block].indexes)
    return [Stretch(positions, is_loop=loop != _IN_NO_LOOP) for loop, positions in positions_by_loop.items()]


def hottest_loop(loops: Sequence[Stretch], ms: Mapping[int, float]) -> Stretch:
    """Returns the loop whose own instructions have most time. `ms` is keyed by position."""
    return max(loops, key=lambda loop: sum(ms.get(position, 0.0) for position in loop.positions))


def instruction_mix(architecture: str, texts: Sequence[str]) -> dict[str, int]:
    """Counts the instructions of each kind, the commonest first."""
    return dict(Counter(kind_of(architecture, text) for text in texts).most_common())


def vector_width(architecture: str, texts: Sequence[str]) -> int | None:
    """Returns the width in bits of most of the arithmetic, or else of the moves.

    It is 0 for scalar code, and None for the scalable vectors of SVE.
    """
    kinds = [kind_of(architecture, text) for text in texts]
    for wanted_kinds in (ARITHMETIC, _MOVES):
        instructions = [text for text, kind in zip(texts, kinds, strict=True) if kind in wanted_kinds]
        if not instructions:
            continue
        width_counts = Counter(vector_bits(architecture, text) for text in instructions)
        scalar_count = width_counts.pop(0, 0)
        if scalar_count > width_counts.total():
            return 0
        [(bits, _)] = width_counts.most_common(1)
        return None if bits == SCALABLE else bits
    return 0
