"""IREE's runtime inside a worker, for load tests. See `host/server.py` for what this file may use."""

from __future__ import annotations

from typing import Any

from iree import runtime


class Runtime:
    def about(self) -> dict[str, Any]:
        return {}

    def load(
        self, module: str, function: str, parameters: str | None, flags: list[str], tensors: list[bool]
    ) -> None:
        device, *rest = flags
        runtime.flags.parse_flags(*rest)
        instance = self._instance = runtime.VmInstance()
        self._device = runtime.get_device(device.partition("=")[2])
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
        self._function, self._tensors = self._modules[-1].lookup_function(function), tensors

    def caller(self, inputs: dict[str, Any]) -> Any:
        """A context serves one thread at a time. All share the device and its workers."""
        context = runtime.VmContext(self._instance, self._modules)
        invoke = runtime.FunctionInvoker(context, self._device, self._function)
        arguments = [
            runtime.asdevicearray(self._device, array) if self._tensors[index] else array.item()
            for index, array in enumerate(inputs.values())
        ]
        return lambda: invoke(*arguments)
