"""A graph beside its schedule, with every op and every instruction accounted for."""

from collections import Counter
from typing import NamedTuple

from opblame.analysis.coverage import Coverage
from opblame.analysis.results.memory import Levels, PairedRow, Relation
from opblame.analysis.stages.line_pairs import Pairing, by_nodes, paired
from opblame.analysis.targets import find_nodes, find_stage
from opblame.analysis.time.projection import place_times
from opblame.analysis.totals import names, timed
from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH, SCHEDULE, SOURCE, Basis, Line, Listing
from opblame.model.errors import OpblameError
from opblame.model.op_kinds import is_control, is_view, manages_memory
from opblame.model.sums import summed

_NOTHING = Line("")


class _Side(NamedTuple):
    name: str
    listing: Listing
    pairing: Pairing
    times: list[tuple[int, Basis | None, float]]
    """Each with its line."""
    inserted: set[int]


def _stage_side(capture: Capture, left: str, name: str) -> _Side:
    listing, base = capture.listing(name), capture.stages[name].base
    sites = {launch.site for launch in capture.launches if launch.inserted}
    inserted = {
        number
        for number, line in listing
        if (name, number) in sites or any((base, origin) in sites for origin in line.origins)
    }
    times: list[tuple[int, Basis | None, float]] = [
        (time.line, time.basis, time.ms) for time in place_times(capture, name).times
    ]
    return _Side(name, listing, paired(capture, left, name), times, inserted)


def _launch_side(capture: Capture) -> _Side:
    launches = list(enumerate(capture.launches, 1))
    listing = Listing(
        [Line(each.name, each.type, basis=each.basis, nodes=each.nodes) for _, each in launches]
    )
    times = [(number, each.basis, capture.launch_times[number - 1].ms) for number, each in launches]
    inserted = {number for number, each in launches if each.inserted}
    return _Side("launches", listing, by_nodes(capture, listing), times, inserted)


def _sides(capture: Capture, word: str, other: str, notes: list[str]) -> tuple[str, _Side]:
    left = word if word == GRAPH else find_stage(capture, word)
    if left not in (SOURCE, GRAPH) or other != SCHEDULE:
        raise OpblameError(
            f"cannot set {word} beside {other}", "use `graph --with schedule` or `source --with schedule`"
        )
    if left not in capture.stages:
        left = SOURCE
        notes.append("the capture has no optimised graph, so `source` stands for it")
    if SCHEDULE in capture.stages:
        return left, _stage_side(capture, left, SCHEDULE)
    if capture.launches:
        notes.append("the capture has no schedule, so its launches stand for it")
        return SOURCE, _launch_side(capture)
    whole = [name for name, stage in capture.stages.items() if stage.whole and stage.kind != "asm"]
    if whole[-1] == SOURCE:
        raise OpblameError(
            "the capture has one stage, and nothing to set beside it",
            "import the later IR, or a profile, along with it",
        )
    left = SOURCE if whole[-1] == left else left
    notes.append(f"the capture has no schedule, so its last stage, {whole[-1]}, stands for it")
    return left, _stage_side(capture, left, whole[-1])


def _op_lines(capture: Capture, stage: str) -> list[int]:
    """Of the dataflow, which lacks what a listing has inside a fusion."""
    graph = capture.graph(stage) if stage != SOURCE else None
    lines = (op.line for _, op in graph.walk()) if graph else (node.line for node in capture.nodes)
    return sorted(set(lines) - {0})


def _hidden_lines(capture: Capture) -> set[int]:
    """Returns the lines of the nodes that are in no launch, and may have run all the same."""
    coverage, launched = Coverage(capture), {node for launch in capture.launches for node in launch.nodes}
    return {node.line for i, node in enumerate(capture.nodes) if i not in launched and coverage.may_hide(i)}


def _node_fates(capture: Capture, right: _Side, work: Pairing) -> dict[str, list[str]]:
    computing = [right.listing[number].nodes for number in work if number not in right.inserted]
    counts = Counter(node for nodes in computing for node in nodes)
    fused = {node for nodes in computing if len(nodes) > 1 for node in nodes}
    found: dict[str, list[str]] = {}
    for index, node in enumerate(capture.nodes):
        if counts[index]:
            fate = "fused" if index in fused else "lowered" if counts[index] > 1 else "kept"
        else:
            fate = node.fate or ("view" if is_view(node.type) else "absent")
        found.setdefault(fate, []).append(node.name)
    return found


