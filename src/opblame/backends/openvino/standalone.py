"""OpenVINO in a reproducer's script. See `script.py`."""

import sys
from pathlib import Path
from typing import Any


def load(folder: Path, inputs: dict[str, Any], settings: dict[str, Any]) -> tuple[str, Any]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino as ov

    compiled = ov.Core().compile_model(
        str(folder / settings["model"]), settings["device"], settings["config"]
    )
    request = compiled.create_infer_request()
    for name, array in inputs.items():
        request.set_tensor(name, ov.Tensor(array))
    return f"OpenVINO {ov.get_version()}", lambda: request.infer(share_outputs=True)
