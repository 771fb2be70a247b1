"""What a Glow tool printed: dumps, the passes around them, and the names of the dot files that it wrote."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.model.graph import Graph
from opblame.tools.glow.graphs import Record, assemble, read_records
from opblame.tools.glow.ir import Function, read_function

IS_OUTPUT = re.compile(
    r"^declare \{$|Graph structure .*:$|Module structure:$|(?:graph|ir) (?:before|after) pass \w+$"
    r"|\] Starting Pass #-?\d+: \w+ on Function: |^- NodeOutputName: ",
    re.MULTILINE,
)
_START = re.compile(r"(function .*)$|(?:Graph structure .*|Module structure):$")
_BANNER = re.compile(r"(graph|ir) (before|after) pass (\w+)$")
_WRITTEN = re.compile(r"Writing dotty graph for Function to: (?:.*[/\\])?(.+)$")
_STARTED = re.compile(r"\] Starting Pass #-?\d+: (\w+) on Function: ")
_RANGE = re.compile(r"- NodeOutputName: +'?([\w.]+):\d+")
_HEADER = re.compile(r"^Function : ")


class Moment(NamedTuple):
    """Next to a pass."""

    title: str
    is_after: bool


@dataclass
class Output:
    graphs: list[Graph] = field(default_factory=list)
    functions: list[tuple[Moment | None, Function]] = field(default_factory=list)
    dot_files: list[tuple[Moment | None, str]] = field(default_factory=list)
    passes_run: list[str] = field(default_factory=list)
    """From `-print-graph-passes` and `-print-ir-passes`."""
    profiled: list[str] = field(default_factory=list)
    """The nodes of a `-dump-profile`."""
    cut: int = 0
    """Dumps and records that are not whole."""


def _function_end(lines: list[str], start: int) -> int | None:
    in_code = False
    for index in range(start + 1, len(lines)):
        if in_code and lines[index].startswith("}"):
            return index
        if lines[index] == "declare {" and index > start + 1:
            break
        in_code |= lines[index].startswith("code {")
    return None


def read_output(text: Iterable[str]) -> Output:
    """A line may begin with the end of another: Glow writes some without a newline.
    Raises ValueError for IR that is damaged."""
    output, index = Output(), 0
    lines = [line.replace("\xa0", " ") for line in text]  # A dump that was copied from a web page.
    moment: Moment | None = None
    while index < len(lines):
        line, index = lines[index], index + 1
        start = _START.search(line[:4096])
        if start and start[1] and lines[index : index + 1] == ["declare {"]:
            if (end := _function_end(lines, index - 1)) is None:
                output.cut += 1
                continue
            output.functions.append((moment, read_function([start[1], *lines[index:end], "}"])))
            index, moment = end + 1, None
        elif start and not start[1]:
            ends = (
                at
                for at in range(index, len(lines))
                if _START.search(lines[at][:4096]) or _BANNER.search(lines[at])
            )
            found = list(
                read_records([each for each in lines[index : next(ends, None)] if not _HEADER.match(each)])
            )
            records: list[Record] = list(filter(None, found))
            output.cut += len(found) - len(records)
            output.graphs.append(assemble(records, {}))
        elif banner := _BANNER.search(line):
            moment = Moment(banner[3], banner[2] == "after")
        elif written := _WRITTEN.search(line):
            output.dot_files.append((moment, written[1]))
            moment = None
        elif started := _STARTED.search(line):
            output.passes_run.append(started[1])
        elif node := _RANGE.match(line):
            output.profiled.append(node[1])
    return output
