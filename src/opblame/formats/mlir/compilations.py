"""Keeps to the first compilation in a pass log. A JIT compiler, or `--split-input-file`, logs several."""

import re
from collections.abc import Iterable, Iterator

from opblame.formats.elided_weights import STRING
from opblame.formats.mlir.dump_splitting import LoggedDump

_FUNCTION_SYMBOL = re.compile(rf"func(?: \w+)* @({STRING}|[\w$.\-]+)")
_LLVM_FUNCTION_SYMBOL = re.compile(rf"llvm\.{_FUNCTION_SYMBOL.pattern}")
_PLACE = rf"(?P<place>{STRING}:\d+:\d+)"
_MODULE_LOCATION = re.compile(rf"\}} loc\((?:{_PLACE}|(?P<alias>#[\w.$-]+))\)\n\Z")
_LOOK_BACK_CHARACTERS = 4096


def _is_module(dump: LoggedDump) -> bool:
    return dump.body.startswith(("module", "builtin.module"))


def _place_of(module: LoggedDump) -> str | None:
    """Returns the file, line and column at which the module itself is located."""
    match = _MODULE_LOCATION.search(module.body[-_LOOK_BACK_CHARACTERS:])
    if match and match["alias"]:
        match = re.search(rf"^{re.escape(match['alias'])} = loc\({_PLACE}\)", module.aliases, re.MULTILINE)
    return match["place"] if match else None


def _starts_over(dump: LoggedDump, module: LoggedDump) -> bool:
    """Says whether a function of the module is back from LLVM's dialect, which no pass does."""
    if "llvm.func" in dump.body:
        return False
    lowered_functions = set(_LLVM_FUNCTION_SYMBOL.findall(module.body))
    return not lowered_functions.isdisjoint(_FUNCTION_SYMBOL.findall(dump.body))


def _is_of_another_module(dump: LoggedDump, module: LoggedDump) -> bool:
    """Says whether the dump cannot be a later state of that module, or of a function in it."""
    dump_functions = set(_FUNCTION_SYMBOL.findall(dump.body))
    module_functions = set(_FUNCTION_SYMBOL.findall(module.body))
    has_other_functions = dump_functions and module_functions and dump_functions.isdisjoint(module_functions)
    if has_other_functions and (_is_module(dump) or not dump.before):
        return True
    if not _is_module(dump):
        return False
    dump_place = _place_of(dump)
    module_place = _place_of(module)
    return dump_place is not None and module_place is not None and dump_place != module_place


class FirstCompilation:
    """Filters out the dumps of all compilations but the first, and counts them."""

    def __init__(self) -> None:
        self.skipped = 0

    def filter(self, dumps: Iterable[LoggedDump]) -> Iterator[LoggedDump]:
        """Yields its dumps. Another compilation begins where the first pass runs again, on another module."""
        first_title = None
        latest_module = None
        is_skipping = has_ended = False
        for dump in dumps:
            first_title = first_title or dump.title
            if latest_module and not is_skipping and dump.title == first_title:
                has_ended = _starts_over(dump, latest_module)
                is_skipping = has_ended or _is_of_another_module(dump, latest_module)
            elif latest_module and is_skipping and not has_ended and _is_module(dump):
                # A pass may compile a module on the side, as IREE does to evaluate constants.
                is_skipping = _is_of_another_module(dump, latest_module)
            if is_skipping:
                self.skipped += 1
                continue
            if _is_module(dump):
                latest_module = dump
            yield dump
