"""Splits the output of `--mlir-print-ir-before-all` and `-after-all` into dumps, without holding it all."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from opblame.formats.mlir.syntax import ALIAS_NAME, starts_op

BANNER = re.compile(
    r"^(?:// (?:-----// |\*\*\* )|\*\*\* )"
    r"IR Dump (?P<when>Before|After) (?P<description>.*?)"
    r"(?: //----- //| \*\*\*)[ \t:]*$",
    re.MULTILINE,
)
"""Matches the line above a dump, in the spellings of old and new versions."""

_BANNER_MARK = "IR Dump "
_ANCHOR = re.compile(r" \('(?P<op>[\w.]+)' operation(?:: @.*)?\)$")
_PASS_ARGUMENT = re.compile(r" \(([\w.-]+)\)$|(?<!:): ([\w.-]+)(?:\{.*\})?$")
"""Matches the name on the command line, as in `CSE (cse)` or `CSEPass: cse{options}`."""
_CLOSING_LINE = re.compile(r"\n\}")
"""A pattern finds two characters three times as fast as `str.find`."""
_FAILED = re.compile(r" Failed\b")
_ALIAS_DEFINITION = rf"{ALIAS_NAME} = .*+(?:(?<=[\[{{(])\n(?: .*\n)*+[\]}})].*+)?"
"""A definition whose line ends in an opening bracket runs on to the closing one."""
_RESOURCE_SECTION = r"\{-#\n(?:[ }].*\n)*+#-\}\n"
_AROUND_OP = re.compile(rf"(?:(?:{_ALIAS_DEFINITION}|//.*|)\n|{_RESOURCE_SECTION})*+")
"""Matches what is printed before and after an op: aliases, comments, empty lines and resources."""
_FIRST_END_CHECK = 1 << 23
"""When the text after a banner grows past this length, the reader checks whether the dump has ended."""
_MAX_TRAILING_TEXT = 1 << 20
"""More text than this after a dump is not just a warning, so the reader stops collecting it."""
_OP_START_LENGTH = 200


class LoggedDump(NamedTuple):
    """The text of one dump, and what its banner says."""

    title: str
    """The pass's name on the command line, or in old versions its class."""
    before: bool
    """The dump shows the IR before the pass, and not after it."""
    body: str
    aliases: str
    folders: tuple[str, ...] | None = None
    """Its place in the module, where a tree of dumps says it."""
    anchor: str = ""
    """The op that the pass ran on, where the banner says it."""


def _pass_title(description: str) -> str:
    description = _FAILED.sub("", _ANCHOR.sub("", description))
    if argument := _PASS_ARGUMENT.search(description):
        return argument[1] or argument[2]
    class_name = description.rpartition("::")[2].strip()
    return class_name or "pass"


def _end_of_op(text: str, start: int) -> int:
    """Returns where the unindented op at `start` ends, or 0 if it is cut off."""
    while True:
        line_end = text.find("\n", start) + 1
        if not line_end:
            return 0
        if text[line_end - 2] != "{":
            return line_end
        # The line opens a region. The line that closes it may open another.
        closing = _CLOSING_LINE.search(text, line_end - 1)
        if not closing:
            return 0
        start = closing.start() + 1


def _skip_aliases(text: str, start: int) -> int:
    match = _AROUND_OP.match(text, start)
    return match.end() if match else start


def _runs_far_past_dump(text: str) -> bool:
    """Says whether the text after a banner has a whole dump, and much else after it."""
    end = _end_of_op(text, _skip_aliases(text, 0))
    return end > 0 and len(text) - _skip_aliases(text, end) > _MAX_TRAILING_TEXT


class LogReader:
    """Finds the dumps in a log, and counts those that it cannot use."""

    def __init__(self, other_text: Callable[[str], None] = lambda text: None) -> None:
        """`other_text` is given the lines between the dumps."""
        self._other_text = other_text
        self.failed: list[str] = []
        """The titles of the passes that failed."""
        self.skipped: Counter[str] = Counter()
        """The number of skipped dumps, by the reason."""

    def dumps(self, chunks: Iterable[str]) -> Iterator[LoggedDump]:
        """Yields the dumps of a log that is given in chunks of whole lines."""
        banner: re.Match[str] | None = None
        texts: list[str] = []
        length = 0
        next_check = _FIRST_END_CHECK
        for piece in self._split_at_banners(chunks):
            if not isinstance(piece, str):
                yield from self._finish_dump(banner, texts)
                banner = piece
                texts = []
                length = 0
                next_check = _FIRST_END_CHECK
            elif banner is None:
                self._other_text(piece)
            else:
                texts.append(piece)
                length += len(piece)
                if length > next_check:
                    # What follows the last dump, such as the log of a run, may be of any length.
                    texts = ["".join(texts)]
                    next_check = 2 * length
                    if _runs_far_past_dump(texts[0]):
                        yield from self._finish_dump(banner, texts)
                        banner = None
        yield from self._finish_dump(banner, texts)

    def _finish_dump(self, banner: re.Match[str] | None, texts: list[str]) -> Iterator[LoggedDump]:
        """Yields the dump in the text that followed a banner, if it has a whole one."""
        if banner is None:
            return
        text = "".join(texts)
        if not text.endswith("\n"):
            text += "\n"
        start = _skip_aliases(text, 0)
        if start < len(text) and not starts_op(text[start : start + _OP_START_LENGTH]):
            self.skipped["not MLIR"] += 1
            return
        end = _end_of_op(text, start)
        if not end:
            self.skipped["cut off"] += 1
            return
        aliases_end = _skip_aliases(text, end)
        if aliases_end < len(text):
            self._other_text(text[aliases_end:])
        description = banner["description"]
        title = _pass_title(description)
        if _FAILED.search(description):
            self.failed.append(title)
        anchor = _ANCHOR.search(description)
        yield LoggedDump(
            title=title,
            before=banner["when"] == "Before",
            body=text[start:end],
            aliases=text[:start] + text[end:aliases_end],
            anchor=anchor["op"] if anchor else "",
        )

    def _split_at_banners(self, chunks: Iterable[str]) -> Iterator[str | re.Match[str]]:
        """Yields each banner as a match, and the text between banners as strings."""
        for chunk in chunks:
            text_start = 0
            mark = chunk.find(_BANNER_MARK)
            while mark >= 0:
                line_start = chunk.rfind("\n", 0, mark) + 1
                line_end = chunk.find("\n", mark) + 1 or len(chunk)
                # Where two streams go to one file, a banner may follow the other's unfinished line.
                banner_start = max(line_start, chunk.rfind("// -----// ", line_start, mark))
                if banner := BANNER.match(chunk[banner_start:line_end].replace("\xa0", " ")):
                    yield chunk[text_start:banner_start]
                    yield banner
                    text_start = line_end
                elif chunk.startswith("// -----//", banner_start):
                    self.skipped["under a damaged banner"] += 1
                mark = chunk.find(_BANNER_MARK, line_end)
            yield chunk[text_start:]
