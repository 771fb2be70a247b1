"""Runs OpenVINO in a reproducer's script. The workers make and read tensors with these functions too.

`runtime/reproducer_script.py` copies this file from `load` on, so all that the script needs comes after that.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np

from opblame.runtime.arrays import from_bytes, narrow_type, to_bytes


def load(folder: Path, inputs: dict[str, Any], settings: dict[str, Any]) -> tuple[str, Any]:
    """Returns the runtime's name and version, and a function that makes one inference."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino as ov

    core = ov.Core()
    for library in settings["libraries"]:
        core.add_extension(str(folder / library))
    compiled = core.compile_model(str(folder / settings["model"]), settings["device"], settings["config"])
    request = compiled.create_infer_request()
    for name, array in inputs.items():
        if not name.startswith(STATE_PREFIX):
            request.set_tensor(name, to_tensor(array))

    def infer() -> list[Any]:
        request.infer(share_outputs=True, decode_strings=False)
        return list(map(to_array, request.output_tensors))

    # The script calls this before each inference, for a model that keeps state.
    vars(infer)["restore"] = state_restorer(request, inputs)
    return f"OpenVINO {ov.get_version()}", infer


STATE_PREFIX = "state:"


def state_restorer(request: Any, inputs: dict[str, Any]) -> Any:
    """Returns a function that sets a request's variables to their values in `inputs`, or else resets them."""
    given = [
        (variable, to_tensor(inputs[STATE_PREFIX + variable.name]))
        for variable in request.query_state()
        if STATE_PREFIX + variable.name in inputs
    ]

    def restore() -> None:
        for variable, tensor in given:
            variable.state = tensor

    return restore if given else request.reset_state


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
"""These are the types that numpy lacks, by OpenVINO's names for them."""


def to_tensor(array: Any) -> Any:
    """Returns an array as an `openvino.Tensor`, even if numpy lacks its type."""
    import openvino as ov

    if not narrow_type(array):
        return ov.Tensor(array)
    element_type = next(key for key, name in NARROW_TYPES.items() if name == narrow_type(array))
    tensor = ov.Tensor(getattr(ov.Type, element_type), ov.Shape(list(array.shape)))
    tensor.data.reshape(-1).view(np.uint8)[:] = to_bytes(array)
    return tensor


def to_array(tensor: Any) -> Any:
    """Returns a tensor as an array. `data` alone would pass the bits of a bfloat16 off as a float16."""
    element_type = tensor.element_type.get_type_name()
    if element_type in NARROW_TYPES:
        return from_bytes(tensor.data.tobytes(), NARROW_TYPES[element_type], list(tensor.shape))
    return tensor.str_data if element_type == "string" else tensor.data
