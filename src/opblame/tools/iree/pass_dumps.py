"""Picks out of a phase's folder of dumps those that show what a pass did to the program."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from opblame.formats.mlir.dump_tree import Dump, find_dumps, group_by_pass
from opblame.formats.mlir.inliner import CANONICALIZERS, INLINERS
from opblame.formats.mlir.outline import outline
from opblame.formats.mlir.units import Part

_CONSTANT_EVALUATION_MODULE = "builtin_module_no-symbol-name"
"""The folder of a module that IREE compiles on the side to evaluate constants. It is not the program."""
_PIPELINE = re.compile(r"iree-(op-pipeline-adaptor|util-fixed-point-iterator|hal-(configure|translate)-.*)")
"""These passes only run other passes, so their dumps say nothing new."""


def dumps_by_pass(folder: Path) -> Iterator[tuple[str, list[Dump]]]:
    """Yields the title and the dumps of each pass, in their order.

    Initializers have no names, so their dumps overwrite each other. What passes did to them is taken
    from the next dump of the whole module.
    """
    dumps = [dump for dump in find_dumps(folder) if dump.folders[:1] != (_CONSTANT_EVALUATION_MODULE,)]
    passes_on_initializers: dict[str, None] = {}
    for group in _without_inliners_cleanups(group_by_pass(dumps)):
        title = group[0].title
        is_whole_module = not group[0].folders
        named_dumps = [dump for dump in group if not _is_of_initializer(dump)]
        if len(named_dumps) < len(group):
            passes_on_initializers[title] = None
        if not _PIPELINE.fullmatch(title):
            yield title, named_dumps
        elif is_whole_module and passes_on_initializers:
            yield f"initializers: {', '.join(passes_on_initializers)}", named_dumps
        if is_whole_module:
            passes_on_initializers.clear()


def read_parts(dumps: Iterable[Dump]) -> Iterator[Part]:
    """Reads the dumps, and skips the one that the compiler was writing if it died."""
    for dump in dumps:
        dumped = outline(dump.text())
        # An op's location follows its closing brace, so a dump that is cut off has none for its first op.
        if dumped.texts and dumped.locations[0] is not None:
            yield Part(dump.folders, dumped)


def _is_of_initializer(dump: Dump) -> bool:
    return any("_initializer_no-symbol" in folder for folder in dump.folders)


def _without_inliners_cleanups(groups: Iterable[list[Dump]]) -> list[list[Dump]]:
    """Drops the `canonicalize` that the inliner runs on each function it has changed, before its own dump."""
    kept: list[list[Dump]] = []
    for group in groups:
        if group[0].title in INLINERS:
            while kept and _is_cleanup_of(kept[-1][0], inliner=group[0]):
                kept.pop()
        kept.append(group)
    return kept


def _is_cleanup_of(dump: Dump, inliner: Dump) -> bool:
    return dump.title in CANONICALIZERS and len(dump.folders) > len(inliner.folders)
