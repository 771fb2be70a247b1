"""A stage's lines with the time beside each: all of them, one node's, the hot ones, or the changed ones."""

from bisect import bisect_right
from collections.abc import Iterable

from opblame.analysis.results.stages import LineRef, Show, ShowRow
from opblame.analysis.targets import find_nodes, find_stage
from opblame.analysis.time.projection import place_times
from opblame.analysis.totals import ms_by_line, names, remarks_by_line, timed
from opblame.build.attribution import MIN_SAMPLES, chain, has_origins
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, GRAPH, SOURCE, Line, Listing
from opblame.model.errors import OpblameError
from opblame.model.timing import LineTime


class RowMaker:
    """Rows of one stage. Each instruction comes with the line of stage `ir` that produced it.

    A line of a shared kernel names the nodes of all its users, or only those among `nodes`.
    """

    def __init__(self, capture: Capture, stage: str, ir: str | None = None, nodes: set[int] | None = None):
        self._capture, self._wanted = capture, nodes or set()
        self._listing = capture.listing(stage)
        self._names: dict[tuple[int, ...], list[str]] = {}
        self._code = capture.code if stage == ASM else None
        self._firsts = [kernel.first for kernel in self._code.kernels] if self._code else []
        self._refs: dict[tuple[int, ...], LineRef | None] = {(): None}
        self._way: list[str] = []
        if self._code:
            earlier = chain(capture, ASM)[:-1]
            ir = find_stage(capture, ir) if ir else earlier[-1]
            if ir not in earlier:
                raise OpblameError(
                    f"instructions are not tied line by line to {ir}", f"use one of: {', '.join(earlier)}"
                )
            self._way = earlier[earlier.index(ir) :][::-1]
        self._way_listings = [capture.listing(name) for name in self._way]

    def plain(self, number: int, line: Line, ms: float = 0.0) -> ShowRow:
        if line.nodes not in self._names:
            own = [node for node in line.nodes if node in self._wanted]
            self._names[line.nodes] = names(self._capture, own or line.nodes)
        nodes, origins = self._names[line.nodes], list(line.origins)
        return {
            "line": number,
            "text": line.text,
            "ms": ms,
            "nodes": nodes,
            "origins": origins,
            "basis": line.basis,
        }

    def row(self, number: int, ms: float) -> ShowRow:
        line = self._listing[number]
        row = self.plain(number, line, ms)
        if code := self._code:
            row["address"], row["bytes"] = hex(code.addresses[number - 1]), code.encodings[number - 1]
            row["kernel"] = code.kernels[bisect_right(self._firsts, number) - 1].name
            if line.origins not in self._refs:
                self._refs[line.origins] = self._produced_by(line.origins)
            row["ir"] = self._refs[line.origins]
        return row

    def _produced_by(self, origins: tuple[int, ...]) -> LineRef | None:
        """In a shared kernel, the wanted node's own line; if none is wanted, the first user's."""
        for listing in self._way_listings:
            own = [origin for origin in origins if not self._wanted.isdisjoint(listing[origin].nodes)]
            if not (number := listing.leading(own or origins)):
                return None
            origins = listing[number].origins
        return {"stage": self._way[-1], "line": number, "text": listing[number].text.strip()}


def _with_ancestors(listing: Listing, numbers: Iterable[int]) -> set[int]:
    found: set[int] = set()
    for number in numbers:
        while number and number not in found:
            found.add(number)
            number = listing[number].parent
    return found


def _diff_rows(
    capture: Capture,
    stage: str,
    maker: RowMaker,
    ms: dict[int, float],
    kept: set[int] | None,
    nodes: set[int],
) -> list[ShowRow]:
    from opblame.analysis.stages.line_diff import hunks  # Its library takes as long to load as a view to run.

    rows = []
    for edit, change, lines in hunks(capture, stage, nodes):
        for number, line in lines:
            if change == "-" and (not nodes or not nodes.isdisjoint(line.nodes)):
                row = maker.plain(number, line)
                row["before"] = edit.before or ""
            elif change != "-" and (kept is None or number in kept):
                row = maker.plain(number, line, ms.get(number, 0.0))
            else:
                continue
            row["change"], row["unit"] = change, edit.unit
            rows.append(row)
    return rows


def _name_users(capture: Capture, rows: list[ShowRow], times: list[LineTime]) -> None:
    """Of shared code: the leading nodes of the launches that spend time on each line, the slowest first."""
    users: dict[int, dict[int, None]] = {}
    for time in sorted(times, key=lambda time: -time.ms):
        users.setdefault(time.line, {}).update(dict.fromkeys(capture.launches[time.launch].nodes[:1]))
    for row in rows:
        row["nodes"] = names(capture, users.get(row["line"], ()))


