"""IREE in a reproducer's script. See `script.py`."""

from pathlib import Path
from typing import Any


def load(folder: Path, inputs: dict[str, Any], settings: dict[str, Any]) -> tuple[str, Any]:
    from importlib.metadata import version

    from iree import compiler, runtime

    binary = compiler.compile_file(str(folder / settings["model"]), extra_args=settings["compile_flags"])
    runtime.flags.parse_flags(*settings["run_flags"])
    config = runtime.Config(settings["device"])
    module = runtime.load_vm_module(runtime.VmModule.copy_buffer(config.vm_instance, binary), config)
    arguments = [
        runtime.asdevicearray(config.device, array) if settings["tensors"][index] else array.item()
        for index, array in enumerate(inputs.values())
    ]
    function = module[settings["function"]]
    return f"IREE {version('iree-base-runtime')}", lambda: function(*arguments)
