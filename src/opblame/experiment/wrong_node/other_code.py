"""Finds the first wrong node where the tested setup has traced other code than the reference runs.

A model in Python may take another path when it is compiled. Each piece of the traced graph is then right on
both setups. So the tensors of the two programs are compared, wherever their nodes pair up by line.
"""

from contextlib import ExitStack

from opblame.analysis.accuracy.agreement import compare_arrays
from opblame.analysis.changes.line_pairs import match_by_lines
from opblame.analysis.results.runs import FirstBad, OutputRow
from opblame.experiment.cutting.slicer import Slicer
from opblame.experiment.request import Request
from opblame.experiment.sides import record_alone
from opblame.experiment.wrong_node.probe import Probe
from opblame.model.graph import Op


def _first_mismatch(probe: Probe, expected: Slicer, pairs: dict[int, int]) -> tuple[int, OutputRow] | None:
    """Returns the first of the tested side's ops whose result is not that of its counterpart."""
    counterparts = {}
    for position, op in enumerate(probe.graph.ops):
        other = expected.graph.ops[pairs[position]] if position in pairs else Op("", "", [], [])
        if op.outputs and other.outputs and probe.slicer.is_tensor(op.outputs[0]):
            counterparts[op.outputs[0]] = other.outputs[0]
    for batch in probe.batches(list(counterparts)):
        actual_values = probe.slicer.compute_tensors(batch, probe.reference)
        expected_values = expected.compute_tensors([counterparts[tensor] for tensor in batch])
        for tensor in batch:
            row = compare_arrays(
                tensor, expected_values[counterparts[tensor]], actual_values[tensor], probe.tolerance
            )
            if not row["ok"]:
                return probe.producer_of(tensor), row
    return None


def _first_extra_op(probe: Probe, ops: list[int], paired: dict[int, int]) -> int | None:
    """Returns the earliest op without a counterpart that leads to these through others like it."""
    def_use = probe.slicer.planner.def_use
    extra = set()
    pending = list(ops)
    while pending:
        op = pending.pop()
        if op not in paired and op not in extra:
            extra.add(op)
            pending += def_use.predecessors[op]
    return min(extra, default=None)


def first_node_of_other_code(probe: Probe, reference: Request, output_row: OutputRow) -> FirstBad | None:
    """Returns the first node at which the two programs part, or None if they do not.

    `output_row` is the first output that is beyond tolerance.
    """
    with ExitStack() as stack:
        side = record_alone(reference, stack, runs=1)
        pairs = match_by_lines(probe.tested.capture, side.capture).pairs
        mismatch = _first_mismatch(probe, Slicer(reference, side.session), pairs)

    def_use = probe.slicer.planner.def_use
    if mismatch:
        position, row = mismatch
        extra = _first_extra_op(probe, list(def_use.predecessors[position]), pairs)
        blamed: int | None = position if extra is None else extra
    else:
        row = output_row
        last_ops = [def_use.producer(tensor) for tensor in probe.graph.outputs]
        blamed = extra = _first_extra_op(probe, [op for op in last_ops if op is not None], pairs)
    if blamed is None:
        return None
    op = probe.graph.ops[blamed]
    why = (
        "it gets other arguments than on the reference" if extra is None else "the reference does not run it"
    )
    return {
        "node": op.name,
        "type": op.type,
        "nodes": [op.name],
        "cause": "other code",
        "why": why,
        "tensor": row,
        "on_equal_inputs": row,
        "file": None,
        "line": None,
        "text": None,
    }
