"""Undoes the blame that IREE's merging of equal kernels puts on the first of them.

After the merge, the kernel's ops are located in the body of its first user alone. Before it, each
dispatch had a body of its own, so the same op can be found in every other user's body by position.
"""

from rapidfuzz.distance import Indel

from opblame.formats.mlir.syntax import Outline, symbols
from opblame.model.compilation import Listing

MERGING_PHASE, MERGING_PASS = "flow", "iree-flow-deduplicate-executables"

Origins = list[tuple[int, ...]]
Twins = dict[int, list[int]]


def _pairs(base: Listing, first: int, second: int) -> list[tuple[int, int]]:
    """The lines of two dispatches that correspond. It may have taken a later pass to make them equal."""
    a, b = ([site, *(n for n in base.inside(site) if base[n].op)] for site in (first, second))
    matches = Indel.opcodes([base[n].op for n in a], [base[n].op for n in b]).as_matching_blocks()
    return [(a[match.a + i], b[match.b + i]) for match in matches for i in range(match.size)]


def find_twins(merged: Outline, origins: Origins, base: Listing) -> Twins:
    """For each line of a body that the merge kept, the same line in the bodies that it dropped."""
    users: dict[tuple[str, ...], dict[int, None]] = {}
    for text, op, found in zip(merged.texts, merged.ops, origins, strict=True):
        if op == "flow.dispatch":
            sites = (line for line in found if base.inside(line))
            users.setdefault(tuple(symbols(text)[:2]), {}).update(dict.fromkeys(sites))
    named = {line for found in origins for line in found}
    twins: Twins = {}
    for group in users.values():
        kept = [site for site in group if named.intersection(base.inside(site))]
        for site in group:
            if kept and site not in kept:
                for line, twin in _pairs(base, kept[0], site):
                    twins.setdefault(line, []).append(twin)
    return twins


def with_twins(outline: Outline, origins: Origins, twins: Twins) -> Origins:
    """A launch is located at its dispatch just as the kernel's function is, but it stays its own."""
    return [
        found if op == "flow.dispatch" else (*found, *(t for line in found for t in twins.get(line, ())))
        for op, found in zip(outline.ops, origins, strict=True)
    ]
