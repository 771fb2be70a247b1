"""Finds the loop of a kernel that holds most time, and says what it is made of."""

from collections import Counter
from collections.abc import Mapping, Sequence

from opblame.formats.machine_code.instructions import (
    ARITHMETIC,
    SCALABLE,
    Block,
    basic_blocks,
    kind_of,
    vector_bits,
)


def _natural_loops(blocks: list[Block]) -> list[set[int]]:
    """For each block that is jumped back to, the blocks that lead to it again."""
    before: dict[int, list[int]] = {}
    latches: dict[int, list[int]] = {}
    seen: set[int] = set()
    # A piece of a library may be entered at other places than its first instruction.
    for root in (block for block in range(len(blocks)) if block not in seen):
        seen.add(root)
        on_path, stack = {root}, [(root, iter(blocks[root].successors))]
        while stack:
            block, successors = stack[-1]
            if (following := next(successors, None)) is None:
                on_path.remove(stack.pop()[0])
                continue
            if root == 0 or following not in seen or following >= root:
                before.setdefault(following, []).append(block)
            if following in on_path:
                latches.setdefault(following, []).append(block)
            elif following not in seen:
                seen.add(following)
                on_path.add(following)
                stack.append((following, iter(blocks[following].successors)))
    loops = []
    for header, pending in latches.items():
        body = {header}
        while pending:
            if (block := pending.pop()) not in body:
                body.add(block)
                pending += before.get(block, ())
        loops.append(body)
    return loops


def hottest_loop(
    architecture: str, addresses: Sequence[int], texts: Sequence[str], ms: Mapping[int, float]
) -> tuple[list[int], bool]:
    """The positions of that loop's instructions, less those of loops inside it; and whether it is a loop.

    It is not where most time is in code that a call of the kernel runs through once.
    """
    blocks = basic_blocks(architecture, addresses, texts)
    innermost = dict.fromkeys(range(len(blocks)), -1)
    for number, loop in enumerate(sorted(_natural_loops(blocks), key=len, reverse=True)):
        innermost |= dict.fromkeys(loop, number)
    own: dict[int, list[int]] = {}
    for block, number in innermost.items():
        own.setdefault(number, []).extend(blocks[block].indexes)
    hottest = max(own, key=lambda number: sum(ms.get(index, 0.0) for index in own[number]))
    return own[hottest], hottest >= 0


def instruction_mix(architecture: str, texts: Sequence[str]) -> dict[str, int]:
    return dict(Counter(kind_of(architecture, text) for text in texts).most_common())


def vector_width(architecture: str, texts: Sequence[str]) -> int | None:
    """The width in bits of most of the arithmetic, or else of the moves: 0 for scalar, None for SVE."""
    kinds = [kind_of(architecture, text) for text in texts]
    for wanted in (ARITHMETIC, ("load", "store", "shuffle")):
        found = [text for text, kind in zip(texts, kinds, strict=True) if kind in wanted]
        widths = Counter(vector_bits(architecture, text) for text in found)
        if widths:
            scalar = widths.pop(0, 0)
            bits = 0 if scalar > widths.total() else widths.most_common(1)[0][0]
            return None if bits == SCALABLE else bits
    return 0
