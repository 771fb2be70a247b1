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
from typing import Generic, NamedTuple, Protocol, TypeVar

from opblame.io.files import head

ROOT_FOLDER = "builtin_module_"
"""The name of the root module's folder starts with this."""

_FILE_NAME = re.compile(r"(?P<counters>(?:\d+_)+)(?P<title>.*)\.mlir")
_MAX_BANNER_BYTES = 1024
_SORTED_DIGITS = 12


class _NestedDump(Protocol):
    """A dump of an op below the root module."""

    @property
    def title(self) -> str: ...

    @property
    def folders(self) -> tuple[str, ...]: ...


_AnyDump = TypeVar("_AnyDump", bound=_NestedDump)


class Dump(NamedTuple):
    """One file of the tree."""

    file: Path
    title: str
    """The pass's name on the command line."""
    folders: tuple[str, ...]
    """The ops below the root module, down to the dumped one, each as `<op name>_<symbol>`."""
    counters: tuple[int, ...]

    def text(self) -> str:
        """Returns the IR, without the banner."""
        _banner, _, body = self.file.read_text(encoding="utf-8", errors="replace").partition("\n")
        return body


def is_tree(folder: Path) -> bool:
    """Says whether this is the folder that `--mlir-print-ir-tree-dir` makes for the root module."""
    return folder.is_dir() and folder.absolute().name.startswith(ROOT_FOLDER)


def find_dumps(root: Path, is_module: bool = False) -> list[Dump]:
    """Returns a tree's dumps in order. `root` holds the root module's folder, or with `is_module` is it."""
    dumps = []
    for file in root.rglob("*.mlir"):
        name = _FILE_NAME.fullmatch(file.name)
        if not name:
            continue
        folders = file.relative_to(root).parts[:-1]
        if not is_module:
            folders = folders[1:]
        counters = tuple(map(int, name["counters"].removesuffix("_").split("_")))
        dumps.append(Dump(file, name["title"], folders, counters))
    return sorted(dumps, key=lambda dump: dump.counters)


def failed_pass(root: Path) -> str | None:
    """Returns the innermost pass whose banner says that it failed. Those around it fail with it."""
    for dump in sorted(find_dumps(root), key=lambda dump: len(dump.folders), reverse=True):
        banner, _, _ = head(dump.file, _MAX_BANNER_BYTES).partition(b"\n")
        if b" Failed" in banner:
            return dump.title
    return None


def group_by_pass(dumps: list[Dump]) -> Iterator[list[Dump]]:
    """Yields one group for each pass, with one dump for each function that the pass changed."""
    # A run is either one dump of the root module, or the nested dumps between two of those.
    for _, run in groupby(dumps, key=lambda dump: (dump.counters[0], not dump.folders)):
        yield from group_nested_by_pass(run)


class _Queue(Generic[_AnyDump]):
    """The dumps of one top-level op that are not yet in a group, in their order."""

    def __init__(self, dumps: list[_AnyDump]) -> None:
        self.dumps = deque(dumps)
        self.title_counts = Counter(dump.title for dump in dumps)

    def pop(self) -> _AnyDump:
        dump = self.dumps.popleft()
        self.title_counts[dump.title] -= 1
        return dump


def _natural_sort_key(folders: tuple[str, ...]) -> list[str]:
    """Returns a key by which `dispatch_2` comes before `dispatch_10`."""
    parts = re.split(r"(\d+)", "".join(folders))
    return [part.zfill(_SORTED_DIGITS) if part.isdecimal() else part for part in parts]


def _next_pass(queues: list[_Queue[_AnyDump]]) -> str:
    """Chooses among the passes at the front of the queues.

    A pass waits while another queue has yet to reach it. When all wait, the pass that recurs most
    goes first: that is a clean-up such as `cse`, whose later runs are not this one.
    """

    def priority(title: str) -> tuple[bool, int]:
        must_wait = any(queue.title_counts[title] and queue.dumps[0].title != title for queue in queues)
        return not must_wait, max(queue.title_counts[title] for queue in queues)

    candidates = dict.fromkeys(queue.dumps[0].title for queue in queues)
    return max(candidates, key=priority)


def group_nested_by_pass(dumps: Iterable[_AnyDump]) -> Iterator[list[_AnyDump]]:
    """Groups the dumps between two of the whole module by pass, and keeps those of each function in order."""
    by_top_level_op: dict[tuple[str, ...], list[_AnyDump]] = {}
    for dump in dumps:
        by_top_level_op.setdefault(dump.folders[:1], []).append(dump)
    queues = [_Queue(by_top_level_op[op]) for op in sorted(by_top_level_op, key=_natural_sort_key)]
    while queues:
        title = _next_pass(queues)
        yield [queue.pop() for queue in queues if queue.dumps[0].title == title]
        queues = [queue for queue in queues if queue.dumps]
