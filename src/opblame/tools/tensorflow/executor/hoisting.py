"""Runs the ops that depend on no argument once, so that a call need not run them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import tensorflow as tf

from opblame.model.errors import ExecutorError
from opblame.tools.tensorflow.dialect.module import CONSTANTS, Block, Module, Operation
from opblame.tools.tensorflow.executor.graph_builder import GraphBuilder, has_state
from opblame.tools.tensorflow.executor.session_setup import plain_session

Hoisted = dict[int, dict[str, Any]]
"""This has, by the line of each op that has been run, those of its results that the other ops need."""


def _all_blocks(module: Module) -> Iterator[Block]:
    for function in module.functions.values():
        yield function.body
        for op in function.body.walk():
            yield from op.regions


def _invariant_ops(module: Module, block: Block) -> list[Operation]:
    """Returns the ops whose results are the same plain tensors in every call."""
    invariant_values: set[str] = set()
    ops = []
    for op in block.ops:
        if not op.results or any(result_type.is_handle for result_type in op.results.values()):
            continue
        if invariant_values.issuperset(op.used_values()) and not has_state(module, op):
            invariant_values.update(op.results)
            ops.append(op)
    return ops


def _hoist_block(module: Module, block: Block) -> Hoisted:
    invariant_ops = _invariant_ops(module, block)
    hoisted_lines = {op.line for op in invariant_ops if op.kind not in CONSTANTS}
    if not hoisted_lines:
        return {}
    used_by_hoisted: set[str] = set()
    used_by_rest = set(block.returned)
    for op in block.ops:
        used = used_by_hoisted if op.line in hoisted_lines else used_by_rest
        used.update(op.used_values())

    values: dict[str, Any] = {}
    fetches = {}
    with tf.Graph().as_default() as graph:
        builder = GraphBuilder(module, hoisted={})
        for op in invariant_ops:
            if op.line in hoisted_lines:
                builder.add_op(op, values)
                fetches[op.line] = {name: values[name] for name in op.results if name in used_by_rest}
            elif used_by_hoisted.intersection(op.results):
                builder.add_op(op, values)
    with plain_session(graph, threads=0) as session:
        hoisted: Hoisted = session.run(fetches)

    for op in invariant_ops:
        if op.kind in CONSTANTS and used_by_rest.isdisjoint(op.results):
            hoisted[op.line] = {}  # A call need not build this constant.
    return hoisted


def hoist(module: Module) -> Hoisted:
    """Runs the invariant ops of every block.

    A block whose ops fail is left as it is, since it may be a branch that is never taken.
    """
    hoisted: Hoisted = {}
    for block in _all_blocks(module):
        with suppress(ExecutorError, tf.errors.OpError):
            hoisted |= _hoist_block(module, block)
    return hoisted
