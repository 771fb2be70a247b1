"""Makes passes of a sequence of dumps: one for each run of a pass, with all the functions that it changed."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from textwrap import dedent
from typing import IO, NamedTuple

from opblame.formats.mlir.document import Document, read_document
from opblame.formats.mlir.dump_splitting import LoggedDump
from opblame.formats.mlir.dump_tree import by_pass
from opblame.formats.mlir.op_roles import is_function, is_unit
from opblame.formats.mlir.syntax import defined_symbol, outline
from opblame.formats.mlir.unit_history import Part, UnitPath, unit_name

_FUNCTION = re.compile(r'\n( +)"?(?:[\w.]+\.)?func\b.*\{(?=\n)')
_TOP_LEVEL = re.compile(r"^  [^ }^].*\{\n(?:(?:   .*|  \^.*|  \}.*\{|)\n)*+  \}.*\n", re.MULTILINE)
_FUNCTIONS_TRIED = 3


class Dumped(NamedTuple):
    part: Part
    document: Document


class Pass(NamedTuple):
    title: str
    dumps: list[Dumped]


def _read(path: UnitPath, body: str, aliases: str) -> Dumped:
    document = read_document(body, aliases)
    return Dumped(Part(path, document.outline), document)


def _first_op(body: str) -> tuple[str, str]:
    found = outline(body[: body.find("\n")])
    return found.ops[0], found.texts[0]


def _is_nameless(body: str) -> bool:
    """Nothing tells such an op from the others of its kind, so no change of it can be followed."""
    op, text = _first_op(body)
    return op != "builtin.module" and defined_symbol(text) is None


class _Places:
    """A log does not say where in the module a dumped op stands. The functions in it do."""

    def __init__(self) -> None:
        self._by_symbol: dict[str, UnitPath] = {}
        self._around: UnitPath = ()

    def learn(self, whole: Part) -> None:
        self._around, self._by_symbol = (), {}
        texts, ops = whole.outline.texts, whole.outline.ops
        for path, [(first, _), *_] in whole.units.items():
            if path and (symbol := defined_symbol(texts[first - 1])):
                self._by_symbol[symbol if is_function(ops[first - 1]) else path[-1]] = path

    def of(self, body: str) -> UnitPath:
        op, text = _first_op(body)
        name, symbol = unit_name(op, text), defined_symbol(text)
        if is_function(op) or not is_unit(op):
            # A function that was made since the module's last dump is most likely beside the one before.
            known = self._by_symbol.get(symbol or "") or self._by_symbol.get(name)
            path = (*(known[:-1] if known else self._around), name)
            self._around = path[:-1]
            return path
        for function in islice(_FUNCTION.finditer(body), _FUNCTIONS_TRIED):
            inner = self._by_symbol.get(defined_symbol(function[0]) or "", ())
            path = inner[: max(0, len(inner) - len(function[1]) // 2)]
            if inner and path[-1:] in ((), (name,)) and (path or op == "builtin.module"):
                break
        else:
            path = self._by_symbol.get(name) or (() if op == "builtin.module" else (name,))
        self._around = path
        return path


def earliest(dumps: Iterable[LoggedDump]) -> tuple[list[Dumped], LoggedDump | None]:
    """The first state of each function, and the very first dump."""
    found: dict[str, Dumped] = {}
    first = None
    for dump in dumps:
        first = first if found else dump
        op, text = _first_op(dump.body)
        if dump.folders == () or (dump.folders is None and op == "builtin.module"):
            if not found:
                return [_read((), dump.body, dump.aliases)], first
            for body in map(dedent, _TOP_LEVEL.findall(dump.body)):
                if (name := unit_name(*_first_op(body))) not in found:
                    found[name] = _read((name,), body, dump.aliases)
            break
        if (name := unit_name(op, text)) not in found and not _is_nameless(dump.body):
            found[name] = _read(dump.folders or (name,), dump.body, dump.aliases)
    return list(found.values()), first if found else None


class _Spooled(NamedTuple):
    title: str
    folders: UnitPath
    offset: int
    sizes: tuple[int, int]


class Passes:
    """A nested pipeline runs all its passes on one function and then on the next. So its dumps wait in
    `spool`, an empty file, for the next dump of the whole module."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool, self._places = spool, _Places()
        self._waiting: list[_Spooled] = []
        self._latest: dict[UnitPath, dict[int, UnitPath]] = {}
        """By top-level op: the hashes of those dumps that are still true."""
        self._known: set[int] = set()
        self._begun: dict[UnitPath, tuple[int, str]] = {}
        """The pass that last began on each op, and when."""
        self.count = self.nameless = 0
        self.unfinished: str | None = None
        """The last pass, if the log has only the IR before it."""

    def of(self, dumps: Iterable[LoggedDump]) -> Iterator[Pass]:
        """Leaves out a dump that repeats the last one of its op."""
        for dump in dumps:
            self.count, self.unfinished = self.count + 1, dump.title if dump.before else None
            digest = hash(dump.body)
            if digest in self._known and not dump.before:
                continue
            if _is_nameless(dump.body):
                self.nameless += 1
                continue
            path = self._places.of(dump.body) if dump.folders is None else dump.folders
            title = self._title_before(path, dump.title) if dump.before else dump.title
            if digest in self._known:
                continue
            self._remember(path, digest)
            if path:
                offset, write = self._spool.tell(), self._spool.write
                sizes = write(dump.body.encode()), write(dump.aliases.encode())
                self._waiting.append(_Spooled(title, path, offset, sizes))
            else:
                yield from self._nested()
                whole = _read((), dump.body, dump.aliases)
                self._places.learn(whole.part)
                yield Pass(title, [whole])
        yield from self._nested()

    def _title_before(self, path: UnitPath, title: str) -> str:
        """The IR before a pass is the work of the one that last ran on that op, around it or within it."""
        related = (each for key, each in self._begun.items() if key[: len(path)] == path[: len(key)])
        _, earlier = max(related, default=(0, "input"))
        self._begun[path] = self.count, title
        return earlier

    def _remember(self, path: UnitPath, digest: int) -> None:
        for top in list(self._latest) if not path else ((), path[:1]):
            held = self._latest.get(top, {})
            for other, key in list(held.items()):
                if key[: len(path)] == path[: len(key)]:
                    del held[other]
                    self._known.discard(other)
        self._latest.setdefault(path[:1], {})[digest] = path
        self._known.add(digest)

    def _nested(self) -> Iterator[Pass]:
        for group in by_pass(self._waiting):
            yield Pass(group[0].title, [self._unspooled(dump) for dump in group])
        self._waiting = []
        self._spool.seek(0)

    def _unspooled(self, dump: _Spooled) -> Dumped:
        self._spool.seek(dump.offset)
        return _read(dump.folders, *(self._spool.read(size).decode() for size in dump.sizes))
