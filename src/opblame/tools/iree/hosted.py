"""IREE's runtime inside a worker, for load tests. See `host/server.py` for what this file may use."""

from __future__ import annotations

import runpy
from pathlib import Path
from typing import Any

from iree import runtime

_CALLING = runpy.run_path(str(Path(__file__).with_name("standalone.py")))


class Runtime:
    def about(self) -> dict[str, Any]:
        return {}

    def load(self, module: str, parameters: str | None, flags: list[str], settings: dict[str, Any]) -> None:
        device, *rest = flags
        runtime.flags.parse_flags(*rest)
        instance = self._instance = runtime.VmInstance()
        self._device, self._settings = runtime.get_device(device.partition("=")[2]), settings
        self._modules = [
            runtime.create_hal_module(instance, self._device),
            runtime.VmModule.mmap(instance, module),
        ]
        if parameters:
            index = runtime.ParameterIndex()
            index.load(parameters)
            self._modules.insert(
                0, runtime.create_io_parameters_module(instance, index.create_provider(scope="model"))
            )

    def caller(self, inputs: dict[str, Any]) -> Any:
        return _CALLING["bound"](self._instance, self._device, self._modules, inputs, self._settings)
