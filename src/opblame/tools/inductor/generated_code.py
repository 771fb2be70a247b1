"""Makes the stage `cpp`: the module that Inductor generated for each graph, with its kernels of C++.

Layers that are alike share a kernel, so a line of C++ has an origin in each launch of it.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from opblame.build.builder import CaptureBuilder
from opblame.build.program import Program
from opblame.model.compilation import GRAPH, Basis, Line, Listing
from opblame.tools.inductor.compiled import CalledGraph
from opblame.tools.inductor.executed import CompiledLaunch

CPP = "cpp"

_OPENING = re.compile(r"\s*(for|if|else|#pragma|\{|(float|double|int\w*|bool|at::|Welford|static|std::)\S* )")
"""Such a line prepares the statements that follow it. Any other line without a tag completes those before."""
_LAUNCH_WEIGHT = 1


class _Tag(NamedTuple):
    node: str
    is_stated: bool


def _filled_tags(texts: Sequence[str], tags: Sequence[str]) -> list[_Tag]:
    """Gives a loop's head, and what else was written for no one node, the tag of the statement it serves."""
    following = [""] * len(tags)
    tag = ""
    for position in reversed(range(len(tags))):
        tag = following[position] = tags[position] or tag
    filled = []
    preceding = ""
    for text, own, next_tag in zip(texts, tags, following, strict=False):
        preceding = own or preceding
        nearest = (next_tag or preceding) if _OPENING.match(text) else (preceding or next_tag)
        filled.append(_Tag(own or nearest, is_stated=bool(own)))
    return filled


class GeneratedCode:
    """The generated modules, one after the other."""

    def __init__(self, graphs: Sequence[CalledGraph]) -> None:
        self._texts: list[str] = []
        self.offsets: dict[int, int] = {}
        """This many lines stand before the module of the graph with that number."""
        for graph in graphs:
            self.offsets[graph.compiled.number] = len(self._texts)
            self._texts += graph.compiled.text.split("\n") if graph.compiled.text else []

    def __bool__(self) -> bool:
        return bool(self._texts)

    def add_stage(self, builder: CaptureBuilder, launches: Sequence[CompiledLaunch]) -> None:
        """Adds the stage. The builder must have `graph` and the launches."""
        origins: dict[int, list[int]] = defaultdict(list)
        inferred = set()
        ops = {}
        graph = builder.listings[GRAPH]
        for compiled in launches:
            offset = self.offsets[compiled.graph.number]
            statement = compiled.launch.statement
            site = builder.launches[compiled.position].site
            assert site
            origins[offset + statement.line].append(site.line)
            ops[offset + statement.line] = statement.function
            if kernel := compiled.graph.kernels.get(statement.function):
                first = offset + kernel.first
                texts = self._texts[first - 1 : offset + kernel.last]
                for number, tag in enumerate(_filled_tags(texts, compiled.launch.tags), first):
                    if tag.node in compiled.member_lines and texts[number - first].strip(" {}"):
                        origins[number].append(compiled.member_lines[tag.node])
                        if not tag.is_stated:
                            inferred.add(number)

        lines = [Line(text) for text in self._texts]
        for number, line_origins in origins.items():
            basis: Basis = "inferred" if number in inferred else "exact"
            lines[number - 1] = Line(
                self._texts[number - 1],
                op="" if number in inferred else ops.get(number, "C++"),
                weight=_LAUNCH_WEIGHT if number in ops else 0,
                origins=tuple(line_origins),
                basis=basis,
                nodes=graph.nodes_of(line_origins),
            )
        # It is the same program in another language, so no node's history has a step here.
        builder.add_phase(
            CPP, Program(Listing(lines), unplaced_nodes=range(len(builder.nodes)), keeps_origins=True), GRAPH
        )
