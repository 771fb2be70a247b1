"""Gives the ops of a merged kernel their origins in all the dispatches that share it.

IREE merges equal kernels. After that, the kernel's ops are located in the body of its first dispatch alone.
Before it, each dispatch had a body of its own, so the same op can be found in the others by its position.
"""

from collections.abc import Iterator

from rapidfuzz.distance import Indel

from opblame.formats.mlir.outline import Outline
from opblame.formats.mlir.syntax import symbols
from opblame.model.compilation import Listing

MERGING_PHASE = "flow"
MERGING_PASS = "iree-flow-deduplicate-executables"

Origins = list[tuple[int, ...]]
"""For each line of a module, the lines of its base that it came from."""
Duplicates = dict[int, list[int]]
"""For each line of a body that the merge kept, the same line in the bodies that it dropped."""


def find_duplicates(merged: Outline, origins: Origins, base: Listing) -> Duplicates:
    """Matches the bodies in `base` that became one kernel in `merged`."""
    surviving_lines = {line for line_origins in origins for line in line_origins}
    duplicates: Duplicates = {}
    for sites in _sites_by_kernel(merged, origins, base):
        kept_sites = [site for site in sites if surviving_lines.intersection(base.inside(site))]
        if not kept_sites:
            continue
        for site in sites:
            if site not in kept_sites:
                for kept_line, dropped_line in _matching_lines(base, kept_sites[0], site):
                    duplicates.setdefault(kept_line, []).append(dropped_line)
    return duplicates


def with_duplicates(outline: Outline, origins: Origins, duplicates: Duplicates) -> Origins:
    """Returns the origins with the duplicates of each added.

    A `flow.dispatch` has the same location as its kernel's function, but is not shared, so it gets none.
    """
    extended: Origins = []
    for op, line_origins in zip(outline.ops, origins, strict=True):
        if op == "flow.dispatch":
            extended.append(line_origins)
        else:
            added = [duplicate for line in line_origins for duplicate in duplicates.get(line, ())]
            extended.append((*line_origins, *added))
    return extended


def _sites_by_kernel(merged: Outline, origins: Origins, base: Listing) -> list[list[int]]:
    """Returns, for each kernel, the lines of `base` where the bodies of its dispatches begin."""
    sites: dict[tuple[str, ...], dict[int, None]] = {}
    for text, op, line_origins in zip(merged.texts, merged.ops, origins, strict=True):
        if op == "flow.dispatch":
            executable_and_export = tuple(symbols(text)[:2])
            with_body = [line for line in line_origins if base.inside(line)]
            sites.setdefault(executable_and_export, {}).update(dict.fromkeys(with_body))
    return [list(kernel_sites) for kernel_sites in sites.values()]


def _matching_lines(base: Listing, kept_site: int, dropped_site: int) -> Iterator[tuple[int, int]]:
    """Yields the pairs of lines that correspond in two dispatches.

    Their ops are aligned as in a diff, since it may have taken a later pass to make them equal.
    """
    kept = _op_lines(base, kept_site)
    dropped = _op_lines(base, dropped_site)
    alignment = Indel.opcodes([base[line].op for line in kept], [base[line].op for line in dropped])
    for match in alignment.as_matching_blocks():
        for step in range(match.size):
            yield kept[match.a + step], dropped[match.b + step]


def _op_lines(base: Listing, site: int) -> list[int]:
    return [site, *(line for line in base.inside(site) if base[line].op)]
