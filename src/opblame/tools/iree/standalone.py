"""IREE in a reproducer's script. See `script.py`. The worker calls a model through `bound` too."""

from pathlib import Path
from typing import Any

import numpy as np

from opblame.runtime.arrays import narrow_type, to_bytes


def load(folder: Path, inputs: dict[str, Any], settings: dict[str, Any]) -> tuple[str, Any]:
    from importlib.metadata import version

    from iree import compiler, runtime

    binary = compiler.compile_file(str(folder / settings["model"]), extra_args=settings["compile_flags"])
    runtime.flags.parse_flags(*settings["run_flags"])
    instance, device = runtime.VmInstance(), runtime.get_device(settings["device"])
    modules = [runtime.create_hal_module(instance, device), runtime.VmModule.copy_buffer(instance, binary)]
    return f"IREE {version('iree-base-runtime')}", bound(instance, device, modules, inputs, settings)


def bound(instance: Any, device: Any, modules: list[Any], inputs: dict[str, Any], settings: Any) -> Any:
    """A function that makes one inference, in a context of its own: a context serves one thread at a time."""
    from iree import runtime

    elements = {"bfloat16": "BFLOAT_16", "int4": "INT_4", "uint4": "INT_4", "float8_e5m2": "FLOAT_8_E5M2"}
    elements.update(float8_e4m3fn="FLOAT_8_E4M3_FN", float8_e4m3fnuz="FLOAT_8_E4M3_FNUZ")
    elements.update(float8_e5m2fnuz="FLOAT_8_E5M2_FNUZ", float8_e8m0fnu="FLOAT_8_E8M0_FNU")

    def argument(array: Any, is_tensor: bool) -> Any:
        if not is_tensor:
            return array.item()
        if (name := narrow_type(array)) is None:
            return runtime.asdevicearray(device, array)
        buffer = runtime.asdevicearray(device, np.array(to_bytes(array)))._buffer_view.get_buffer()
        view = runtime.HalBufferView(
            buffer, list(array.shape), getattr(runtime.HalElementType, elements[name])
        )
        return runtime.DeviceArray(device, view)

    call: dict[str, Any] = {}

    def start_afresh() -> None:
        """A new context has new globals."""
        context = runtime.VmContext(instance, modules)
        function = modules[-1].lookup_function(settings["function"])
        call["invoke"] = runtime.FunctionInvoker(context, device, function)
        call["arguments"] = list(map(argument, inputs.values(), settings["tensors"]))

    def infer() -> Any:
        return call["invoke"](*call["arguments"])

    start_afresh()
    if settings["keeps_state"]:
        vars(infer)["restore"] = start_afresh
    return infer
