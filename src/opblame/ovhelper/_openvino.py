"""OpenVINO and graphviz, imported in the caller's process, with the telemetry off."""

from opblame.backends.host.server import switch_off_telemetry

switch_off_telemetry()
try:
    import graphviz
    import openvino as ov
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'opblame.ovhelper needs {error.name}; in opblame\'s source folder: pip install ".[openvino]"',
        name=error.name,
    ) from error

__all__ = ["graphviz", "ov"]
