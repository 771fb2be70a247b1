"""Holds IREE's runtime inside a worker. See `runtime/host/server.py` for what this file may use."""

from __future__ import annotations

import runpy
from pathlib import Path
from typing import Any

from iree import runtime

_STANDALONE = runpy.run_path(str(Path(__file__).with_name("standalone.py")))
"""The functions of `standalone.py`, which a worker without opblame cannot import."""


class Runtime:
    """Runs one compiled module. `load` must be called first."""

    def __init__(self) -> None:
        self._instance: Any = None
        self._device: Any = None
        self._modules: list[Any] = []
        self._settings: dict[str, Any] = {}

    def about(self) -> dict[str, Any]:
        """Returns nothing, since the session knows the versions."""
        return {}

    def load(self, module: str, parameters: str | None, flags: list[str], settings: dict[str, Any]) -> None:
        """Loads the module and its parameter archive. The first of `flags` is `--device=NAME`."""
        device_flag, *runtime_flags = flags
        runtime.flags.parse_flags(*runtime_flags)
        self._settings = settings
        self._instance = runtime.VmInstance()
        self._device = runtime.get_device(device_flag.partition("=")[2])
        self._modules = [
            runtime.create_hal_module(self._instance, self._device),
            runtime.VmModule.mmap(self._instance, module),
        ]
        if parameters:
            index = runtime.ParameterIndex()
            index.load(parameters)
            provider = index.create_provider(scope="model")
            self._modules.insert(0, runtime.create_io_parameters_module(self._instance, provider))

    def caller(self, inputs: dict[str, Any]) -> Any:
        """Returns a function that makes one inference."""
        make_caller = _STANDALONE["make_caller"]
        return make_caller(self._instance, self._device, self._modules, inputs, self._settings)
