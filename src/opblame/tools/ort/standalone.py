"""ONNX Runtime in a reproducer's script. See `script.py`. The worker calls a model through `bound` too."""

import os
from pathlib import Path
from typing import Any

from opblame.runtime.arrays import bits_of, from_bytes, narrow_type, to_bytes


def load(folder: Path, inputs: dict[str, Any], settings: dict[str, Any]) -> tuple[str, Any]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    for name, value in settings["attributes"].items():
        setattr(options, name, type(getattr(options, name))(value))
    for key, value in settings["entries"].items():
        options.add_session_config_entry(key, value)
    for library in settings["libraries"]:
        options.register_custom_ops_library(str(folder / library))
    providers = [tuple(provider) for provider in settings["providers"]]
    session = ort.InferenceSession(str(folder / settings["model"]), options, providers=providers)
    infer, read = bound(session, inputs)
    return f"ONNX Runtime {ort.__version__}", lambda: read(infer())


def bound(session: Any, inputs: dict[str, Any]) -> tuple[Any, Any]:
    """A function that makes one inference, and one that gives the arrays of its result."""
    import ctypes
    import math

    from onnxruntime import OrtValue

    names = [
        "bfloat16",
        "float8_e4m3fn",
        "float8_e4m3fnuz",
        "float8_e5m2",
        "float8_e5m2fnuz",
        "uint4",
        "int4",
    ]
    names += ["float4_e2m1fn", "float8_e8m0fnu", "uint2", "int2"]
    narrow = dict(enumerate(names, 16))  # By ONNX's numbers for them.

    def ort_value(array: Any) -> Any:
        if not narrow_type(array):
            return OrtValue.ortvalue_from_numpy(array)
        code = next(code for code, name in narrow.items() if name == narrow_type(array))
        value, raw = OrtValue.ortvalue_from_shape_and_type(list(array.shape), code), to_bytes(array)
        ctypes.memmove(value.data_ptr(), raw.ctypes.data, raw.size)
        return value

    def array_of(value: Any) -> Any:
        name = narrow.get(value.element_type())
        if name is None:
            return value.numpy()
        size = math.ceil(math.prod(value.shape()) * bits_of(name) / 8)
        return from_bytes(ctypes.string_at(value.data_ptr(), size), name, value.shape())

    outputs = [output.name for output in session.get_outputs()]
    narrow_words = ("bfloat16", "float8", "float4", "int4", "int2")
    if any(word in output.type for output in session.get_outputs() for word in narrow_words):
        values = {name: ort_value(array) for name, array in inputs.items()}
        return lambda: session.run_with_ort_values(outputs, values), lambda found: list(map(array_of, found))
    fed = {name: ort_value(value) if narrow_type(value) else value for name, value in inputs.items()}
    return lambda: session.run(outputs, fed), list
