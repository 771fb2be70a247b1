"""Writes the Python that opens a session of ONNX Runtime as a setup does."""

from typing import Any

from opblame.model.setup import Setup
from opblame.tools.base.recipes import python_environment

_HIGHEST_LEVEL = 99
_ENUMS = {
    "graph_optimization_level": "GraphOptimizationLevel",
    "execution_mode": "ExecutionMode",
    "execution_order": "ExecutionOrder",
}
_SHARED_CACHE = [
    "# Allocate each past_key_values.* once, at its full length, and run with session.io_binding():",
    "# bind_ortvalue_input(past, value) and bind_ortvalue_output(present, value) get the same value.",
]


def _attribute_text(name: str, value: int) -> str:
    if name in _ENUMS:
        return f"ort.{_ENUMS[name]}({value})"
    return str(bool(value) if name.startswith(("enable_", "use_")) else value)


def session_lines(setup: Setup, settings: dict[str, Any], model: str) -> list[str]:
    """Returns the lines for the settings that a worker is given."""
    lines = [*python_environment(setup), "import onnxruntime as ort", "options = ort.SessionOptions()"]
    for name, value in settings["attributes"].items():
        if (name, value) != ("graph_optimization_level", _HIGHEST_LEVEL):
            lines.append(f"options.{name} = {_attribute_text(name, value)}")
    for key, value in settings["entries"].items():
        lines.append(f"options.add_session_config_entry({key!r}, {value!r})")
    for name, size in settings["sizes"].items():
        lines.append(f"options.add_free_dimension_override_by_name({name!r}, {size})")
    for library in settings["libraries"]:
        lines.append(f"options.register_custom_ops_library({library!r})")
    providers = [(name, options) if options else name for name, options in settings["providers"]]
    lines.append(f"session = ort.InferenceSession({model!r}, options, providers={providers!r})")
    return [*lines, *_SHARED_CACHE] if settings["shares_cache"] else lines
