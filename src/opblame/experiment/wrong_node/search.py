"""Finds the first node whose output is beyond tolerance, and says why it is.

Making a tensor an output can undo the very fusion that is wrong. So the search first looks only between
launches, and opens just the one launch that it finds. If even that hides the fault, it looks at one tensor at
a time. Last, `verdicts.py` says whether that node is wrong or only rounds. If it only rounds, every other
launch gets a verdict too, since a wrong one may follow.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack

from opblame.analysis.accuracy.agreement import compare_arrays
from opblame.analysis.accuracy.mismatch import (
    between_launches,
    fusions,
    independent_sets,
    random_ops,
    refused_fusions,
    tensors_behind,
)
from opblame.analysis.accuracy.tolerances import Tolerance, probabilities_in
from opblame.analysis.results.runs import Checked, FirstBad, OutputRow
from opblame.experiment.cutting.slicer import Slicer
from opblame.experiment.request import Request
from opblame.experiment.sides import Side
from opblame.experiment.wrong_node.verdicts import Judge, Verdict
from opblame.io.folders import scratch_folder
from opblame.model.errors import OpblameError
from opblame.model.graph import UNKNOWN
from opblame.model.piece import Piece
from opblame.model.text import some
from opblame.runtime.inputs import Array

_BYTES_AT_ONCE = 1 << 30

Arrays = dict[str, Array]


class Search:
    def __init__(self, tested: Side, reference: Request, tolerance: Tolerance) -> None:
        self.tested, self.reference = tested, str(reference.setup)
        self.slicer = Slicer(tested.request, tested.session)
        self.graph, self._planner = self.slicer.graph, self.slicer.planner
        self.tolerance = tolerance._replace(probabilities=probabilities_in(self.graph))
        self._def_use = self._planner.def_use
        self.fused = fusions(tested.capture)
        order = self._planner.computed()
        self.boundaries = [
            n for n in between_launches(self._def_use, order, self.fused) if self.slicer.is_tensor(n)
        ]
        self._refused: list[str] = []
        self._random_ops = random_ops(self.graph)
        self._maybe_random = tensors_behind(self._random_ops, self.graph)
        self._judge = Judge(self.slicer, tested.capture, self.reference, self.tolerance)

    def look(self, names: Sequence[str], watch: bool = False) -> tuple[Arrays, Arrays]:
        """From the reference and from the tested setup. `watch` notes any fusion that this changes."""
        self.tested.request.progress(f"comparing {len(names)} tensors")
        expected = self.slicer.tensors(names, self.reference)
        piece = self._planner.up_to(names)
        if not watch or not piece.outputs:
            return expected, self.slicer.tensors(names, like=expected)
        with ExitStack() as stack:
            request = stack.enter_context(self.slicer.written(piece, expected))
            side = Side("", request, stack.enter_context(scratch_folder()), stack, passes=False)
            side.record(runs=1)
            present = set(self._planner.names_of(piece.ops))
            self._refused += refused_fusions(self.fused, fusions(side.capture), present)
            return expected, self.slicer.inputs | self.slicer.named(piece, list(side.outputs.values()))

    def _first_bad(self, names: Sequence[str], expected: Arrays, actual: Arrays) -> OutputRow | None:
        rows = (compare_arrays(name, expected[name], actual[name], self.tolerance) for name in names)
        drawn: set[str] | None = None
        for row in (row for row in rows if not row["ok"]):
            if row["name"] not in self._maybe_random:
                return row
            if drawn is None:
                drawn = self._drawn(names, expected)
            if row["name"] not in drawn:
                return row
        return None

    def _drawn(self, names: Sequence[str], expected: Arrays) -> set[str]:
        """The tensors in which the reference differs from itself, and which so cannot be judged."""
        piece = self._planner.up_to([name for name in names if name in self._maybe_random])
        return self.slicer.varying(piece, {**expected, **self.slicer.inputs}, self.reference)

    def batches(self, names: Sequence[str]) -> list[list[str]]:
        batches: list[list[str]] = [[]]
        held = 0
        for name in names:
            size = self.graph.tensors.get(name, UNKNOWN).bytes or 0
            if batches[-1] and held + size > _BYTES_AT_ONCE:
                batches, held = [*batches, []], 0
            batches[-1].append(name)
            held += size
        return batches

    def _sweep(self, names: Sequence[str]) -> tuple[OutputRow, Arrays, Arrays] | None:
        for batch in self.batches(names):
            expected, actual = self.look(batch, watch=True)
            if row := self._first_bad(batch, expected, actual):
                return row, expected, actual
        return None

    def _bisect(self, names: Sequence[str]) -> tuple[OutputRow, Arrays, Arrays] | None:
        """Only what leads to a wrong tensor is kept, so that a branch that is right cannot mislead."""
        found, pending = None, list(names)
        while pending:
            name = pending[len(pending) // 2]
            before = {
                out for index in self._planner.up_to([name]).ops for out in self.graph.ops[index].outputs
            }
            expected, actual = self.look([name])
            if row := self._first_bad([name], expected, actual):
                found, pending = (row, expected, actual), [n for n in pending if n in before and n != name]
            else:
                pending = [n for n in pending if n not in before]
        return found

    def locate(self, result: Checked, outputs: Mapping[str, Array]) -> None:
        """Fills in the result's `first_bad_node`, `cause` and `first_bad`."""
        wrong = [name for name, row in zip(self.graph.outputs, result["rows"], strict=False) if not row["ok"]]
        wrong = wrong if len(self.graph.outputs) == len(outputs) else self.graph.outputs
        leading = {name for index in self._planner.up_to(wrong).ops for name in self.graph.ops[index].outputs}
        names, notes = [name for name in self.boundaries if name in leading], result["notes"]
        try:
            found = self._sweep(names) if names else None
            if self._refused:
                notes.append(
                    f"exposing tensors changed the fusion of {some(list(dict.fromkeys(self._refused)))}"
                )
            if found is None and (found := self._bisect(names)):
                notes.append("exposing all tensors hid the mismatch, so each was looked at alone")
            if found is None:
                notes.append("no node can be named: the mismatch is gone as soon as the model is cut")
                return
            bad = self._open(*found, notes)
            if bad and bad["cause"] == "rounding":
                bad = self._wrong_behind(bad, names, notes) or bad
        except OpblameError as error:
            notes.append(f"no node can be named, since the model does not run in pieces: {error.message}")
            return
        if bad is None:
            notes.append("no node can be named: each is right as soon as its inputs can be seen")
            return
        result["first_bad_node"], result["cause"], result["first_bad"] = bad["node"], bad["cause"], bad
        if not self.tested.is_repeatable:
            notes.append("the tested setup's outputs also differ from run to run, which suggests a race")
        elif bad["cause"] == "rounding":
            result["only_rounding"] = not self.tolerance.is_given

    def _producer(self, tensor: str) -> int:
        index = self._def_use.producer(tensor)
        assert index is not None, "the search looks only at the results of ops"
        return index

    def node_of(self, tensor: str) -> str:
        """Returns the name of the node that produces a tensor."""
        return self._def_use.ops[self._producer(tensor)].name

    def _launch_behind(self, tensor: str) -> frozenset[str]:
        """The nodes of the launch that makes a tensor, as far as they lead to it."""
        last, ops = self._producer(tensor), self._def_use.ops
        group = self.fused.get(ops[last].name, frozenset())
        found, pending = {ops[last].name}, [last]
        while pending:
            for earlier in self._def_use.predecessors[pending.pop()]:
                name = ops[earlier].name
                if name in group and name not in found:
                    found.add(name)
                    pending.append(earlier)
        return frozenset(found)

    def _wrong_behind(self, first: FirstBad, names: Sequence[str], notes: list[str]) -> FirstBad | None:
        """The first launch that is wrong on its own inputs, where errors of rounding would hide it."""
        for batch in self.batches([name for name in names if name != first["tensor"]["name"]]):
            groups = {name: self._launch_behind(name) for name in batch}
            pieces = []
            for members in independent_sets(list(dict.fromkeys(groups.values())), self._def_use):
                outputs = [name for name, group in groups.items() if group in members]
                pieces.append(self._planner.piece(frozenset().union(*members))._replace(outputs=outputs))
            if not pieces:
                continue
            expected, actual = self.look(
                [*batch, *(n for each in pieces for n in (*each.inputs, *each.fixed))]
            )
            verdicts: dict[str, Verdict] = {}
            for piece in pieces:
                verdicts |= self._judge.verdicts(piece, groups, actual, expected)
            wrong = [name for name in batch if verdicts[name].rounding is None]
            drawing = [name for name in wrong if groups[name] & self._random_ops]
            drawn = self._drawn(drawing, expected) if drawing else set()
            for name in (name for name in wrong if name not in drawn):
                bad = self._explained(self._lead(name), groups[name], name, expected, actual, verdicts[name])
                if len(groups[name]) > 1:
                    bad = self._wrong_inside(name) or bad
                notes.append(f"rounding alone takes {first['node']} beyond tolerance, before that node")
                return bad
        return None

    def _inside(self, tensor: str) -> tuple[Piece, list[str]]:
        """The launch that makes a tensor, and the tensors in it up to that one."""
        group = self._launch_behind(tensor)
        piece = self._planner.piece(group)._replace(outputs=[tensor])
        ops = [op for op in map(self.graph.ops.__getitem__, piece.ops) if op.name in group]
        read = {tensor, *(name for op in ops for name in op.inputs)}
        computed = {self.graph.ops[index].name for index in self._planner.computed()}
        made = (name for op in ops if op.name in computed for name in op.outputs)
        return piece, [name for name in made if name in read and self.slicer.is_tensor(name)]

    def _wrong_inside(self, tensor: str) -> FirstBad | None:
        """The node of a wrong launch that is also wrong when the launch's nodes run apart."""
        piece, inner = self._inside(tensor)
        expected, actual = self.look([*piece.inputs, *piece.fixed, *inner])
        judged = (self._judged(name, expected, actual) for name in inner)
        return next((bad for bad in judged if bad["cause"] != "rounding"), None)

    def _judged(self, tensor: str, expected: Arrays, actual: Arrays) -> FirstBad:
        """Of the one node that makes a tensor. `actual` is of one run, and has that node's inputs."""
        node = self.node_of(tensor)
        piece = self._planner.piece({node})._replace(outputs=[tensor])
        if any(name not in actual for name in (*piece.inputs, *piece.fixed)):
            expected, actual = self.look([*piece.inputs, *piece.fixed, tensor])
        verdict = self._judge.verdicts(piece, {tensor: {node}}, actual, expected)[tensor]
        return self._explained(node, {node}, tensor, expected, actual, verdict)

    def _open(self, row: OutputRow, expected: Arrays, actual: Arrays, notes: list[str]) -> FirstBad | None:
        """Looks inside the launch that makes the bad tensor. None if no run shows it go wrong."""
        tensor, group = row["name"], self._launch_behind(row["name"])
        piece, inner = self._inside(tensor)
        fed = [*piece.inputs, *piece.fixed]
        opened = self.look([*fed, *inner]) if {*fed, *inner} - actual.keys() else (expected, actual)
        apart = None
        if first := self._first_bad(inner, *opened):
            apart = self._judged(first["name"], *opened)
            if len(inner) > 1:
                notes.append(f"to look inside, the fusion of {some(self._in_order(group), 4)} was undone")
            if len(inner) == 1 or apart["cause"] != "rounding":
                return apart
        else:
            notes.append("exposing its tensors changed the fusion, and the result is then right")

        # The launch as a whole. Its result must never be paired with the inputs of another run.
        if set(fed) - actual.keys():
            expected, actual = self.look([*fed, tensor])
        if self._first_bad([tensor], expected, actual) is None:
            actual = actual | self.slicer.run(
                piece, {name: actual[name] for name in fed} | {tensor: expected[tensor]}
            )
            if self._first_bad([tensor], expected, actual) is None:
                return apart
        verdict = self._judge.verdicts(piece, {tensor: group}, actual, expected)[tensor]
        if apart and verdict.rounding:
            return apart
        return self._explained(self._lead(tensor), group, tensor, expected, actual, verdict)

    def _in_order(self, names: Collection[str]) -> list[str]:
        return [node.name for node in self.tested.capture.nodes if node.name in names]

    def _lead(self, tensor: str) -> str:
        """The leading node of the launch that makes a tensor."""
        capture, group = self.tested.capture, self._launch_behind(tensor)
        leads = (capture.nodes[launch.nodes[0]].name for launch in capture.launches if launch.nodes)
        return next((name for name in leads if name in group), self.node_of(tensor))

    def _explained(
        self,
        node: str,
        suspects: Collection[str],
        tensor: str,
        expected: Arrays,
        actual: Arrays,
        verdict: Verdict,
    ) -> FirstBad:
        if verdict.rounding:
            cause, why = "rounding", verdict.rounding
        else:
            cause = "wrong fusion" if len(suspects) > 1 else "wrong op"
            why = f"against the reference on the very same inputs, {verdict.row['problem']}"
        launch = self.fused.get(node, frozenset([node]))
        return {
            "node": node,
            "type": next((each.type for each in self.tested.capture.nodes if each.name == node), ""),
            "nodes": self._in_order(launch) or [node],
            "cause": cause,
            "why": why,
            "tensor": compare_arrays(tensor, expected[tensor], actual[tensor], self.tolerance),
            "on_equal_inputs": verdict.row,
        }
