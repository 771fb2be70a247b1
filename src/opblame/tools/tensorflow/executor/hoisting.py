"""Runs the ops that depend on no argument, once."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import tensorflow as tf

from opblame.model.errors import ExecutorError
from opblame.tools.tensorflow.dialect.module import CONSTANTS, Block, Module, Operation
from opblame.tools.tensorflow.executor.graph_builder import Builder, has_state
from opblame.tools.tensorflow.executor.loading import plain_session

Hoisted = dict[int, dict[str, Any]]
"""By line: those of an op's results that the rest of its block needs."""


def _blocks(module: Module) -> Iterator[Block]:
    for function in module.functions.values():
        yield function.body
        yield from (region for op in function.body.walk() for region in op.regions)


def _invariant(module: Module, block: Block) -> list[Operation]:
    known: set[str] = set()
    found = []
    for op in block.ops:
        is_plain = op.results and not any(kind.is_handle for kind in op.results.values())
        if is_plain and known.issuperset(op.reads()) and not has_state(module, op):
            known.update(op.results)
            found.append(op)
    return found


def _hoist(module: Module, block: Block) -> Hoisted:
    ops = _invariant(module, block)
    computed = [op for op in ops if op.kind not in CONSTANTS]
    if not computed:
        return {}
    lines = {op.line for op in computed}
    needed = {*block.returned, *(name for op in block.ops if op.line not in lines for name in op.reads())}
    used = {name for op in computed for name in op.reads()}
    values: dict[str, Any] = {}
    with tf.Graph().as_default() as graph:
        builder = Builder(module, {})
        for op in ops:
            if op.line in lines or used.intersection(op.results):
                builder.add(op, values)
    with plain_session(graph, 0) as session:
        found: Hoisted = session.run(
            {op.line: {n: values[n] for n in op.results if n in needed} for op in computed}
        )
    return found | {op.line: {} for op in ops if op.line not in lines and needed.isdisjoint(op.results)}


def hoist(module: Module) -> Hoisted:
    """A block whose ops fail is left as it is: it may be a branch that is never taken."""
    hoisted: Hoisted = {}
    for block in _blocks(module):
        with suppress(ExecutorError, tf.errors.OpError):
            hoisted |= _hoist(module, block)
    return hoisted
