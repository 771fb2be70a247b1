"""Puts a model on a GPU, waits for that, and traces it."""

from __future__ import annotations

from typing import Any

import torch

from .user_code import UserError


class Device:
    """This is one of the GPUs that PyTorch calls `cuda`, which AMD's are too."""

    def __init__(self, name: str) -> None:
        self._device = torch.device(name)
        if not torch.cuda.is_available() or (self._device.index or 0) >= torch.cuda.device_count():
            raise UserError(
                f"setup: PyTorch {torch.__version__} finds no device '{name}'",
                "check the driver with nvidia-smi; for a build of PyTorch with CUDA, name its python=",
            )
        torch.cuda.set_device(self._device.index or 0)

    def moved(self, value: Any) -> Any:
        """Returns a tensor or a module on the device, and any other value as it is."""
        return value.to(self._device) if isinstance(value, (torch.Tensor, torch.nn.Module)) else value

    def wait(self) -> None:
        """Returns when the device has done all that is queued."""
        torch.cuda.synchronize(self._device)


class Tracer:
    """Traces the host and the device. Its first steps only warm the profiler up, and are not in the trace."""

    def __init__(self, warm_up: int) -> None:
        self._warm_up = warm_up
        self._steps = 0
        activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
        self._profile = torch.profiler.profile(activities=activities, record_shapes=True, with_stack=True)
        self._profile.prepare_trace()

    def step(self) -> Any:
        """Returns the block for one inference. It has the name that the profiler's own steps have."""
        if self._steps == self._warm_up:
            self._profile.start_trace()
        self._steps += 1
        return torch.profiler.record_function(f"ProfilerStep#{self._steps}")

    def write(self, file: str) -> None:
        """Ends the trace, and writes it."""
        self._profile.stop_trace()
        self._profile.export_chrome_trace(file)
