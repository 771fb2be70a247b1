"""Imports OpenVINO and graphviz in the caller's process, with the telemetry off."""

from opblame.model.errors import install_extra
from opblame.runtime.host.server import switch_off_telemetry

switch_off_telemetry()
try:
    import graphviz
    import openvino as ov
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"opblame.ovhelper needs {error.name}; {install_extra('openvino')}",
        name=error.name,
    ) from error

__all__ = ["graphviz", "ov"]
