"""Groups a sequence of dumps into passes: one for each run of a pass, with all the functions it changed."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from textwrap import dedent
from typing import IO, NamedTuple

from opblame.formats.mlir.document import Document, read_document
from opblame.formats.mlir.dump_splitting import LoggedDump
from opblame.formats.mlir.dump_tree import group_nested_by_pass
from opblame.formats.mlir.op_roles import is_function, is_unit
from opblame.formats.mlir.outline import read_line
from opblame.formats.mlir.syntax import defined_symbol, op_name
from opblame.formats.mlir.units import Part, UnitPath, unit_name

_MODULE = "builtin.module"
_INNER_FUNCTION = re.compile(r'\n(?P<indent> +)"?(?:[\w.]+\.)?func\b.*\{(?=\n)')
_TOP_LEVEL_OP = re.compile(
    r"^  [^ }^].*\{\n"  # An op directly in the module opens a region.
    r"(?:(?:   .*|  \^.*|  \}.*\{|)\n)*+"  # Its lines are deeper, labels, further regions, or empty.
    r"  \}.*\n",
    re.MULTILINE,
)
_INDENT_WIDTH = 2
_FUNCTIONS_TRIED = 3
"""The place of a dumped module is looked up by this many of the functions in it."""


class ParsedDump(NamedTuple):
    """A parsed dump."""

    part: Part
    document: Document


class Pass(NamedTuple):
    """One run of a pass, with a dump of each op that it changed."""

    title: str
    dumps: list[ParsedDump]
    dumps_read: int
    """This many dumps of the log have been read so far."""


def _parse_dump(path: UnitPath, body: str, aliases: str) -> ParsedDump:
    document = read_document(body, aliases)
    return ParsedDump(Part(path, document.outline), document)


def _first_op(body: str) -> tuple[str, str]:
    """Returns the name of the dumped op, and the text of its first line."""
    text, _ = read_line(body[: body.find("\n")])
    return op_name(text), text


def _is_nameless(body: str) -> bool:
    """Says whether nothing tells the dumped op from others of its kind, so that it cannot be followed."""
    op, text = _first_op(body)
    return op != _MODULE and defined_symbol(text) is None


def _overlap(first: UnitPath, second: UnitPath) -> bool:
    """Says whether two paths are the same, or one is inside the other."""
    return first[: len(second)] == second[: len(first)]


class _PathFinder:
    """Works out where in the module a dumped op is. A log does not say that, but its functions show it."""

    def __init__(self) -> None:
        self._paths: dict[str, UnitPath] = {}
        """The path of each function by its symbol, and of each other unit by its name."""
        self._current_parent: UnitPath = ()
        """The module that the latest dump was of, or was in."""

    def learn(self, root: Part) -> None:
        """Takes in a dump of the whole module."""
        self._current_parent = ()
        self._paths = {}
        for path, ranges in root.units.items():
            first_line, _ = ranges[0]
            symbol = defined_symbol(root.outline.texts[first_line - 1])
            if path and symbol:
                key = symbol if is_function(root.outline.ops[first_line - 1]) else path[-1]
                self._paths[key] = path

    def path_of(self, body: str) -> UnitPath:
        op, text = _first_op(body)
        name = unit_name(op, text)
        if is_unit(op) and not is_function(op):
            self._current_parent = self._path_of_container(op, name, body)
            return self._current_parent
        # A function that was made since the module's last dump is most likely beside the one before.
        known_path = self._paths.get(defined_symbol(text) or "") or self._paths.get(name)
        if known_path:
            self._current_parent = known_path[:-1]
        return (*self._current_parent, name)

    def _path_of_container(self, op: str, name: str, body: str) -> UnitPath:
        """Returns the path of a module or an executable, from that of a function in it if possible."""
        for function in islice(_INNER_FUNCTION.finditer(body), _FUNCTIONS_TRIED):
            function_path = self._paths.get(defined_symbol(function[0]) or "")
            if not function_path:
                continue
            levels_inside = len(function["indent"]) // _INDENT_WIDTH
            path = function_path[: max(0, len(function_path) - levels_inside)]
            is_consistent = path[-1] == name if path else op == _MODULE
            if is_consistent:
                return path
        if name in self._paths:
            return self._paths[name]
        return () if op == _MODULE else (name,)


def _is_whole_module(dump: LoggedDump) -> bool:
    if dump.folders is not None:
        return not dump.folders
    op, _ = _first_op(dump.body)
    return op == _MODULE


def earliest_dumps(dumps: Iterable[LoggedDump]) -> tuple[list[ParsedDump], LoggedDump | None]:
    """Returns the first state of each function, and the first dump that any of those is from."""
    by_name: dict[str, ParsedDump] = {}
    first_dump = None
    for dump in dumps:
        if _is_whole_module(dump):
            if not by_name:
                return [_parse_dump((), dump.body, dump.aliases)], dump
            # The module supplies the functions that had no dump of their own before it.
            for body in map(dedent, _TOP_LEVEL_OP.findall(dump.body)):
                name = unit_name(*_first_op(body))
                if name not in by_name:
                    by_name[name] = _parse_dump((name,), body, dump.aliases)
            break
        name = unit_name(*_first_op(dump.body))
        if name not in by_name and not _is_nameless(dump.body):
            by_name[name] = _parse_dump(dump.folders or (name,), dump.body, dump.aliases)
            first_dump = first_dump or dump
    return list(by_name.values()), first_dump


class _SpooledDump(NamedTuple):
    """A dump that waits in the spool, where its aliases follow its body."""

    title: str
    folders: UnitPath
    offset: int
    body_size: int
    aliases_size: int


class _PassStart(NamedTuple):
    dump_number: int
    title: str


class PassGrouper:
    """Turns dumps into passes.

    A nested pipeline runs all its passes on one function and then on the next. So its dumps wait in `spool`,
    an empty file, for the next dump of the whole module.
    """

    def __init__(self, spool: IO[bytes]) -> None:
        self.count = 0
        """The number of dumps so far."""
        self.nameless = 0
        """The number of dumps that were skipped because their op has no name."""
        self.unfinished: str | None = None
        """The last pass, if the log has only the IR before it."""
        self._spool = spool
        self._spooled: list[_SpooledDump] = []
        self._path_finder = _PathFinder()
        self._current_digests: set[int] = set()
        """The hashes of the dumps that no later dump has superseded."""
        self._current_paths: dict[UnitPath, dict[int, UnitPath]] = {}
        """The path of each of those hashes, grouped by top-level op."""
        self._pass_starts: dict[UnitPath, _PassStart] = {}
        """The pass that last began on each op."""

    def group(self, dumps: Iterable[LoggedDump]) -> Iterator[Pass]:
        """Yields the passes of these dumps, and leaves out a dump that repeats the last one of its op."""
        for dump in dumps:
            self.count += 1
            self.unfinished = dump.title if dump.before else None
            digest = hash(dump.body)
            is_repeat = digest in self._current_digests
            if is_repeat and not dump.before:
                continue
            if _is_nameless(dump.body):
                self.nameless += 1
                continue
            path = self._path_finder.path_of(dump.body) if dump.folders is None else dump.folders
            title = dump.title
            if dump.before:  # Even a repeat says which pass begins.
                title = self._last_pass_on(path)
                self._pass_starts[path] = _PassStart(self.count, dump.title)
            if is_repeat:
                continue
            self._supersede(path, digest)
            if path:
                self._add_to_spool(title, path, dump)
            else:
                yield from self._drain_spool()
                root = _parse_dump((), dump.body, dump.aliases)
                self._path_finder.learn(root.part)
                yield Pass(title, [root], self.count)
        yield from self._drain_spool()

    def _last_pass_on(self, path: UnitPath) -> str:
        """Returns the pass that last ran on an op, around it or inside it. The op's IR is its work."""
        starts = [start for other, start in self._pass_starts.items() if _overlap(other, path)]
        return max(starts).title if starts else "input"

    def _supersede(self, path: UnitPath, digest: int) -> None:
        """Makes a dump the current one of its op, and forgets those that overlap it."""
        top_level_ops = [(), path[:1]] if path else list(self._current_paths)
        for top_level_op in top_level_ops:
            paths = self._current_paths.get(top_level_op, {})
            for old_digest, old_path in list(paths.items()):
                if _overlap(old_path, path):
                    del paths[old_digest]
                    self._current_digests.discard(old_digest)
        self._current_paths.setdefault(path[:1], {})[digest] = path
        self._current_digests.add(digest)

    def _add_to_spool(self, title: str, path: UnitPath, dump: LoggedDump) -> None:
        offset = self._spool.tell()
        body_size = self._spool.write(dump.body.encode())
        aliases_size = self._spool.write(dump.aliases.encode())
        self._spooled.append(_SpooledDump(title, path, offset, body_size, aliases_size))

    def _drain_spool(self) -> Iterator[Pass]:
        for group in group_nested_by_pass(self._spooled):
            yield Pass(group[0].title, [self._read_from_spool(dump) for dump in group], self.count)
        self._spooled = []
        self._spool.seek(0)

    def _read_from_spool(self, dump: _SpooledDump) -> ParsedDump:
        self._spool.seek(dump.offset)
        body = self._spool.read(dump.body_size).decode()
        aliases = self._spool.read(dump.aliases_size).decode()
        return _parse_dump(dump.folders, body, aliases)
