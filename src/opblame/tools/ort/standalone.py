"""Runs ONNX Runtime in a reproducer's script. The worker calls a model through `bind_inputs` too.

`runtime/reproducer_script.py` copies this file from `load` on, so all that the script needs comes after that.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from opblame.runtime.arrays import bits_of, from_bytes, narrow_type, to_bytes


def load(folder: Path, inputs: dict[str, Any], settings: dict[str, Any]) -> tuple[str, Any]:
    """Returns the runtime's name and version, and a function that makes one inference."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    for name, value in settings["attributes"].items():
        attribute_type = type(getattr(options, name))  # A number may stand for a bool or an enum.
        setattr(options, name, attribute_type(value))
    for key, value in settings["entries"].items():
        options.add_session_config_entry(key, value)
    for library in settings["libraries"]:
        options.register_custom_ops_library(str(folder / library))
    providers = [tuple(provider) for provider in settings["providers"]]
    session = ort.InferenceSession(str(folder / settings["model"]), options, providers=providers)
    infer, read_outputs = bind_inputs(session, inputs, settings["shares_cache"])
    return f"ONNX Runtime {ort.__version__}", lambda: read_outputs(infer())


NARROW_TYPES = {
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
}
"""These are the types that numpy lacks, by ONNX's numbers for them."""
NARROW_TYPE_WORDS = ("bfloat16", "float8", "float4", "int4", "int2")
"""ONNX Runtime's name for each of those types has one of these words in it."""


def to_ort_value(array: Any) -> Any:
    """Returns an array as an `OrtValue`, even if numpy lacks its type."""
    import ctypes

    from onnxruntime import OrtValue

    if not narrow_type(array):
        return OrtValue.ortvalue_from_numpy(array)
    type_number = next(number for number, name in NARROW_TYPES.items() if name == narrow_type(array))
    value = OrtValue.ortvalue_from_shape_and_type(list(array.shape), type_number)
    raw = to_bytes(array)
    ctypes.memmove(value.data_ptr(), raw.ctypes.data, raw.size)
    return value


def to_array(value: Any) -> Any:
    """Returns an `OrtValue` as an array, even if numpy lacks its type."""
    import ctypes
    import math

    name = NARROW_TYPES.get(value.element_type())
    if name is None:
        return value.numpy()
    size = math.ceil(math.prod(value.shape()) * bits_of(name) / 8)
    return from_bytes(ctypes.string_at(value.data_ptr(), size), name, value.shape())


def bind_shared_cache(session: Any, inputs: dict[str, Any]) -> tuple[Any, Any]:
    """Binds each output `present...` to the memory of its input `past...`, which is then not copied."""
    values = {name: to_ort_value(array.copy()) for name, array in inputs.items()}
    binding = session.io_binding()
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    for output in session.get_outputs():
        pasts = [output.name.replace("present", prefix, 1) for prefix in ("past_key_values", "past")]
        past = next((name for name in pasts if name in values and name != output.name), None)
        if past:
            binding.bind_ortvalue_output(output.name, values[past])
        else:
            binding.bind_output(output.name)

    def infer() -> Any:
        session.run_with_iobinding(binding)
        return binding, values  # The binding does not keep the values' memory alive.

    return infer, lambda result: list(map(to_array, binding.get_outputs()))


def bind_inputs(session: Any, inputs: dict[str, Any], shares_cache: bool = False) -> tuple[Any, Any]:
    """Returns a function that makes one inference, and one that gives the arrays of its result."""
    if shares_cache:
        return bind_shared_cache(session, inputs)
    output_names = [output.name for output in session.get_outputs()]
    output_types = " ".join(output.type for output in session.get_outputs())
    if any(word in output_types for word in NARROW_TYPE_WORDS):
        values = {name: to_ort_value(array) for name, array in inputs.items()}

        def read_outputs(result: Any) -> Any:
            return list(map(to_array, result))

        return lambda: session.run_with_ort_values(output_names, values), read_outputs
    feed = {name: to_ort_value(array) if narrow_type(array) else array for name, array in inputs.items()}
    return lambda: session.run(output_names, feed), list
