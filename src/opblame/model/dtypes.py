"""Holds the one table of data types, and answers questions about the type of an array.

Importing this module loads no numpy, because every view imports it and must start fast.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class DType(NamedTuple):
    """This is a type of element, with its name in each format that several tools share."""

    name: str
    """This is the short name, as in `Tensor.dtype`."""
    numpy: str
    """This is the name in numpy, or else in ml_dtypes."""
    bits: int | None
    """One packed element is this wide. Text has none."""
    kind: Literal["float", "int", "bool", "complex", "text"]
    """An element holds this kind of value."""
    onnx: str | None
    """This is the name in `TensorProto.DataType`, in lower case."""
    mlir: str | None
    """This is the name of MLIR's builtin type."""
    in_numpy: bool = True
    """This says whether numpy has the type without ml_dtypes."""


BOOL = DType("bool", "bool", 8, "bool", "bool", "i1")
STRING = DType("string", "str", None, "text", "string", None)

F64 = DType("f64", "float64", 64, "float", "double", "f64")
F32 = DType("f32", "float32", 32, "float", "float", "f32")
F16 = DType("f16", "float16", 16, "float", "float16", "f16")
COMPLEX64 = DType("complex64", "complex64", 64, "complex", "complex64", "complex<f32>")
COMPLEX128 = DType("complex128", "complex128", 128, "complex", "complex128", "complex<f64>")

I64 = DType("i64", "int64", 64, "int", "int64", "i64")
I32 = DType("i32", "int32", 32, "int", "int32", "i32")
I16 = DType("i16", "int16", 16, "int", "int16", "i16")
I8 = DType("i8", "int8", 8, "int", "int8", "i8")
U64 = DType("u64", "uint64", 64, "int", "uint64", "ui64")
U32 = DType("u32", "uint32", 32, "int", "uint32", "ui32")
U16 = DType("u16", "uint16", 16, "int", "uint16", "ui16")
U8 = DType("u8", "uint8", 8, "int", "uint8", "ui8")

I4 = DType("i4", "int4", 4, "int", "int4", "i4", in_numpy=False)
I2 = DType("i2", "int2", 2, "int", "int2", "i2", in_numpy=False)
U4 = DType("u4", "uint4", 4, "int", "uint4", "ui4", in_numpy=False)
U2 = DType("u2", "uint2", 2, "int", "uint2", "ui2", in_numpy=False)
U1 = DType("u1", "uint1", 1, "int", None, "ui1", in_numpy=False)


def _narrow_float(name: str, numpy: str, bits: int, onnx: str | None, mlir: str) -> DType:
    return DType(name, numpy, bits, "float", onnx, mlir, in_numpy=False)


BF16 = _narrow_float("bf16", "bfloat16", 16, "bfloat16", "bf16")
F8E3M4 = _narrow_float("f8e3m4", "float8_e3m4", 8, None, "f8E3M4")
F8E4M3 = _narrow_float("f8e4m3", "float8_e4m3", 8, None, "f8E4M3")
"""This one has infinities. OpenVINO gives the same name to `F8E4M3FN`, which has none."""
F8E4M3FN = _narrow_float("f8e4m3fn", "float8_e4m3fn", 8, "float8e4m3fn", "f8E4M3FN")
F8E4M3FNUZ = _narrow_float("f8e4m3fnuz", "float8_e4m3fnuz", 8, "float8e4m3fnuz", "f8E4M3FNUZ")
F8E4M3B11FNUZ = _narrow_float("f8e4m3b11fnuz", "float8_e4m3b11fnuz", 8, None, "f8E4M3B11FNUZ")
F8E5M2 = _narrow_float("f8e5m2", "float8_e5m2", 8, "float8e5m2", "f8E5M2")
F8E5M2FNUZ = _narrow_float("f8e5m2fnuz", "float8_e5m2fnuz", 8, "float8e5m2fnuz", "f8E5M2FNUZ")
F8E8M0 = _narrow_float("f8e8m0", "float8_e8m0fnu", 8, "float8e8m0", "f8E8M0FNU")
F6E2M3 = _narrow_float("f6e2m3", "float6_e2m3fn", 6, "float6e2m3", "f6E2M3FN")
F6E3M2 = _narrow_float("f6e3m2", "float6_e3m2fn", 6, "float6e3m2", "f6E3M2FN")
F4E2M1 = _narrow_float("f4e2m1", "float4_e2m1fn", 4, "float4e2m1", "f4E2M1FN")