def _add_details(capture: Capture, stage: str, rows: list[ShowRow]) -> list[str]:
    """A line of `source` gets those of the launch that it leads."""
    graph = capture.graph(GRAPH)
    at = {op.line: op.details for _, op in graph.walk() if op.details} if graph else {}
    if stage != GRAPH and at:
        listing = capture.listing(GRAPH)
        inserted = {launch.site.line for launch in capture.launches if launch.inserted and launch.site}
        led = {listing[line].origins[:1]: found for line, found in at.items() if line not in inserted}
        at = {origin: found for origins, found in led.items() for origin in origins}
    for row in rows:
        if row["line"] in at and "before" not in row:
            row["details"] = at[row["line"]]
    return [] if at else ["this backend gives no details beyond the lines themselves"]


def show(
    capture: Capture,
    word: str,
    *,
    node: str | None = None,
    diff: bool = False,
    hot: bool = False,
    ir: str | None = None,
    details: bool = False,
    limit: int | None = None,
) -> Show:
    stage = capture.stages[find_stage(capture, word)]
    if ir and stage.name != ASM:
        raise OpblameError("--ir goes with the stage asm", "leave it out")
    if details and stage.name not in (SOURCE, GRAPH):
        raise OpblameError("--details goes with the stages source and graph", "leave it out")
    listing, placed = capture.listing(stage.name), place_times(capture, stage.name)
    target, nodes = find_nodes(capture, node) if node else (None, set())
    times = [time for time in placed.times if target is None or target.holds(capture, time)]
    ms = ms_by_line(times)
    kept = None
    if hot or target:
        own = (number for number, line in listing if not hot and not nodes.isdisjoint(line.nodes))
        kept = _with_ancestors(listing, (*ms, *own))
        if stage.name == ASM and capture.code and not hot and not has_origins(capture):
            spans = (range(kernel.first, kernel.last + 1) for kernel in capture.code.kernels)
            kept = {number for lines in spans if any(line in lines for line in ms) for number in lines}

    notes = []
    maker = RowMaker(capture, stage.name, ir, nodes)
    if diff and stage.kind in ("pass", "phase"):
        rows = _diff_rows(capture, stage.name, maker, ms, kept, nodes)
        notes += [] if rows else [f"{stage.name} changed nothing{' of ' + node if node else ''}"]
    else:
        numbers = range(1, len(listing) + 1) if kept is None else sorted(kept)
        rows = [maker.row(number, ms.get(number, 0.0)) for number in numbers]
        notes += [f"no stage before {stage.name} is in the same form, so it is shown whole"] if diff else []
        notes += [f"{stage.name} holds no line of {node}"] if node and not rows else []
    if limit is not None and len(rows) > limit:
        notes.append(f"{len(rows) - limit} more lines count as elsewhere")
        rows = rows[:limit]
    if stage.name == SOURCE:
        fates, remarks = {node.line: node.fate for node in capture.nodes}, remarks_by_line(capture)
        for row in rows:
            if fate := fates.get(row["line"]):
                row["fate"] = fate
            if row["line"] in remarks:
                row["remarks"] = remarks[row["line"]]
    if stage.name == ASM and not has_origins(capture) and capture.about.latency_ms is not None:
        _name_users(capture, rows, times)
        notes.append("this is the runtime's own code, tied to launches by the time of each sample")
    if details:
        notes += _add_details(capture, stage.name, rows)
    if stage.kind == "pass" and times:
        notes.append(f"time is measured for each line of {stage.base}; the leading op made from one holds it")
    divided = {time.launch for time in placed.times}
    if stage.kind == "asm" and any(
        time.calls and time.samples < MIN_SAMPLES and index not in divided
        for index, time in enumerate(capture.launch_times)
    ):
        notes.append(f"launches with fewer than {MIN_SAMPLES} samples are unattributed here")

    shown_lines = {row["line"] for row in rows if "before" not in row}
    shown = [time for time in times if time.line in shown_lines]
    elsewhere = placed.elsewhere_ms + sum(time.ms for time in placed.times) - sum(time.ms for time in shown)
    launches = target.launches if target else range(len(capture.launches))
    waiting_ms = (
        sum(capture.launch_times[index].waiting_ms for index in launches) if stage.kind == "asm" else 0.0
    )
    result: Show = {
        "waiting_ms": waiting_ms,
        **timed(capture, ((time.basis, time.ms) for time in shown), elsewhere),
        "stage": stage.name,
        "name": stage.title,
        "base": stage.base,
        "node": target.name if target else None,
        "rows": rows,
    }
    result["notes"] += notes
    return result
