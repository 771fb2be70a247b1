"""ONNX Runtime in a reproducer's script. See `script.py`."""

import os
from pathlib import Path
from typing import Any


def load(folder: Path, inputs: dict[str, Any], settings: dict[str, Any]) -> tuple[str, Any]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    for name, value in settings["attributes"].items():
        setattr(options, name, type(getattr(options, name))(value))
    for key, value in settings["entries"].items():
        options.add_session_config_entry(key, value)
    providers = [tuple(provider) for provider in settings["providers"]]
    session = ort.InferenceSession(str(folder / settings["model"]), options, providers=providers)
    return f"ONNX Runtime {ort.__version__}", lambda: session.run(None, inputs)