DTYPES = (
    *(BOOL, STRING, F64, F32, F16, BF16, COMPLEX64, COMPLEX128),
    *(I64, I32, I16, I8, I4, I2, U64, U32, U16, U8, U4, U2, U1),
    *(F8E3M4, F8E4M3, F8E4M3FN, F8E4M3FNUZ, F8E4M3B11FNUZ, F8E5M2, F8E5M2FNUZ, F8E8M0),
    *(F6E2M3, F6E3M2, F4E2M1),
)

BY_NAME = {dtype.name: dtype for dtype in DTYPES}
BY_NUMPY = {dtype.numpy: dtype for dtype in DTYPES}
BY_ONNX = {dtype.onnx: dtype for dtype in DTYPES if dtype.onnx}
BY_MLIR = {dtype.mlir: dtype for dtype in DTYPES if dtype.mlir}
BY_MLIR |= {"si64": I64, "si32": I32, "si16": I16, "si8": I8, "index": I64}

_STORED_AS = {
    "i1": BOOL,  # MLIR
    "index": I64,  # MLIR
    "bin": U1,  # OpenVINO
    "boolean": BOOL,  # oneDNN
    "ui4fused": U8,  # Glow, whose shapes of these two count bytes
    "ui4fusedfp16": U8,
}
"""A graph keeps its tool's name for a rare type. These are the names that do not state their width."""
_WITHOUT_WIDTH = ("", "?", "complex")
"""These names leave the type open. `complex` is all that a graph keeps of MLIR's `complex<...>`."""


@lru_cache(maxsize=256)
def element_bits(name: str, default: int) -> int | None:
    """Returns the width of an element of the type that a graph or a log names, or None if it has none.

    A name outside the table is as wide as its first number says, and `default` if it has no number.
    """
    if name in _WITHOUT_WIDTH:
        return None
    dtype = BY_NAME.get(name) or _STORED_AS.get(name)
    if dtype:
        return dtype.bits
    number = re.search(r"\d+", name)
    return int(number[0]) if number else default


def abbreviated(name: str) -> str:
    """Shortens the words in any name, also one outside the table: `quint8` gives `qu8`."""
    return name.replace("uint", "u").replace("int", "i").replace("float", "f")


def short_name_of_onnx(name: str) -> str:
    """Returns `f32` for ONNX's `float`. A name outside the table is abbreviated."""
    dtype = BY_ONNX.get(name)
    return dtype.name if dtype else abbreviated(name)


def with_short_sign(name: str) -> str:
    """Respells an integer of any width: `si8` and `s8` give `i8`, and `ui8` gives `u8`. Other names stay."""
    integer = re.fullmatch(r"(?P<sign>si|s|ui)(?P<bits>\d+)", name)
    if not integer:
        return name
    sign = "u" if integer["sign"] == "ui" else "i"
    return sign + integer["bits"]


def dtype_named(name: str) -> "np.dtype[Any]":
    """Returns numpy's type of that name, which may be one of ml_dtypes."""
    import numpy as np

    if name not in np.sctypeDict:
        import_module("ml_dtypes")  # Teaches numpy bfloat16 and its like, but takes a second to load.
    return np.dtype(name)


def is_narrow(dtype: "np.dtype[Any]") -> bool:
    """Says whether it is a type of ml_dtypes, which numpy lacks. The `kind` of those says nothing."""
    return bool(dtype.type.__module__ == "ml_dtypes")


def is_integral(dtype: "np.dtype[Any]") -> bool:
    """Says whether it holds integers of any width, or booleans."""
    return dtype.name.startswith(("int", "uint", "bool"))


def is_text(dtype: "np.dtype[Any]") -> bool:
    """Says whether it holds strings or bytes."""
    return dtype.kind in "SU"


def as_sequence(tensors: "Sequence[NDArray[Any]]") -> "NDArray[Any]":
    """Packs a sequence of tensors as a vector of objects, so that it can stand wherever an array can."""
    import numpy as np

    sequence = np.empty(len(tensors), object)
    for index, tensor in enumerate(tensors):
        sequence[index] = tensor
    return sequence


def is_sequence(array: "NDArray[Any]") -> bool:
    """Says whether it is a sequence of tensors, as `as_sequence` makes them."""
    return array.dtype.kind == "O"


def type_name(array: "NDArray[Any]") -> str:
    """Returns numpy's name for the array's type, without the length of text; or `sequence`."""
    if is_sequence(array):
        return "sequence"
    return STRING.numpy if is_text(array.dtype) else array.dtype.name
