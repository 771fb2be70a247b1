"""Keeps to the first compilation in a pass log. A JIT compiler, or `--split-input-file`, logs several."""

import re
from collections.abc import Iterable, Iterator

from opblame.formats.mlir.dump_splitting import LoggedDump
from opblame.formats.mlir.syntax import STRING

_SYMBOL = re.compile(rf"func(?: \w+)* @({STRING}|[\w$.\-]+)")
_LOWERED = re.compile(rf"llvm\.{_SYMBOL.pattern}")
_ROOT_PLACE = re.compile(rf"\}} loc\((?:({STRING}:\d+:\d+)|(#[\w.$-]+))\)\n\Z")
_LOOK_BACK = 4096


def _is_module(dump: LoggedDump) -> bool:
    return dump.body.startswith(("module", "builtin.module"))


def _place(module: LoggedDump) -> str | None:
    """Returns the file, line and column at which the module itself is located."""
    found = _ROOT_PLACE.search(module.body[-_LOOK_BACK:])
    if found and found[2]:
        found = re.search(
            rf"^{re.escape(found[2])} = loc\(({STRING}:\d+:\d+)\)", module.aliases, re.MULTILINE
        )
    return found[1] if found else None


def _starts_over(dump: LoggedDump, module: LoggedDump) -> bool:
    """Whether a function of the module is back from LLVM's dialect, which no pass does."""
    if "llvm.func" in dump.body:
        return False
    return not set(_LOWERED.findall(module.body)).isdisjoint(_SYMBOL.findall(dump.body))


def _is_of_another(dump: LoggedDump, module: LoggedDump) -> bool:
    """Whether the dump cannot be a later state of that module, or of a function in it."""
    own, known = set(_SYMBOL.findall(dump.body)), set(_SYMBOL.findall(module.body))
    if own and known and own.isdisjoint(known) and (_is_module(dump) or not dump.before):
        return True
    if not _is_module(dump):
        return False
    places = _place(dump), _place(module)
    return all(places) and places[0] != places[1]


class FirstCompilation:
    def __init__(self) -> None:
        self.skipped = 0
        """The dumps of the other compilations."""

    def of(self, dumps: Iterable[LoggedDump]) -> Iterator[LoggedDump]:
        """Another begins where the first pass runs again, on another module."""
        first_title, module = None, None
        is_foreign = has_ended = False
        for dump in dumps:
            first_title = first_title or dump.title
            if module and not is_foreign and dump.title == first_title:
                has_ended = _starts_over(dump, module)
                is_foreign = has_ended or _is_of_another(dump, module)
            elif module and is_foreign and not has_ended and _is_module(dump):
                # A pass may compile a module on the side, as IREE does to evaluate constants.
                is_foreign = _is_of_another(dump, module)
            if is_foreign:
                self.skipped += 1
                continue
            if _is_module(dump):
                module = dump
            yield dump
