"""Tells in which precision a launch computes, and in which the model or the setup meant it to."""

import re
from collections.abc import Iterable

from opblame.model.def_use import DefUse
from opblame.model.dtypes import BY_NAME
from opblame.model.graph import Op, Tensor
from opblame.model.machine_limits import PRECISIONS
from opblame.model.op_kinds import Kind

PACKED_PRODUCT = "MatMulNBits"
_INT8_ACCURACY_LEVEL = "4"
"""At this `accuracy_level` such a product quantises its activations. At any other it unpacks to floats."""
_INTEGER_OPS = re.compile(r"Integer|^QLinear|^QGemm|^QAttention|^DynamicQuantize(MatMul|LSTM)")
_DEQUANTISERS = ("DequantizeLinear", "FakeQuantize")
_PASSING_KINDS = (Kind.IDENTITY, Kind.VIEW, Kind.TRANSPOSE)


def precision_of(dtype: str) -> str | None:
    """Returns the precision that has a rate for this type of element, if one has."""
    known = BY_NAME.get(dtype)
    if known and known.kind == "int" and (known.bits or 0) <= 8:
        return "i8"
    return dtype if dtype in PRECISIONS else None


def narrowest(tensors: Iterable[Tensor]) -> str | None:
    """Returns the narrowest precision among some tensors."""
    precisions = (precision_of(tensor.dtype) for tensor in tensors)
    return max(filter(None, precisions), key=PRECISIONS.index, default=None)


def precision_by_type(op: Op, operands: list[Tensor]) -> str | None:
    """Returns the precision of a contraction whose type or runtime says more than its operands do."""
    if op.type == PACKED_PRODUCT:
        is_int8 = op.attributes.get("accuracy_level") == _INT8_ACCURACY_LEVEL
        return "i8" if is_int8 else narrowest(operands[:1])
    if _INTEGER_OPS.search(op.type):
        return "i8"
    return precision_of(op.details.get("precision", ""))


def _is_dequantised(source: DefUse, op: int, position: int) -> bool:
    producer = source.definitions[op][position]
    while isinstance(producer, int) and source.kinds[producer] in _PASSING_KINDS:
        producer = source.definitions[producer][0]
    return isinstance(producer, int) and source.ops[producer].type in _DEQUANTISERS


def meant_precision(source: DefUse, op: int) -> str | None:
    """Returns the precision in which the model states a contraction."""
    has_two_operands = len(source.definitions[op]) >= 2
    if has_two_operands and _is_dequantised(source, op, 0) and _is_dequantised(source, op, 1):
        return "i8"
    return narrowest(source.inputs(op)[:1])
