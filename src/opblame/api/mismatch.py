"""Finds the first node whose output is beyond tolerance, and says why it is.

Making a tensor an output can undo the very fusion that is wrong. So the search first looks only between
launches, and opens just the one launch that it finds. If even that hides the fault, it looks at one tensor at
a time. Last, the reference computes that node from the tested side's own inputs: if the two then agree, the
op is right, and only made an earlier rounding error larger.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack

import numpy as np

from opblame.analysis.agreement import Tolerance, compare_arrays, default_rtol
from opblame.analysis.mismatch import (
    between_launches,
    fusions,
    is_ill_conditioned,
    narrow_type,
    nudged,
    refused_fusions,
)
from opblame.analysis.results.runs import Checked, FirstBad, OutputRow
from opblame.api.experiment import Side
from opblame.api.jobs import Request
from opblame.api.reproducer import Slicer
from opblame.backends.inputs import Array
from opblame.formats.folders import scratch_folder
from opblame.model.errors import OpblameError
from opblame.model.graph import UNKNOWN
from opblame.views.common import some

_BYTES_AT_ONCE = 1 << 30

Arrays = dict[str, Array]


class Search:
    def __init__(self, tested: Side, reference: Request, tolerance: Tolerance) -> None:
        self.tested, self.tolerance, self.reference = tested, tolerance, str(reference.setup)
        self.slicer = Slicer(tested.request, tested.session)
        self.graph, self._planner = self.slicer.graph, self.slicer.planner
        self.makers = {name: op for op in self.graph.ops for name in op.outputs}
        self.fused = fusions(tested.capture)
        order = self._planner.computed()
        self.boundaries = [
            n for n in between_launches(self.graph, order, self.fused) if self.slicer.is_tensor(n)
        ]
        self._refused: list[str] = []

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
            side.record()
            present = set(self._planner.names_of(piece.ops))
            self._refused += refused_fusions(self.fused, fusions(side.capture), present)
            return expected, self.slicer.inputs | self.slicer.named(piece, list(side.outputs.values()))

    def _first_bad(self, names: Sequence[str], expected: Arrays, actual: Arrays) -> OutputRow | None:
        rows = (compare_arrays(name, expected[name], actual[name], self.tolerance) for name in names)
        return next((row for row in rows if not row["ok"]), None)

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
        except OpblameError as error:
            notes.append(f"no node can be named, since the model does not run in pieces: {error.message}")
            return
        result["first_bad_node"], result["cause"], result["first_bad"] = bad["node"], bad["cause"], bad
        if not self.tested.is_repeatable:
            notes.append("the tested setup's outputs also differ from run to run, which suggests a race")

    def _open(self, row: OutputRow, expected: Arrays, actual: Arrays, notes: list[str]) -> FirstBad:
        """Looks inside the launch that makes the bad tensor."""
        maker = self.makers[row["name"]]
        upstream = set(self._planner.names_of(self._planner.up_to([row["name"]]).ops))
        group = {name for name in self.fused.get(maker.name, [maker.name]) if name in upstream}
        piece = self._planner.piece(group)
        own = [index for index in piece.ops if self.graph.ops[index].name in group]
        ops = [self.graph.ops[index] for index in own]
        inner = [name for op in ops for name in op.outputs if self.slicer.is_tensor(name)]
        read = [name for op in ops for name in op.inputs]
        inner = [name for name in inner if name in read or name == row["name"]]
        needed = [*piece.inputs, *piece.fixed, *inner]
        opened = self.look(needed) if any(name not in actual for name in needed) else (expected, actual)
        if first := self._first_bad(inner, *opened):
            node = self.makers[first["name"]]
            if len(inner) > 1:
                notes.append(
                    f"to look inside, the fusion of {some(self._planner.names_of(own), 4)} was undone"
                )
            return self._explained(node.name, {node.name}, group, first, *opened)
        notes.append("exposing its tensors changed the fusion, and the result is then right")
        lead = next(
            (n for launch in self.tested.capture.launches for n in self._leads(launch.nodes) if n in group),
            maker.name,
        )
        return self._explained(
            lead, group, group, row, opened[0], opened[1] | {row["name"]: actual[row["name"]]}
        )

    def _leads(self, nodes: Sequence[int]) -> list[str]:
        return [self.tested.capture.nodes[node].name for node in nodes[:1]]

    def _explained(
        self,
        node: str,
        suspects: Collection[str],
        group: Collection[str],
        row: OutputRow,
        expected: Arrays,
        actual: Arrays,
    ) -> FirstBad:
        name, capture = row["name"], self.tested.capture
        piece = self._planner.piece(suspects)._replace(outputs=[name])
        fed = {each: actual[each].astype(expected[each].dtype) for each in (*piece.inputs, *piece.fixed)}
        redone = self.slicer.run(piece, fed, self.reference)[name]
        narrow, tolerance = narrow_type(capture, suspects), self.tolerance
        local = compare_arrays(name, redone, actual[name], tolerance)
        errors = [
            compare_arrays("", expected[each], actual[each])["max_error"] or 0.0 for each in piece.inputs
        ]
        if local["ok"]:
            cause = "rounding"
            why = (
                f"the reference does the same with its inputs, which are off by {max(errors, default=0):.1e}"
            )
        elif (
            narrow
            and compare_arrays(
                name,
                redone,
                actual[name],
                Tolerance(default_rtol(narrow), default_rtol(narrow) * _size(redone)),
            )["ok"]
        ):
            cause, why = "rounding", f"the setup computes in {narrow}, and is right to that precision"
        else:
            random = np.random.default_rng(0)
            shaken = fed | {each: nudged(fed[each], random, narrow) for each in piece.inputs}
            if is_ill_conditioned(
                local, redone, self.slicer.run(piece, shaken, self.reference)[name], tolerance
            ):
                cause, why = (
                    "rounding",
                    "the reference's own result moves as far if the inputs' last digits change",
                )
            else:
                cause = "wrong fusion" if len(suspects) > 1 else "wrong op"
                why = f"against the reference on the very same inputs, {local['problem']}"
        return {
            "node": node,
            "type": next((each.type for each in capture.nodes if each.name == node), ""),
            "nodes": [each.name for each in capture.nodes if each.name in group] or [node],
            "cause": cause,
            "why": why,
            "tensor": row,
            "on_equal_inputs": local,
        }


def _size(array: Array) -> float:
    return float(
        np.sqrt(np.mean(np.square(np.abs(np.nan_to_num(array.astype(complex), posinf=0, neginf=0)))))
    )
