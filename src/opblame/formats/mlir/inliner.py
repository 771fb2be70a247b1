"""The inliner runs `canonicalize` on each function as it goes, so those dumps show the inliner's work."""

import marshal
import re
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import IO

from opblame.formats.mlir.dump_splitting import LoggedDump
from opblame.formats.mlir.syntax import defined_symbol

INLINERS = ("inline", "Inliner", "InlinerPass")
CANONICALIZERS = ("canonicalize", "Canonicalizer", "CanonicalizerPass")

_FUNCTION = re.compile(r'^( *)"?(?:[\w.]+\.)?func\b.*\{$', re.MULTILINE)
_CALL = re.compile(r'call(?: @|"\()')
_HELD_IN_MEMORY = 1 << 22
_SIZE_BYTES = 8


def _first_line(dump: LoggedDump) -> str:
    return dump.body[: dump.body.find("\n")]


def _is_nested_cleanup(dump: LoggedDump) -> bool:
    if dump.title not in CANONICALIZERS:
        return False
    return dump.anchor.endswith("func") if dump.anchor else bool(_FUNCTION.match(_first_line(dump)))


def _calls(text: str) -> dict[str | None, int]:
    """Returns how many calls each function makes."""
    calls = {}
    for found in _FUNCTION.finditer(text):
        end = text.find(f"\n{found[1]}}}", found.end())
        calls[defined_symbol(found[0])] = len(_CALL.findall(text, found.end(), max(end, 0)))
    return calls


def _hold(spool: IO[bytes], dump: LoggedDump) -> None:
    data = marshal.dumps(tuple(dump))
    spool.write(len(data).to_bytes(_SIZE_BYTES) + data)


def _released(spool: IO[bytes]) -> Iterator[LoggedDump]:
    spool.seek(0)
    while size := int.from_bytes(spool.read(_SIZE_BYTES)):
        yield LoggedDump(*marshal.loads(spool.read(size)))


def _before_inlining(dumps: Iterable[LoggedDump], earlier: Iterable[str]) -> Iterator[LoggedDump]:
    """Stops where a function's calls change. The dumps up to there may be of a pass before the inliner."""
    known = {symbol: count for text in earlier for symbol, count in _calls(text).items()}
    for dump in dumps:
        calls = _calls(dump.body)
        if any(known.get(symbol, count) != count for symbol, count in calls.items()):
            return
        known |= calls
        yield dump


def without_inliners_cleanups(dumps: Iterable[LoggedDump]) -> Iterator[LoggedDump]:
    """Leaves out the dumps inside the inliner. Its own, or the next, then shows all that it did."""
    is_inside = False
    latest: dict[str | None, str] = {}
    """The last dump of the whole module, and of each function since."""
    with SpooledTemporaryFile(_HELD_IN_MEMORY) as spool:
        for dump in dumps:
            if _is_nested_cleanup(dump) and (is_inside or not dump.before):
                if not is_inside:
                    _hold(spool, dump)  # Only the next other dump tells whether this was inside.
                continue
            if spool.tell():
                held = _released(spool)
                if dump.title in INLINERS and not dump.before:
                    held = _before_inlining(held, list(latest.values()))
                for each in held:
                    _remember(latest, each)
                    yield each
                spool.seek(0)
                spool.truncate()
            is_inside = dump.before and dump.title in INLINERS
            _remember(latest, dump)
            yield dump
        yield from _released(spool)


def _remember(latest: dict[str | None, str], dump: LoggedDump) -> None:
    line = _first_line(dump)
    if _FUNCTION.match(line):
        latest[defined_symbol(line)] = dump.body
    elif line.lstrip('"').startswith(("module", "builtin.module")):
        latest.clear()
        latest[None] = dump.body
