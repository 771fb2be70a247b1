"""Splits the output of `--mlir-print-ir-before-all` and `-after-all` into dumps, without holding it all."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from opblame.formats.mlir.document import ALIAS_NAME
from opblame.formats.mlir.syntax import starts_op

BANNER = re.compile(
    r"^(?:// (?:-----// |\*\*\* )|\*\*\* )IR Dump (Before|After) (.*?)(?: //----- //| \*\*\*)[ \t:]*$",
    re.MULTILINE,
)

_MARK = "IR Dump "
_SCOPE = re.compile(r" \('([\w.]+)' operation(?:: @.*)?\)$")
_ARGUMENT = re.compile(r" \(([\w.-]+)\)$|(?<!:): ([\w.-]+)(?:\{.*\})?$")
_FAILED = re.compile(r" Failed\b")
_ALIAS = rf"{ALIAS_NAME} = .*+(?:(?<=[\[{{(])\n(?: .*\n)*+[\]}})].*+)?"
_AROUND = re.compile(rf"(?:(?:{_ALIAS}|//.*|)\n|\{{-#\n(?:[ }}].*\n)*+#-\}}\n)*+")
_FIRST_LOOK, _MORE_THAN_A_WARNING = 1 << 23, 1 << 20


class LoggedDump(NamedTuple):
    title: str
    """The pass's name on the command line, or in old versions its class."""
    before: bool
    body: str
    aliases: str
    folders: tuple[str, ...] | None = None
    """Its place in the module, where a tree of dumps says it."""
    anchor: str = ""
    """The op that the pass ran on, where the banner says it."""


def _title(words: str) -> str:
    words = _FAILED.sub("", _SCOPE.sub("", words))
    found = _ARGUMENT.search(words)
    return (found[1] or found[2]) if found else words.rpartition("::")[2].strip() or "pass"


def _end_of_op(text: str, start: int) -> int:
    """Where the op that starts here ends, or 0 if it is cut off."""
    while end := text.find("\n", start) + 1:
        if text[end - 2] != "{":
            return end
        if not (start := text.find("\n}", end - 1) + 1):
            break
    return 0


def _past_aliases(text: str, start: int) -> int:
    found = _AROUND.match(text, start)
    return found.end() if found else start


class LogReader:
    def __init__(self, other_text: Callable[[str], None] = lambda text: None) -> None:
        """`other_text` is given the lines between the dumps."""
        self._other_text = other_text
        self.failed: list[str] = []
        self.skipped: Counter[str] = Counter()
        """Dumps, by why."""

    def dumps(self, chunks: Iterable[str]) -> Iterator[LoggedDump]:
        banner: re.Match[str] | None = None
        held: list[str] = []
        size, next_look = 0, _FIRST_LOOK
        for piece in _pieces(chunks, self.skipped):
            if not isinstance(piece, str):
                yield from self._dump(banner, held)
                banner, held, size, next_look = piece, [], 0, _FIRST_LOOK
            elif banner is None:
                self._other_text(piece)
            else:
                held.append(piece)
                if (size := size + len(piece)) > next_look:
                    # What follows the last dump, such as the log of a run, may be of any length.
                    held, next_look = ["".join(held)], 2 * size
                    end = _end_of_op(held[0], _past_aliases(held[0], 0))
                    if end and size - _past_aliases(held[0], end) > _MORE_THAN_A_WARNING:
                        yield from self._dump(banner, held)
                        banner = None
        yield from self._dump(banner, held)

    def _dump(self, banner: re.Match[str] | None, held: list[str]) -> Iterator[LoggedDump]:
        if banner is None:
            return
        text = "".join(held)
        text += "\n" * (not text.endswith("\n"))
        start = _past_aliases(text, 0)
        end = _end_of_op(text, start)
        is_mlir = starts_op(text[start : start + 200])
        if not is_mlir or not end:
            self.skipped["cut off" if is_mlir or start == len(text) else "not MLIR"] += 1
            return
        rest, title = _past_aliases(text, end), _title(banner[2])
        if rest < len(text):
            self._other_text(text[rest:])
        if _FAILED.search(banner[2]):
            self.failed.append(title)
        scope, aliases = _SCOPE.search(banner[2]), text[:start] + text[end:rest]
        yield LoggedDump(
            title, banner[1] == "Before", text[start:end], aliases, None, scope[1] if scope else ""
        )


def _pieces(chunks: Iterable[str], skipped: Counter[str]) -> Iterator[str | re.Match[str]]:
    """The text, with each banner apart."""
    for chunk in chunks:
        done, at = 0, chunk.find(_MARK)
        while at >= 0:
            end = chunk.find("\n", at) + 1 or len(chunk)
            start = chunk.rfind("\n", 0, at) + 1
            # Where two streams go to one file, a banner may follow the other's unfinished line.
            marked = max(start, chunk.rfind("// -----// ", start, at))
            if banner := BANNER.match(chunk[marked:end].replace("\xa0", " ")):
                yield chunk[done:marked]
                yield banner
                done = end
            elif chunk.startswith("// -----//", marked):
                skipped["under a damaged banner"] += 1
            at = chunk.find(_MARK, end)
        yield chunk[done:]
