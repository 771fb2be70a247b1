"""The table of data types agrees with numpy, ml_dtypes and onnx, and the readers spell types by it."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest

from opblame.formats.mlir import dataflow
from opblame.model.dtypes import (
    BY_MLIR,
    BY_NAME,
    BY_NUMPY,
    BY_ONNX,
    DTYPES,
    STRING,
    element_bits,
    short_name_of_onnx,
    with_short_sign,
)
from opblame.model.graph import Tensor
from opblame.tools.iree.tensor_files import element_name
from opblame.tools.tensorflow.dialect.module import Type, element_type

NUMBERS = [dtype for dtype in DTYPES if dtype != STRING]


def numpy_type(name):
    if name not in np.sctypeDict:
        pytest.skip(f"this version of ml_dtypes lacks {name}")
    return np.dtype(name)


@pytest.mark.parametrize("dtype", NUMBERS, ids=lambda dtype: dtype.name)
def test_width_and_kind_are_those_of_numpy_or_ml_dtypes(dtype):
    real = numpy_type(dtype.numpy)
    assert real.name == dtype.numpy
    assert dtype.in_numpy == (real.type.__module__ == "numpy")
    if dtype.in_numpy:
        kinds = {"f": "float", "i": "int", "u": "int", "b": "bool", "c": "complex"}
        assert (dtype.bits, dtype.kind) == (real.itemsize * 8, kinds[real.kind])
    else:
        limits = {"int": ml_dtypes.iinfo, "float": ml_dtypes.finfo}[dtype.kind]
        assert dtype.bits == limits(real).bits


@pytest.mark.parametrize("name", [name for name in onnx.TensorProto.DataType.keys() if name != "UNDEFINED"])  # noqa: SIM118
def test_every_type_of_onnx_is_in_the_table(name):
    dtype = BY_ONNX[name.lower()]
    real = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name))
    assert dtype.numpy == ("str" if name == "STRING" else real.name)


def test_no_two_types_share_a_spelling():
    for dtype in DTYPES:
        assert BY_NAME[dtype.name] == BY_NUMPY[dtype.numpy] == dtype
        assert dtype.onnx is None or BY_ONNX[dtype.onnx] == dtype
        assert dtype.mlir is None or BY_MLIR[dtype.mlir] == dtype


def test_the_table_loads_no_numpy():
    code = "import sys, opblame.model.dtypes; assert not {'numpy', 'ml_dtypes', 'onnx'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("name", "bits"),
    [
        *[("f32", 32), ("bool", 8), ("i4", 4), ("string", None), ("", None), ("?", None)],
        *[("i1", 8), ("index", 64), ("complex", None), ("f8E4M3FN", 8)],  # MLIR
        *[("bin", 1), ("nf4", 4), ("u3", 3)],  # OpenVINO
        *[("boolean", 8), ("s8", 8), ("f4_e2m1", 4)],  # oneDNN
        *[("ui4fused", 8), ("ui4fusedfp16", 8)],  # Glow
        *[("c128", 128), ("token", 99)],  # HLO
    ],
)
def test_width_of_a_name_in_a_graph(name, bits):
    assert element_bits(name, default=99) == bits


def test_bytes_of_a_tensor():
    sizes = {name: Tensor(name, (3, 3)).bytes for name in ("f16", "i4", "index", "bin", "string", "token")}
    assert sizes == {"f16": 18, "i4": 5, "index": 72, "bin": 2, "string": None, "token": 9}


def test_short_names():
    onnx_names = ["float", "double", "bfloat16", "uint4x2", "undefined"]
    assert list(map(short_name_of_onnx, onnx_names)) == ["f32", "f64", "bf16", "u4x2", "undefined"]
    assert list(map(with_short_sign, ["s32", "si8", "ui3", "i1", "bf16"])) == [
        "i32",
        "i8",
        "u3",
        "i1",
        "bf16",
    ]


def test_a_quantised_torch_tensor_keeps_its_type():
    found = dataflow._RESULT_TYPE.search("!torch.vtensor<[2,3],quint8>")
    assert str(dataflow._tensor(found)) == "quint8[2,3]"


@pytest.mark.parametrize(
    ("name", "element"),
    [("bool", "i1"), ("uint16", "i16"), ("uint4", "i4"), ("int2", "i2"), ("complex64", "cf32")],
)
def test_the_type_of_an_input_of_iree(name, element):
    assert element_name(numpy_type(name)) == element


@pytest.mark.parametrize(
    ("name", "element"),
    [
        ("uint8", "ui8"),
        ("complex64", "complex<f32>"),
        ("float8_e5m2", "f8E5M2"),
        ("qint8", "!tf_type.qint8"),
        ("string", "!tf_type.string"),
    ],
)
def test_the_type_of_a_tensorflow_variable_is_written_as_mlir(name, element):
    assert element_type(name) == element
    assert Type(f"tensor<2x{element}>").dtype == name
