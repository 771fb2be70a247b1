"""Reads the folder of `--mlir-print-ir-tree-dir` as one sequence of passes.

A file is named `<counters>_<pass>.mlir`, with one counter for each op from the root module down to
the op that the pass ran on. A counter is the number of that op's latest dump. So the dumps of one
function are in order, but nothing says which dumps of two functions came from the same pass.
"""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from opblame.io.files import head

_NAME = re.compile(r"((?:\d+_)+)(.*)\.mlir")


class _Placed(Protocol):
    @property
    def title(self) -> str: ...

    @property
    def folders(self) -> tuple[str, ...]: ...


Nested = TypeVar("Nested", bound=_Placed)


class Dump(NamedTuple):
    file: Path
    title: str
    """The pass's name on the command line."""
    folders: tuple[str, ...]
    """The ops below the root module, down to the dumped one, each as `<op name>_<symbol>`."""
    counters: tuple[int, ...]

    def text(self) -> str:
        """The IR, without the banner."""
        return self.file.read_text(encoding="utf-8", errors="replace").partition("\n")[2]


def find_dumps(root: Path, is_module: bool = False) -> list[Dump]:
    """`root` holds the folder of the root module, or with `is_module` is that folder."""
    dumps = []
    for file in root.rglob("*.mlir"):
        if name := _NAME.fullmatch(file.name):
            counters = tuple(map(int, name[1].split("_")[:-1]))
            dumps.append(Dump(file, name[2], file.relative_to(root).parts[not is_module : -1], counters))
    return sorted(dumps, key=lambda dump: dump.counters)


def failed_pass(root: Path) -> str | None:
    """The innermost pass whose banner says that it failed; those around it fail with it."""
    for dump in sorted(find_dumps(root), key=lambda dump: -len(dump.folders)):
        if b" Failed" in head(dump.file, 1024).partition(b"\n")[0]:
            return dump.title
    return None


def group_by_pass(dumps: list[Dump]) -> Iterator[list[Dump]]:
    """Each group is one pass, with one dump for each function that it changed."""
    for _, between in groupby(dumps, key=lambda dump: (dump.counters[0], not dump.folders)):
        yield from by_pass(between)


def by_pass(dumps: Iterable[Nested]) -> Iterator[list[Nested]]:
    """The same for the dumps between two of the whole module, which are in order for each function."""
    chains: dict[tuple[str, ...], deque[Nested]] = {}
    for dump in dumps:
        chains.setdefault(dump.folders[:1], deque()).append(dump)
    return _merge([chains[key] for key in sorted(chains, key=_natural)])


def _natural(folders: tuple[str, ...]) -> list[str]:
    return [part.zfill(12) if part.isdecimal() else part for part in re.split(r"(\d+)", "".join(folders))]


def _merge(chains: list[deque[Nested]]) -> Iterator[list[Nested]]:
    """Interleaves the chains, each in its own order, so that equal passes come out together.

    A pass waits while another chain has yet to reach it. When all wait, the pass that recurs most
    goes first: that is a clean-up such as `cse`, whose later runs are not this one.
    """
    ahead = [Counter(dump.title for dump in chain) for chain in chains]
    while live := [(chain, left) for chain, left in zip(chains, ahead, strict=True) if chain]:
        ranks = {}
        for title in dict.fromkeys(chain[0].title for chain, _ in live):
            waits = any(left[title] and chain[0].title != title for chain, left in live)
            ranks[title] = (not waits, max(left[title] for _, left in live))
        title = max(ranks, key=ranks.__getitem__)
        group = []
        for chain, left in live:
            if chain[0].title == title:
                left[title] -= 1
                group.append(chain.popleft())
        yield group


ROOT_FOLDER = "builtin_module_"


def is_tree(folder: Path) -> bool:
    """Whether it is what `--mlir-print-ir-tree-dir` makes for the module."""
    return folder.is_dir() and folder.absolute().name.startswith(ROOT_FOLDER)
