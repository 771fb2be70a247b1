"""What a line of a stage says, less the names that differ between two compilations of the same thing."""

import re
from functools import lru_cache

from opblame.formats.mlir.syntax import VALUE, comparable
from opblame.model.compilation import Line

_MLIR_NAME = re.compile(rf'{VALUE.pattern}|\^\w+|@(?:"[^"]*"|[\w$.\-]+)|distinct\[\d+\]|(?<=dispatch_)\d+')
_TYPE = re.compile(r"(?<=: )\w+\[[^\]]*\]")
_ATTRIBUTE = re.compile(r"(?<=[( ])\w+=(?:\[[^=]*\]|[^,)]*)")


def attributes(line: Line) -> list[str]:
    """Of a line of pseudo-code."""
    return sorted(_ATTRIBUTE.findall(line.text.partition("  # ")[0]))


@lru_cache(maxsize=1 << 16)
def _mlir(text: str) -> str:
    return _MLIR_NAME.sub("", comparable(text))


def gist(line: Line) -> str:
    if "  # " not in line.text:
        return _mlir(line.text)
    return " ".join([line.op, *_TYPE.findall(line.text.partition("  # ")[0]), *attributes(line)])
