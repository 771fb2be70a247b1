"""Drops the dumps of the `canonicalize` that the inliner runs on each function as it goes.

Those dumps show the inliner's work under the name of another pass.
"""

import marshal
import re
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import IO

from opblame.formats.mlir.dump_splitting import LoggedDump
from opblame.formats.mlir.syntax import defined_symbol

INLINERS = ("inline", "Inliner", "InlinerPass")
CANONICALIZERS = ("canonicalize", "Canonicalizer", "CanonicalizerPass")

_FUNCTION = re.compile(r'^(?P<indent> *)"?(?:[\w.]+\.)?func\b.*\{$', re.MULTILINE)
_CALL = re.compile(r'call(?: @|"\()')
_MAX_SPOOL_MEMORY = 1 << 22
_SIZE_PREFIX_BYTES = 8


def _first_line(dump: LoggedDump) -> str:
    return dump.body[: dump.body.find("\n")]


def _is_function_cleanup(dump: LoggedDump) -> bool:
    """Says whether the dump is of `canonicalize` on a single function."""
    if dump.title not in CANONICALIZERS:
        return False
    if dump.anchor:
        return dump.anchor.endswith("func")
    return bool(_FUNCTION.match(_first_line(dump)))


def _count_calls(text: str) -> dict[str | None, int]:
    """Returns how many calls each function makes, by its symbol."""
    calls = {}
    for function in _FUNCTION.finditer(text):
        closing_brace = text.find("\n" + function["indent"] + "}", function.end())
        calls[defined_symbol(function[0])] = len(_CALL.findall(text, function.end(), max(closing_brace, 0)))
    return calls


def _write_to_spool(spool: IO[bytes], dump: LoggedDump) -> None:
    data = marshal.dumps(tuple(dump))
    spool.write(len(data).to_bytes(_SIZE_PREFIX_BYTES) + data)


def _read_spool(spool: IO[bytes]) -> Iterator[LoggedDump]:
    spool.seek(0)
    while size := int.from_bytes(spool.read(_SIZE_PREFIX_BYTES)):
        yield LoggedDump(*marshal.loads(spool.read(size)))


def _before_inlining(dumps: Iterable[LoggedDump], earlier_bodies: Iterable[str]) -> Iterator[LoggedDump]:
    """Yields dumps until a function's number of calls changes. They may be of a pass before the inliner."""
    known_calls: dict[str | None, int] = {}
    for body in earlier_bodies:
        known_calls |= _count_calls(body)
    for dump in dumps:
        calls = _count_calls(dump.body)
        if any(known_calls.get(symbol, count) != count for symbol, count in calls.items()):
            return
        known_calls |= calls
        yield dump


def _remember(latest_bodies: dict[str | None, str], dump: LoggedDump) -> None:
    """Keeps the last dump of the whole module under None, and of each function since under its symbol."""
    line = _first_line(dump)
    if _FUNCTION.match(line):
        latest_bodies[defined_symbol(line)] = dump.body
    elif line.lstrip('"').startswith(("module", "builtin.module")):
        latest_bodies.clear()
        latest_bodies[None] = dump.body


def without_inliners_cleanups(dumps: Iterable[LoggedDump]) -> Iterator[LoggedDump]:
    """Leaves out the dumps inside the inliner. Its own dump, or the next, then shows all that it did."""
    in_inliner = False
    latest_bodies: dict[str | None, str] = {}
    with SpooledTemporaryFile(_MAX_SPOOL_MEMORY) as spool:
        for dump in dumps:
            if _is_function_cleanup(dump):
                if in_inliner:
                    continue
                if not dump.before:
                    # Only the next dump of another kind tells whether this one was inside the inliner.
                    _write_to_spool(spool, dump)
                    continue
            if spool.tell():
                cleanups = _read_spool(spool)
                if dump.title in INLINERS and not dump.before:
                    cleanups = _before_inlining(cleanups, list(latest_bodies.values()))
                for cleanup in cleanups:
                    _remember(latest_bodies, cleanup)
                    yield cleanup
                spool.seek(0)
                spool.truncate()
            in_inliner = dump.before and dump.title in INLINERS
            _remember(latest_bodies, dump)
            yield dump
        yield from _read_spool(spool)
