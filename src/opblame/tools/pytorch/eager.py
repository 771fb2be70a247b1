"""Runs a PyTorch model in eager mode. Each op that Python calls is a node, and also a launch."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opblame.build.builder import CaptureBuilder
from opblame.build.sampled_code import SampledCode, hits_during
from opblame.model.graph import Graph, Op
from opblame.model.op_kinds import Kind, kind_of_op
from opblame.model.timing import Work
from opblame.runtime.sampler import Hit
from opblame.tools.base.session import Job
from opblame.tools.pytorch.buffers import plan_of_storages
from opblame.tools.pytorch.in_place import AddedProgram
from opblame.tools.pytorch.session import PyTorchSession
from opblame.tools.pytorch.spans import WHOLE_STEP, StepLaunches
from opblame.tools.pytorch.traced import Step, Traced, TracedOp
from opblame.tools.pytorch.work import eager_work

_COPY = "aten::copy_"


def _kernel_of(step: Step) -> str:
    """Returns the op that does the work: the innermost of the same kind, or the copy that a reshape makes.

    The times of one inference would not choose the same one in each run.
    """
    kind = kind_of_op(step.name)
    if kind < Kind.SLICE or step.name in ("aten::to", "aten::type_as"):
        return _COPY if _COPY in step.nested else step.name
    same_kind = [name for name in step.nested if kind_of_op(name) is kind]
    return same_kind[-1] if same_kind and kind is not Kind.OTHER else step.name


def executed_op(step: Step, op: Op) -> Op:
    """Returns an eager op of the model as the graph of what ran has it."""
    return replace(op, details={"kernel": _kernel_of(step)})


def is_view(op: TracedOp, traced: Traced) -> bool:
    """Says whether all of an op's results lie in memory that it neither allocated nor wrote."""
    return not op.written and all(traced.values[name].storage != name for name in op.outputs)


def work_of(position: int, traced: Traced, source: Graph) -> Work:
    """Returns the work of an eager op."""
    return eager_work(source.ops[position], source.tensors, traced.values, bool(traced.ops[position].written))


def add_eager_program(builder: CaptureBuilder, traced: Traced, source: Graph, folder: Path) -> AddedProgram:
    """Hands the builder `graph`, the launches and the plan of the memory."""
    ops = [executed_op(step, op) for step, op in zip(traced.steps, source.ops, strict=True)]
    graph = replace(source, ops=ops)
    positions = range(len(ops))
    builder.add_executed_graph(graph, positions, is_source=True)
    work = [work_of(position, traced, source) for position in positions]

    # A variable keeps its tensor after the last use, so a storage is live until it was seen to be freed.
    storages = {name: value.storage for name, value in traced.values.items()}
    held_until = dict.fromkeys(storages.values(), ops[-1].line)
    for op, traced_op in zip(ops, traced.ops[1:], strict=False):
        held_until |= dict.fromkeys(traced_op.freed_before, op.line)
    views = {position for position in positions if is_view(traced.ops[position], traced)}
    if graph.has_edges:
        builder.add_plan(plan_of_storages(graph, storages, views, held_until, "PyTorch's storages"))
    steps = [StepLaunches(step.name, {WHOLE_STEP: index}) for index, step in enumerate(traced.steps)]
    return AddedProgram(steps, work)


class EagerSession(PyTorchSession):
    """Times each op with PyTorch's own profiler."""

    def __init__(self, job: Job) -> None:
        job.setup.allow(("threads", "device", "python"))
        super().__init__(job)

    def _add_program(self, traced: Traced, source: Graph) -> list[StepLaunches]:
        program = add_eager_program(self.builder, traced, source, self._folder)
        self._work = program.work
        return program.steps

    def complete(self, hits: Sequence[Hit]) -> None:
        super().complete(hits)
        assert self._recorded
        self._code = SampledCode(hits_during(hits, self._recorded.windows), self._jit_kernels())
        self._code.add_stage(self.builder)
