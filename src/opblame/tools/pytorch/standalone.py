"""Runs PyTorch in a reproducer's script.

`runtime/reproducer_script.py` copies this file from `load` on, so all that the script needs comes after that.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any


def load(folder: Path, inputs: dict[str, Any], settings: dict[str, Any]) -> tuple[str, Any]:
    """Returns the runtime's name and version, and a function that makes one inference."""
    import runpy

    import torch

    torch.set_num_threads(settings["threads"])
    model, arguments = runpy.run_path(str(folder / settings["model"]))["build"]()
    if settings["compile"] is not None:
        from torch._inductor import config

        for name, value in settings["options"].items():
            setattr(config, name, value)
        model = torch.compile(model, **settings["compile"])

    def as_array(tensor: Any) -> Any:
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()

    def infer() -> list[Any]:
        with torch.no_grad():
            return [as_array(tensor) for tensor in model(*arguments)]

    return f"PyTorch {torch.__version__}", infer
