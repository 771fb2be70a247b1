"""Runs IREE in a reproducer's script. The worker calls a model through `make_caller` too.

`runtime/reproducer_script.py` copies everything from `load` on, so all that it needs must stand below it.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from opblame.runtime.arrays import narrow_type, to_bytes


def load(folder: Path, inputs: dict[str, Any], settings: dict[str, Any]) -> tuple[str, Any]:
    """Compiles the model. Returns the runtime's version, and a function that makes one inference."""
    from importlib.metadata import version

    from iree import compiler, runtime

    binary = compiler.compile_file(str(folder / settings["model"]), extra_args=settings["compile_flags"])
    runtime.flags.parse_flags(*settings["run_flags"])
    instance = runtime.VmInstance()
    device = runtime.get_device(settings["device"])
    modules = [runtime.create_hal_module(instance, device), runtime.VmModule.copy_buffer(instance, binary)]
    return f"IREE {version('iree-base-runtime')}", make_caller(instance, device, modules, inputs, settings)


HAL_ELEMENT_TYPES = {
    "bfloat16": "BFLOAT_16",
    "int4": "INT_4",
    "uint4": "INT_4",
    "float8_e5m2": "FLOAT_8_E5M2",
    "float8_e4m3fn": "FLOAT_8_E4M3_FN",
    "float8_e4m3fnuz": "FLOAT_8_E4M3_FNUZ",
    "float8_e5m2fnuz": "FLOAT_8_E5M2_FNUZ",
    "float8_e8m0fnu": "FLOAT_8_E8M0_FNU",
}
"""The runtime's names for the element types that numpy lacks."""


def to_argument(device: Any, array: Any, is_tensor: bool) -> Any:
    """Returns an input as the runtime takes it: a scalar, or an array on the device."""
    from iree import runtime

    if not is_tensor:
        return array.item()
    narrow = narrow_type(array)
    if narrow is None:
        return runtime.asdevicearray(device, array)
    buffer = runtime.asdevicearray(device, np.array(to_bytes(array)))._buffer_view.get_buffer()
    element_type = getattr(runtime.HalElementType, HAL_ELEMENT_TYPES[narrow])
    return runtime.DeviceArray(device, runtime.HalBufferView(buffer, list(array.shape), element_type))


def make_caller(instance: Any, device: Any, modules: list[Any], inputs: dict[str, Any], settings: Any) -> Any:
    """Returns a function that makes one inference. The last of `modules` is the model.

    Each such function has a context of its own, since a context serves one thread at a time.
    """
    from iree import runtime

    invoker: Any = None
    arguments: list[Any] = []

    def start_afresh() -> None:
        """Makes a new context, which has new globals, and copies the inputs to the device again."""
        nonlocal invoker, arguments
        context = runtime.VmContext(instance, modules)
        function = modules[-1].lookup_function(settings["function"])
        invoker = runtime.FunctionInvoker(context, device, function)
        is_tensor = settings["tensors"]
        arguments = [to_argument(device, array, is_tensor[i]) for i, array in enumerate(inputs.values())]

    def infer() -> Any:
        return invoker(*arguments)

    start_afresh()
    if settings["keeps_state"]:
        vars(infer)["restore"] = start_afresh
    return infer
