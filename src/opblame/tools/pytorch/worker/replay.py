"""Checks that a traced program's statements compute what the model does, before pieces are cut from them.

They may not: values can pass through numpy, and a block such as autocast leaves no trace in the dataflow.
"""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import torch

from .values import results_in

if TYPE_CHECKING:
    from .model import Model
    from .program import Program

_TOLERANCE = 1e-4
_SEED = 0


def _agree(expected: Any, actual: Any) -> bool:
    if expected.shape != actual.shape or expected.dtype != actual.dtype:
        return False
    if expected.is_floating_point() or expected.is_complex():
        return bool(torch.allclose(expected, actual, _TOLERANCE, _TOLERANCE, equal_nan=True))
    return bool(torch.equal(expected, actual))


def _replayed(program: Program, model: Model) -> dict[str, Any]:
    """Runs the ops that have results and code. Any other op matters only if the results then differ."""
    flow = program.flow
    values = dict(zip(flow.inputs, model.input_tensors().values()))  # noqa: B905
    written = {flow.values.types[name].storage for op in program.ops for name in op["written"]}
    for name, constant in flow.values.constants.items():
        values[name] = constant.clone() if flow.values.types[name].storage in written else constant
    for op in program.ops:
        variables = {name: f"values[{name!r}]" for name in (*op["inputs"], *op["outputs"])}
        if op["code"] is not None and _has_dataflow(op):
            for line in op["code"]:
                exec(
                    line.format_map(variables), {"torch": torch, "operator": operator, "math": math}, locals()
                )
    return values


def _has_dataflow(op: dict[str, Any]) -> bool:
    """A node that only switches a mode, as autocast's do, would be in no piece."""
    return not any(word in op["type"] for word in ("autocast", "grad_enabled", "inference_mode"))


def replay_failure(program: Program, model: Model) -> str | None:
    """Returns why the program cannot stand for the model, or None if it can."""
    with torch.no_grad():
        model.restore()
        torch.manual_seed(_SEED)
        expected = [each.clone() for each in results_in(model.infer()) if isinstance(each, torch.Tensor)]
        model.restore()
        torch.manual_seed(_SEED)
        try:
            values = _replayed(program, model)
            actual = [values[name] for name in program.flow.outputs if name]
            agree = len(actual) == len(expected) and all(map(_agree, expected, actual))
        except Exception as error:  # It runs the model's ops, which may raise anything.
            return f"its ops do not run one by one ({type(error).__name__}: {error})"
    model.restore()
    return None if agree else "its ops give other results when they run one by one"
