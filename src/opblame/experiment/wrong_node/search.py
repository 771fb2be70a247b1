"""Finds the first node whose output is beyond tolerance, and says why it is.

Making a tensor an output can undo the very fusion that is wrong. So the search first looks only between
launches, and opens just the one launch that it finds. If even that hides the fault, it looks at one tensor at
a time. Last, `verdicts.py` says whether that node is wrong or only rounds. If it only rounds, every other
launch gets a verdict too, since a wrong one may follow. `effects.py` clears a node whose wrong values the
model throws away.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from opblame.analysis.accuracy.mismatch import independent_sets
from opblame.analysis.python_lines.booking import booked_frame
from opblame.analysis.results.runs import Checked, FirstBad
from opblame.experiment.cutting.slicer import tensors_fed_to
from opblame.experiment.request import Request
from opblame.experiment.wrong_node.effects import Effects
from opblame.experiment.wrong_node.other_code import first_node_of_other_code
from opblame.experiment.wrong_node.probe import Probe, Values
from opblame.experiment.wrong_node.verdicts import Judge, Verdict
from opblame.model.capture import Capture
from opblame.model.errors import OpblameError
from opblame.model.piece import Piece
from opblame.model.text import list_some

_FUSED_NODES_NAMED = 4
"""A note names this many nodes of a fusion."""


class _Mismatch(NamedTuple):
    """A tensor that is beyond tolerance, with the runs that showed it."""

    tensor: str
    values: Values


def locate_wrong_node(probe: Probe, reference: Request, result: Checked, output_count: int) -> None:
    """Fills in the result's `first_bad_node`, `cause` and `first_bad`, or notes why no node can be named.

    `output_count` says how many outputs the reference gave.
    """
    notes = result["notes"]
    capture = probe.tested.capture
    search_notes: list[str] = []
    try:
        bad = _Search(probe, _wrong_outputs(probe, result, output_count), search_notes).first_bad_node()
        if bad is None and capture.about.runs_python:
            wrong_output = next(row for row in result["rows"] if not row["ok"])
            if bad := first_node_of_other_code(probe, reference, wrong_output):
                search_notes.clear()
    except OpblameError as error:
        notes.append(f"no node can be named, since the model does not run in pieces: {error.message}")
        return
    notes += search_notes
    if bad is None:
        return
    name_first_bad(result, bad, capture)
    if not probe.tested.is_repeatable:
        notes.append("the tested setup's outputs also differ from run to run, which suggests a race")
    elif bad["cause"] == "rounding":
        result["only_rounding"] = not probe.tolerance.is_given


def name_first_bad(result: Checked, bad: FirstBad, capture: Capture) -> None:
    """Puts a node into the result, with its line of Python if the capture has one."""
    node = next((index for index, node in enumerate(capture.nodes) if node.name == bad["node"]), None)
    if frame := None if node is None else booked_frame(capture, node):
        bad.update({"file": frame.file, "line": frame.line, "text": frame.text})
    result["first_bad_node"] = bad["node"]
    result["cause"] = bad["cause"]
    result["first_bad"] = bad


def _wrong_outputs(probe: Probe, result: Checked, output_count: int) -> list[str]:
    outputs = probe.graph.outputs
    if len(outputs) != output_count:  # The rows cannot be matched to the graph's outputs.
        return outputs
    return [tensor for tensor, row in zip(outputs, result["rows"], strict=False) if not row["ok"]]


class _Search:
    """One search for the first bad node. It adds to `notes` what it had to do on the way."""

    def __init__(self, probe: Probe, wrong_outputs: Sequence[str], notes: list[str]) -> None:
        self._probe = probe
        self._notes = notes
        self._planner = probe.slicer.planner
        self._capture = probe.tested.capture
        self._judge = Judge(probe.slicer, self._capture, probe.reference, probe.tolerance)
        self._effects = Effects(probe, wrong_outputs)
        upstream = self._planner.tensors_up_to(wrong_outputs)
        self._suspects = [tensor for tensor in probe.tensors_between_launches if tensor in upstream]
        """A wrong output depends on these. They are in the model's order."""
        self._outputs = [tensor for tensor in self._suspects if tensor in wrong_outputs]

    def first_bad_node(self) -> FirstBad | None:
        """Returns None, and notes why, if no node can be named."""
        bad = self._first_with_an_effect()
        if discarded := [self._probe.node_of(tensor) for tensor in self._effects.discarded]:
            self._notes.append(f"the model throws away the values that differ in {list_some(discarded)}")
        return bad

    def _first_with_an_effect(self) -> FirstBad | None:
        for mismatch in self._mismatches():
            bad = self._examine_launch(mismatch)
            if bad is None:
                self._notes.append("no node can be named: each is right once its inputs are exposed")
                return None
            if bad["cause"] == "rounding":
                return self._first_wrong_launch(rounding=bad) or bad
            tensor, values = mismatch
            if self._effects.is_carried_on(tensor, values):
                return bad
            if not self._effects.is_discarded(tensor, values.expected[tensor], values.actual[tensor]):
                return bad
        self._notes.append("no node can be named: the mismatch is gone as soon as the model is cut")
        return None

    def _unexplained(self, tensors: Sequence[str]) -> list[str]:
        return [tensor for tensor in tensors if tensor not in self._effects.explained]

    def _mismatches(self) -> Iterator[_Mismatch]:
        """Yields the first mismatch that is not explained, again and again.

        It exposes as many tensors at a time as fit into memory, and if that shows none, one at a time.
        """
        if not self._suspects:
            return
        for batch in self._probe.batches(self._suspects):
            values = self._expose(batch)
            if self._outputs and all(self._probe.compare(output, values)["ok"] for output in self._outputs):
                continue  # The fault is hidden in this run, so whatever differs in it is something else.
            while tensor := self._probe.first_mismatch(self._unexplained(batch), values):
                yield _Mismatch(tensor, values)
        while mismatch := self._bisect(self._unexplained(self._suspects)):
            self._note_once("exposing all tensors hid the mismatch, so each was looked at alone")
            yield mismatch

    def _expose(self, tensors: Sequence[str]) -> Values:
        """Runs both sides with these tensors exposed, and with the outputs that were wrong."""
        values = self._probe.compute_watching_fusions([*tensors, *self._outputs])
        if refused := list(dict.fromkeys(self._probe.refused_nodes)):
            self._note_once(f"exposing tensors changed the fusion of {list_some(refused)}")
        return values

    def _note_once(self, note: str) -> None:
        if note not in self._notes:
            self._notes.append(note)

    def _bisect(self, tensors: Sequence[str]) -> _Mismatch | None:
        """Finds the first mismatch with one tensor exposed at a time.

        Only what leads to a wrong tensor is kept, so that a branch that is right cannot mislead.
        """
        earliest = None
        candidates = list(tensors)
        while candidates:
            middle = candidates[len(candidates) // 2]
            upstream = self._planner.tensors_up_to([middle])
            values = self._probe.compute([middle])
            if self._is_mismatch(middle, values):
                earliest = _Mismatch(middle, values)
                candidates = [tensor for tensor in candidates if tensor in upstream and tensor != middle]
            else:
                candidates = [tensor for tensor in candidates if tensor not in upstream]
        return earliest

    def _examine_launch(self, mismatch: _Mismatch) -> FirstBad | None:
        """Judges the launch that produces a bad tensor: first node by node, and then as a whole.

        It returns None if no run shows that launch go wrong.
        """
        tensor, values = mismatch
        piece = self._launch_piece(tensor)
        inner_tensors = self._tensors_inside(piece, tensor)
        exposed = [*tensors_fed_to(piece), *inner_tensors]
        unfused_values = values if values.has_all(exposed) else self._probe.compute(exposed)

        bad_when_unfused = None
        inner_mismatch = self._probe.first_mismatch(inner_tensors, unfused_values)
        if inner_mismatch is None:
            self._notes.append("exposing its tensors changed the fusion, and the result is then right")
        else:
            bad_when_unfused = self._judge_node(inner_mismatch, unfused_values)
            if len(inner_tensors) == 1:
                return bad_when_unfused
            fused_nodes = list_some(self._in_model_order(self._launch_nodes(tensor)), _FUSED_NODES_NAMED)
            self._notes.append(f"the fusion of {fused_nodes} was undone, to check its nodes one by one")
            if bad_when_unfused["cause"] != "rounding":
                return bad_when_unfused

        bad_when_fused = self._judge_whole_launch(piece, mismatch)
        if bad_when_fused is None or (bad_when_unfused and bad_when_fused["cause"] == "rounding"):
            return bad_when_unfused
        return bad_when_fused

    def _judge_whole_launch(self, piece: Piece, mismatch: _Mismatch) -> FirstBad | None:
        """Returns None if no run that shows the launch's inputs also shows its result go wrong."""
        tensor, values = mismatch
        inputs = tensors_fed_to(piece)
        # The launch's result must never be paired with the inputs of another run.
        if not values.has_all(inputs):
            values = self._probe.compute([*inputs, tensor])
        if not self._is_mismatch(tensor, values):
            fed = {name: values.actual[name] for name in inputs}
            fed[tensor] = values.expected[tensor]  # A compiler may need the result's type.
            result_alone = self._probe.slicer.run(piece, fed)
            values = values._replace(actual=values.actual | result_alone)
            if not self._is_mismatch(tensor, values):
                return None
        nodes = self._launch_nodes(tensor)
        verdict = self._judge.verdicts(piece, {tensor: nodes}, values)[tensor]
        return self._describe(self._leading_node(tensor), nodes, tensor, values, verdict)

    def _judge_node(self, tensor: str, values: Values) -> FirstBad:
        """Judges the one node that produces a tensor, on a run that shows both its inputs and its result."""
        node = self._probe.node_of(tensor)
        piece = self._planner.piece({node})._replace(outputs=[tensor])
        if not values.has_all(tensors_fed_to(piece)):
            values = self._probe.compute([*tensors_fed_to(piece), tensor])
        verdict = self._judge.verdicts(piece, {tensor: {node}}, values)[tensor]
        return self._describe(node, {node}, tensor, values, verdict)

    def _first_wrong_launch(self, rounding: FirstBad) -> FirstBad | None:
        """Returns the first launch that is wrong on its own inputs, which the earlier `rounding` may hide."""
        cleared = {rounding["tensor"]["name"], *self._effects.discarded}
        others = [tensor for tensor in self._suspects if tensor not in cleared]
        for batch in self._probe.batches(others):
            if bad := self._first_wrong_launch_in(batch):
                self._notes.append(
                    f"an earlier node, {rounding['node']}, is beyond tolerance too, but only from rounding"
                )
                return bad
        return None

    def _first_wrong_launch_in(self, batch: Sequence[str]) -> FirstBad | None:
        nodes_by_tensor = {tensor: self._launch_nodes(tensor) for tensor in batch}
        pieces = self._independent_pieces(nodes_by_tensor)
        if not pieces:
            return None
        piece_inputs = [tensor for piece in pieces for tensor in tensors_fed_to(piece)]
        values = self._probe.compute([*batch, *piece_inputs])
        verdicts: dict[str, Verdict] = {}
        for piece in pieces:
            verdicts.update(self._judge.verdicts(piece, nodes_by_tensor, values))

        wrong = [tensor for tensor in batch if verdicts[tensor].rounding is None]
        maybe_random = [tensor for tensor in wrong if nodes_by_tensor[tensor] & self._probe.random_nodes]
        if maybe_random:
            random_tensors = self._probe.random_tensors(maybe_random, values)
            wrong = [tensor for tensor in wrong if tensor not in random_tensors]
        for first in wrong:
            if not self._effects.is_discarded(first, verdicts[first].recomputed, values.actual[first]):
                break
        else:
            return None

        nodes = nodes_by_tensor[first]
        if len(nodes) > 1 and (wrong_node := self._wrong_node_when_unfused(first)):
            return wrong_node
        return self._describe(self._leading_node(first), nodes, first, values, verdicts[first])

    def _independent_pieces(self, nodes_by_tensor: Mapping[str, frozenset[str]]) -> list[Piece]:
        """Packs launches into a few pieces, in each of which no launch feeds another."""
        launches = list(dict.fromkeys(nodes_by_tensor.values()))
        pieces = []
        for independent in independent_sets(launches, self._planner.def_use):
            nodes = {node for launch in independent for node in launch}
            outputs = [tensor for tensor, launch in nodes_by_tensor.items() if launch in independent]
            pieces.append(self._planner.piece(nodes)._replace(outputs=outputs))
        return pieces

    def _wrong_node_when_unfused(self, tensor: str) -> FirstBad | None:
        """Returns the node of a wrong launch that is also wrong when the launch's nodes run apart."""
        piece = self._launch_piece(tensor)
        inner_tensors = self._tensors_inside(piece, tensor)
        values = self._probe.compute([*tensors_fed_to(piece), *inner_tensors])
        for inner_tensor in inner_tensors:
            bad = self._judge_node(inner_tensor, values)
            if bad["cause"] != "rounding":
                return bad
        return None

    def _is_mismatch(self, tensor: str, values: Values) -> bool:
        return self._probe.first_mismatch([tensor], values) is not None

    def _launch_nodes(self, tensor: str) -> frozenset[str]:
        """Returns the nodes of the launch that produces a tensor, as far as they lead to it."""
        def_use = self._planner.def_use
        last_node = self._probe.node_of(tensor)
        fused_nodes = self._probe.fusions.get(last_node, frozenset())
        nodes = {last_node}
        pending = [self._probe.producer_of(tensor)]
        while pending:
            for producer in def_use.predecessors[pending.pop()]:
                node = def_use.ops[producer].name
                if node in fused_nodes and node not in nodes:
                    nodes.add(node)
                    pending.append(producer)
        return frozenset(nodes)

    def _launch_piece(self, tensor: str) -> Piece:
        """Returns the launch that produces a tensor, as a piece with only that output."""
        return self._planner.piece(self._launch_nodes(tensor))._replace(outputs=[tensor])

    def _tensors_inside(self, piece: Piece, tensor: str) -> list[str]:
        """Returns the tensors that a launch's nodes compute on the way to its result, and that result."""
        graph = self._probe.graph
        nodes = self._launch_nodes(tensor)
        ops = [graph.ops[index] for index in piece.ops if graph.ops[index].name in nodes]
        used = {tensor, *(operand for op in ops for operand in op.inputs)}
        computed_nodes = {graph.ops[index].name for index in self._planner.computed_ops()}
        results = [value for op in ops if op.name in computed_nodes for value in op.outputs]
        return [value for value in results if value in used and self._probe.slicer.is_tensor(value)]

    def _leading_node(self, tensor: str) -> str:
        """Returns the node that names the launch that produces a tensor."""
        nodes = self._launch_nodes(tensor)
        for launch in self._capture.launches:
            if not launch.nodes:
                continue
            leader = self._capture.nodes[launch.nodes[0]].name
            if leader in nodes:
                return leader
        return self._probe.node_of(tensor)

    def _in_model_order(self, names: Collection[str]) -> list[str]:
        return [node.name for node in self._capture.nodes if node.name in names]

    def _describe(
        self, name: str, judged_nodes: Collection[str], tensor: str, values: Values, verdict: Verdict
    ) -> FirstBad:
        """Returns the answer that blames the node `name`. The verdict is on `judged_nodes` as a whole."""
        if verdict.rounding:
            cause = "rounding"
            why = verdict.rounding
        else:
            cause = "wrong fusion" if len(judged_nodes) > 1 else "wrong op"
            why = f"against the reference on the very same inputs, {verdict.row['problem']}"
        launch_nodes = self._probe.fusions.get(name, frozenset([name]))
        return {
            "node": name,
            "type": next((node.type for node in self._capture.nodes if node.name == name), ""),
            "nodes": self._in_model_order(launch_nodes) or [name],
            "cause": cause,
            "why": why,
            "tensor": self._probe.compare(tensor, values),
            "on_equal_inputs": verdict.row,
            "file": None,
            "line": None,
            "text": None,
        }
