"""Turns a stage's lines into the rows that `show` and the hot loop of `blame` list."""

from bisect import bisect_right

from opblame.analysis.results.stages import LineRef, ShowRow
from opblame.analysis.targets import find_stage
from opblame.analysis.totals import node_names
from opblame.build.attribution import stage_chain
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, Line
from opblame.model.errors import OpblameError


def _stages_back_to(capture: Capture, ir: str | None) -> list[str]:
    """Returns the stages from the base of `asm` back to `ir`, which is that base by default."""
    earlier = stage_chain(capture, ASM)[:-1]
    stage = find_stage(capture, ir) if ir else earlier[-1]
    if stage not in earlier:
        raise OpblameError(
            f"instructions cannot be traced to the lines of {stage}", f"use one of: {', '.join(earlier)}"
        )
    return list(reversed(earlier[earlier.index(stage) :]))


class RowBuilder:
    """Builds the rows of one stage. Each instruction comes with the line of stage `ir` that produced it.

    A line of a shared kernel names the nodes of all its users, or only those among `nodes`.
    """

    def __init__(
        self, capture: Capture, stage: str, ir: str | None = None, nodes: set[int] | None = None
    ) -> None:
        self._capture = capture
        self._wanted_nodes = nodes or set()
        self._listing = capture.listing(stage)
        self._code = capture.code if stage == ASM else None
        self._kernel_starts = [kernel.first for kernel in self._code.kernels] if self._code else []
        self._ir_stages = _stages_back_to(capture, ir) if self._code else []
        self._ir_listings = [capture.listing(name) for name in self._ir_stages]
        # Many lines have the same nodes and the same origins, so both lookups are cached.
        self._names_by_nodes: dict[tuple[int, ...], list[str]] = {}
        self._ir_line_by_origins: dict[tuple[int, ...], LineRef | None] = {(): None}

    def basic_row(self, number: int, line: Line, ms: float = 0.0) -> ShowRow:
        """Returns the row of a line, which may be another stage's, without what only an instruction has."""
        if line.nodes not in self._names_by_nodes:
            wanted = [node for node in line.nodes if node in self._wanted_nodes]
            self._names_by_nodes[line.nodes] = node_names(self._capture, wanted or line.nodes)
        return {
            "line": number,
            "text": line.text,
            "ms": ms,
            "nodes": self._names_by_nodes[line.nodes],
            "origins": list(line.origins),
            "basis": line.basis,
        }

    def row(self, number: int, ms: float) -> ShowRow:
        """Returns the full row of one of the stage's lines."""
        line = self._listing[number]
        row = self.basic_row(number, line, ms)
        if code := self._code:
            row["address"] = hex(code.addresses[number - 1])
            row["bytes"] = code.encodings[number - 1]
            row["kernel"] = code.kernels[bisect_right(self._kernel_starts, number) - 1].name
            if line.origins not in self._ir_line_by_origins:
                self._ir_line_by_origins[line.origins] = self._find_ir_line(line.origins)
            row["ir"] = self._ir_line_by_origins[line.origins]
        return row

    def _find_ir_line(self, origins: tuple[int, ...]) -> LineRef | None:
        """Follows an instruction's origins back to one line of the stage `ir`.

        In a shared kernel that is the wanted node's own line or, if none is wanted, the first user's.
        """
        for listing in self._ir_listings:
            wanted = [line for line in origins if not self._wanted_nodes.isdisjoint(listing[line].nodes)]
            number = listing.leading(wanted or origins)
            if not number:
                return None
            origins = listing[number].origins
        return {"stage": self._ir_stages[-1], "line": number, "text": listing[number].text.strip()}