class _Accounts:
    def __init__(self, left: Listing, ops: list[int], right: _Side, hidden: set[int]) -> None:
        """`hidden` has the ops that may run as a part of an instruction that is not tied to them."""
        self._hidden = hidden
        known, lines = set(ops), right.listing
        self.origins = {n: tuple(filter(known.__contains__, own)) for n, own in right.pairing.items()}
        timed_lines = {line for line, _, _ in right.times}
        self.work = {
            number: own
            for number, own in self.origins.items()
            if not manages_memory(lines[number].op)
            and (number in timed_lines or not is_control(lines[number].op))
        }
        self._lines = lines
        self._counts = Counter(op for own in self.work.values() for op in own)
        self._fused = {op for own in self.work.values() if len(own) > 1 for op in own}
        # What takes or returns storage has the origins of all its users, and stands for none of them.
        self.views = {
            number: own
            for number, own in self.origins.items()
            if manages_memory(lines[number].op) and len(own) == 1 and "alloc" not in lines[number].op
        }
        self._viewed = {op for op in ops if is_view(left[op].op)}

    def of_op(self, op: int) -> Relation:
        if not self._counts[op]:
            if op in self._viewed:
                return "view"
            return "unknown" if op in self._hidden else "removed"
        return "fused" if op in self._fused else "lowered" if self._counts[op] > 1 else "kept"

    def of_instruction(self, number: int) -> Relation:
        if number not in self.work:
            return "memory" if manages_memory(self._lines[number].op) else "control"
        own = self.work[number]
        if not own:
            return "unknown" if self._hidden else "added"
        if len(own) > 1:
            return "fused"
        return "lowered" if self._counts[own[0]] > 1 else "kept"

    def pairs(self, ops: list[int]) -> list[tuple[int, int, Relation]]:
        """In the schedule's order. An op without an instruction follows the op before it."""
        keyed: list[tuple[tuple[int, int], tuple[int, int, Relation]]] = []
        last: dict[int, int] = {}
        for number in self.origins:
            for op in self.work.get(number) or self.views.get(number) or (0,):
                keyed.append(((number, 0), (op, number, self.of_instruction(number))))
                last[op] = number
        place = 0
        for op in ops:
            place = last.get(op, place)
            if op not in last:
                keyed.append(((place, op), (op, 0, self.of_op(op))))
        return [pair for _, pair in sorted(keyed, key=lambda each: each[0])]


def levels(capture: Capture, word: str, other: str, node: str | None, limit: int | None) -> Levels:
    notes: list[str] = []
    stage, right = _sides(capture, word, other, notes)
    left, ops = capture.listing(stage), _op_lines(capture, stage)
    accounts = _Accounts(left, ops, right, _hidden_lines(capture) if stage == SOURCE else set())
    target, wanted = find_nodes(capture, node) if node else (None, set())
    ms = summed((line, ms) for line, _, ms in right.times)
    rows: list[PairedRow] = []
    for op, number, relation in accounts.pairs(ops):
        ours, theirs = left[op] if op else _NOTHING, right.listing[number] if number else _NOTHING
        is_own = number in accounts.work or number in accounts.views
        nodes = theirs.nodes if is_own else ours.nodes
        if (target is None or not wanted.isdisjoint(nodes)) and (limit is None or len(rows) < limit):
            rows.append(
                {
                    "line": op,
                    "text": ours.text.strip(),
                    "with_line": number,
                    "with_text": theirs.text.strip(),
                    "relation": relation,
                    "ms": ms.pop(number, 0.0),
                    "nodes": names(capture, nodes),
                    "basis": theirs.basis if is_own else ours.basis,
                    "inserted": number in right.inserted,
                }
            )
    result: Levels = {
        **timed(capture, ((basis, t) for line, basis, t in right.times if line not in ms), sum(ms.values())),
        "stage": stage,
        "with_stage": right.name,
        "node": target.name if target else None,
        "ops": dict(Counter(map(accounts.of_op, ops))),
        "instructions": dict(Counter(map(accounts.of_instruction, accounts.origins))),
        "nodes": _node_fates(capture, right, accounts.work),
        "rows": rows,
    }
    result["notes"] += notes + ["further rows count as elsewhere"] * (len(rows) == limit)
    return result
