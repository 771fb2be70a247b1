"""Answers `show --with`: a graph beside its schedule, with every op and every instruction accounted for.

The graph is the left side, and its lines are called ops. The schedule is the right side, and its lines are
called instructions. Both go by their line numbers, and 0 means none.
"""

from collections import Counter
from typing import NamedTuple

from opblame.analysis.coverage import Coverage
from opblame.analysis.results.memory import Levels, PairedRow, Relation
from opblame.analysis.stages.line_pairs import Pairing, pair_lines, pair_with_source
from opblame.analysis.targets import find_nodes, find_stage
from opblame.analysis.time.projection import place_times
from opblame.analysis.totals import node_names, timed_result
from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH, SCHEDULE, SOURCE, Basis, Line, Listing
from opblame.model.errors import OpblameError
from opblame.model.op_kinds import is_control, is_view, manages_memory
from opblame.model.sums import summed

_BLANK_LINE = Line("")


class _InstructionTime(NamedTuple):
    line: int
    basis: Basis | None
    ms: float


class _Schedule(NamedTuple):
    """Holds the right side: the schedule, or whatever is shown in its place."""

    name: str
    listing: Listing
    pairing: Pairing
    """Gives the lines of the left side that each instruction came from."""
    times: list[_InstructionTime]
    inserted: set[int]
    """These instructions are work that the compiler added."""


class _Pair(NamedTuple):
    """Sets an op beside an instruction. One of the two may be 0."""

    op: int
    instruction: int
    relation: Relation


def _schedule_from_stage(capture: Capture, left_stage: str, stage: str) -> _Schedule:
    listing = capture.listing(stage)
    base = capture.stages[stage].base
    inserted_sites = {launch.site for launch in capture.launches if launch.inserted}
    inserted = set()
    for number, line in listing:
        if (stage, number) in inserted_sites or any((base, at) in inserted_sites for at in line.origins):
            inserted.add(number)
    times = [_InstructionTime(time.line, time.basis, time.ms) for time in place_times(capture, stage).times]
    return _Schedule(stage, listing, pair_lines(capture, left_stage, stage), times, inserted)


def _schedule_from_launches(capture: Capture) -> _Schedule:
    """Makes up a schedule with one instruction for each launch."""
    lines = []
    times = []
    inserted = set()
    for index, launch in enumerate(capture.launches):
        number = index + 1
        lines.append(Line(launch.name, launch.type, basis=launch.basis, nodes=launch.nodes))
        times.append(_InstructionTime(number, launch.basis, capture.launch_times[index].ms))
        if launch.inserted:
            inserted.add(number)
    listing = Listing(lines)
    return _Schedule("launches", listing, pair_with_source(capture, listing), times, inserted)


def _choose_sides(capture: Capture, word: str, other: str, notes: list[str]) -> tuple[str, _Schedule]:
    """Returns the left side's stage and the right side. A note says where one had to be substituted."""
    left_stage = word if word == GRAPH else find_stage(capture, word)
    if left_stage not in (SOURCE, GRAPH) or other != SCHEDULE:
        raise OpblameError(
            f"cannot show {word} beside {other}", "use `graph --with schedule` or `source --with schedule`"
        )
    if left_stage not in capture.stages:
        left_stage = SOURCE
        notes.append("the capture has no optimised graph, so `source` is shown instead")
    if SCHEDULE in capture.stages:
        return left_stage, _schedule_from_stage(capture, left_stage, SCHEDULE)
    if capture.launches:
        notes.append("the capture has no schedule, so its launches are shown instead")
        return SOURCE, _schedule_from_launches(capture)

    whole_stages = [name for name, stage in capture.stages.items() if stage.whole and stage.kind != "asm"]
    last_stage = whole_stages[-1]
    if last_stage == SOURCE:
        raise OpblameError(
            "the capture has one stage, and nothing to show beside it",
            "import the later IR, or a profile, along with it",
        )
    if last_stage == left_stage:
        left_stage = SOURCE
    notes.append(f"the capture has no schedule, so its last stage, {last_stage}, is shown instead")
    return left_stage, _schedule_from_stage(capture, left_stage, last_stage)


def _op_lines(capture: Capture, stage: str) -> list[int]:
    """Returns the lines of the dataflow's ops. A listing has more: those inside a fusion."""
    graph = None if stage == SOURCE else capture.graph(stage)
    lines = {op.line for _, op in graph.walk()} if graph else {node.line for node in capture.nodes}
    return sorted(lines - {0})


def _unmatched_node_lines(capture: Capture) -> set[int]:
    """Returns the lines of the nodes that are in no launch, and may have run all the same."""
    coverage = Coverage(capture)
    launched = {node for launch in capture.launches for node in launch.nodes}
    return {
        node.line
        for index, node in enumerate(capture.nodes)
        if index not in launched and coverage.may_have_run_unmatched(index)
    }


def _relation(is_fused: bool, instruction_count: int) -> Relation:
    """Says what became of an op or a node that has at least one instruction."""
    if is_fused:
        return "fused"
    return "lowered" if instruction_count > 1 else "kept"


def _nodes_by_fate(capture: Capture, schedule: _Schedule, computing: Pairing) -> dict[str, list[str]]:
    """Groups the names of the model's nodes by what became of them in the schedule."""
    node_groups = [schedule.listing[number].nodes for number in computing if number not in schedule.inserted]
    instruction_counts = Counter(node for nodes in node_groups for node in nodes)
    fused = {node for nodes in node_groups if len(nodes) > 1 for node in nodes}
    by_fate: dict[str, list[str]] = {}
    for index, node in enumerate(capture.nodes):
        fate: str
        if instruction_counts[index]:
            fate = _relation(index in fused, instruction_counts[index])
        elif node.fate:
            fate = node.fate
        else:
            fate = "view" if is_view(node.type) else "absent"
        by_fate.setdefault(fate, []).append(node.name)
    return by_fate


