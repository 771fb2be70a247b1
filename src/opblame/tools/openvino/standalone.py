"""OpenVINO in a reproducer's script. See `script.py`. The workers make and read tensors as it does."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from opblame.runtime.arrays import from_bytes, narrow_type, to_bytes


def load(folder: Path, inputs: dict[str, Any], settings: dict[str, Any]) -> tuple[str, Any]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino as ov

    core = ov.Core()
    for library in settings["libraries"]:
        core.add_extension(str(folder / library))
    compiled = core.compile_model(str(folder / settings["model"]), settings["device"], settings["config"])
    request = compiled.create_infer_request()
    for name, array in inputs.items():
        request.set_tensor(name, tensor_of(array))

    def infer() -> list[Any]:
        request.infer(share_outputs=True, decode_strings=False)
        return list(map(array_of, request.output_tensors))

    vars(infer)["restore"] = request.reset_state
    return f"OpenVINO {ov.get_version()}", infer


NARROW_TYPES = {
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
    "f4e2m1": "float4_e2m1fn",
    "i4": "int4",
    "u4": "uint4",
    "u2": "uint2",
}


def tensor_of(array: Any) -> Any:
    import openvino as ov

    if not narrow_type(array):
        return ov.Tensor(array)
    element = next(own for own, name in NARROW_TYPES.items() if name == narrow_type(array))
    tensor = ov.Tensor(getattr(ov.Type, element), ov.Shape(list(array.shape)))
    tensor.data.reshape(-1).view(np.uint8)[:] = to_bytes(array)
    return tensor


def array_of(tensor: Any) -> Any:
    """`data` alone would pass the bits of a bfloat16 off as a float16."""
    element = tensor.element_type.get_type_name()
    if element in NARROW_TYPES:
        return from_bytes(tensor.data.tobytes(), NARROW_TYPES[element], list(tensor.shape))
    return tensor.str_data if element == "string" else tensor.data
