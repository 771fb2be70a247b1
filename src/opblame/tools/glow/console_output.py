"""Reads what a Glow tool printed: dumps, the passes around them, and the names of the dot files it wrote."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.model.graph import Graph
from opblame.tools.glow.graphs import assemble_graph, read_records
from opblame.tools.glow.ir import Function, read_function

_DUMP_START = re.compile(r"(?P<function>function .*)$|(?:Graph structure .*|Module structure):$")
_PASS_BANNER = re.compile(r"(?:graph|ir) (?P<when>before|after) pass (?P<name>\w+)$")
_DOT_FILE_WRITTEN = re.compile(r"Writing dotty graph for Function to: (?:.*[/\\])?(?P<name>.+)$")
_PASS_STARTED = re.compile(r"\] Starting Pass #-?\d+: (?P<name>\w+) on Function: ")
_PROFILED_NODE = re.compile(r"- NodeOutputName: +'?(?P<name>[\w.]+):\d+")
_MAX_SEARCHED_CHARACTERS = 4096
"""The start of a dump is looked for in this many characters of a line."""


class PassBanner(NamedTuple):
    """Says that the next dump was taken before or after a pass."""

    pass_name: str
    is_after: bool


class FunctionDump(NamedTuple):
    """One dump of the IR. The final one has no banner."""

    banner: PassBanner | None
    function: Function


class DotFileMention(NamedTuple):
    """Glow's message that it wrote a graph to a dot file."""

    banner: PassBanner | None
    name: str


@dataclass
class ConsoleOutput:
    """Holds all that one file of printed output says."""

    graphs: list[Graph] = field(default_factory=list)
    functions: list[FunctionDump] = field(default_factory=list)
    dot_files: list[DotFileMention] = field(default_factory=list)
    passes_run: list[str] = field(default_factory=list)
    """`-print-graph-passes` and `-print-ir-passes` print these names."""
    profiled_nodes: list[str] = field(default_factory=list)
    """A `-dump-profile` has value ranges for these nodes."""
    truncated: int = 0
    """This many dumps and node records are cut off."""


def _search_dump_start(line: str) -> re.Match[str] | None:
    return _DUMP_START.search(line[:_MAX_SEARCHED_CHARACTERS])


def _function_end(lines: list[str], declare_index: int) -> int | None:
    """Returns the index of the brace that closes a function's code, or None if the dump is cut off."""
    in_code = False
    for index in range(declare_index + 1, len(lines)):
        line = lines[index]
        if in_code and line.startswith("}"):
            return index
        if line == "declare {":
            break
        if line.startswith("code {"):
            in_code = True
    return None


def _graph_lines(lines: list[str], start: int) -> list[str]:
    """Returns the lines of a graph dump. Nothing marks its end, so it runs to the next dump or banner."""
    graph_lines = []
    for index in range(start, len(lines)):
        line = lines[index]
        if _search_dump_start(line) or _PASS_BANNER.search(line):
            break
        if not line.startswith("Function : "):
            graph_lines.append(line)
    return graph_lines


def _add_graph(output: ConsoleOutput, graph_lines: list[str]) -> None:
    records = []
    for record in read_records(graph_lines):
        if record is None:
            output.truncated += 1
        else:
            records.append(record)
    output.graphs.append(assemble_graph(records, {}))


def read_output(text: Iterable[str]) -> ConsoleOutput:
    """Reads the lines that a Glow tool printed. Raises ValueError for IR that is damaged.

    Glow ends some messages without a newline, so a line may begin with the end of another.
    """
    # A dump that was copied from a web page has no-break spaces.
    lines = [line.replace("\xa0", " ") for line in text]
    output = ConsoleOutput()
    banner: PassBanner | None = None
    index = 0
    while index < len(lines):
        line = lines[index]
        index += 1
        start = _search_dump_start(line)
        if start and start["function"] and lines[index : index + 1] == ["declare {"]:
            end = _function_end(lines, index)
            if end is None:
                output.truncated += 1
                continue
            function = read_function([start["function"], *lines[index:end], "}"])
            output.functions.append(FunctionDump(banner, function))
            banner = None
            index = end + 1
        elif start and not start["function"]:
            _add_graph(output, _graph_lines(lines, index))
        elif match := _PASS_BANNER.search(line):
            banner = PassBanner(match["name"], is_after=match["when"] == "after")
        elif match := _DOT_FILE_WRITTEN.search(line):
            output.dot_files.append(DotFileMention(banner, match["name"]))
            banner = None
        elif match := _PASS_STARTED.search(line):
            output.passes_run.append(match["name"])
        elif match := _PROFILED_NODE.match(line):
            output.profiled_nodes.append(match["name"])
    return output