class _Correspondence:
    """Says how each op of the left side and each instruction of the right side relate."""

    def __init__(self, left: Listing, ops: list[int], schedule: _Schedule, unmatched_ops: set[int]) -> None:
        """`unmatched_ops` may run as a part of an instruction that is not matched to them."""
        self._left = left
        self._ops = ops
        self._schedule = schedule
        self._unmatched_ops = unmatched_ops
        self.instructions = list(schedule.pairing)
        self.computing: Pairing = {}
        """Gives the ops of each instruction that does work."""
        self._views: Pairing = {}
        """Gives the one op of each instruction that only reinterprets a buffer."""

        op_set = set(ops)
        timed_lines = {time.line for time in schedule.times}
        for number, lines in schedule.pairing.items():
            origins = tuple(line for line in lines if line in op_set)
            opcode = schedule.listing[number].op
            if manages_memory(opcode):
                # An allocation or a deallocation has the origins of all its users, and stands for none.
                if len(origins) == 1 and "alloc" not in opcode:
                    self._views[number] = origins
            elif number in timed_lines or not is_control(opcode):
                self.computing[number] = origins

        self._instruction_counts = Counter(op for origins in self.computing.values() for op in origins)
        self._fused_ops = {op for origins in self.computing.values() if len(origins) > 1 for op in origins}

    def relation_of_op(self, op: int) -> Relation:
        """Says what became of an op."""
        if self._instruction_counts[op]:
            return _relation(op in self._fused_ops, self._instruction_counts[op])
        if is_view(self._left[op].op):
            return "view"
        return "unknown" if op in self._unmatched_ops else "removed"

    def relation_of_instruction(self, number: int) -> Relation:
        """Says what an instruction is there for."""
        if number not in self.computing:
            return "memory" if manages_memory(self._schedule.listing[number].op) else "control"
        origins = self.computing[number]
        if not origins:
            return "unknown" if self._unmatched_ops else "added"
        return _relation(len(origins) > 1, self._instruction_counts[origins[0]])

    def pairs(self) -> list[_Pair]:
        """Returns the pairs in the schedule's order. An op with no instruction follows the op before it."""
        by_instruction: dict[int, list[_Pair]] = {0: []}
        last_instruction_of_op: dict[int, int] = {}
        for number in self.instructions:
            ops = self.computing.get(number) or self._views.get(number) or (0,)
            relation = self.relation_of_instruction(number)
            by_instruction[number] = [_Pair(op, number, relation) for op in ops]
            last_instruction_of_op.update(dict.fromkeys(ops, number))
        previous = 0
        for op in self._ops:
            if op in last_instruction_of_op:
                previous = last_instruction_of_op[op]
            else:
                by_instruction[previous].append(_Pair(op, 0, self.relation_of_op(op)))
        return [pair for number in sorted(by_instruction) for pair in by_instruction[number]]

    def lines(self, pair: _Pair) -> tuple[Line, Line]:
        """Returns the left and the right line of a pair."""
        left = self._left[pair.op] if pair.op else _BLANK_LINE
        right = self._schedule.listing[pair.instruction] if pair.instruction else _BLANK_LINE
        return left, right

    def stands_for_ops(self, instruction: int) -> bool:
        """Says whether an instruction computes or is a view, so that its nodes are those of its row."""
        return instruction in self.computing or instruction in self._views


def levels(capture: Capture, word: str, other: str, node: str | None, limit: int | None) -> Levels:
    """Returns the stage that `word` names beside the stage `other`, or only the rows of `node`."""
    notes: list[str] = []
    stage, schedule = _choose_sides(capture, word, other, notes)
    ops = _op_lines(capture, stage)
    unmatched_ops = _unmatched_node_lines(capture) if stage == SOURCE else set()
    correspondence = _Correspondence(capture.listing(stage), ops, schedule, unmatched_ops)
    target, wanted_nodes = find_nodes(capture, node) if node else (None, set())

    # An instruction's first row takes its time out of here. What remains is in no row.
    unshown_ms = summed((time.line, time.ms) for time in schedule.times)
    rows: list[PairedRow] = []
    for pair in correspondence.pairs():
        if limit is not None and len(rows) >= limit:
            break
        left, right = correspondence.lines(pair)
        subject = right if correspondence.stands_for_ops(pair.instruction) else left
        if target and wanted_nodes.isdisjoint(subject.nodes):
            continue
        rows.append(
            {
                "line": pair.op,
                "text": left.text.strip(),
                "with_line": pair.instruction,
                "with_text": right.text.strip(),
                "relation": pair.relation,
                "ms": unshown_ms.pop(pair.instruction, 0.0),
                "nodes": node_names(capture, subject.nodes),
                "basis": subject.basis,
                "inserted": pair.instruction in schedule.inserted,
            }
        )
    if len(rows) == limit:
        notes.append("any further rows are not shown; their time counts as elsewhere")

    shown = [(time.basis, time.ms) for time in schedule.times if time.line not in unshown_ms]
    result: Levels = {
        **timed_result(capture, shown, sum(unshown_ms.values())),
        "stage": stage,
        "with_stage": schedule.name,
        "node": target.name if target else None,
        "ops": dict(Counter(map(correspondence.relation_of_op, ops))),
        "instructions": dict(
            Counter(map(correspondence.relation_of_instruction, correspondence.instructions))
        ),
        "nodes": _nodes_by_fate(capture, schedule, correspondence.computing),
        "rows": rows,
    }
    result["notes"] += notes
    return result
