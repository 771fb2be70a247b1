"""Measures what ONNX Runtime needs for a launch that does no work, with no profiler."""

from pathlib import Path
from statistics import fmean

from opblame.runtime.host import Host

_CHAIN_LENGTH = 2000
"""With this many launches, the call around them adds only a few percent."""


def _write_identity_chain(path: Path) -> None:
    import onnx
    from onnx import helper

    nodes = [helper.make_node("Identity", [f"x{i}"], [f"x{i + 1}"]) for i in range(_CHAIN_LENGTH)]
    first = helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, [1])
    last = helper.make_tensor_value_info(f"x{_CHAIN_LENGTH}", onnx.TensorProto.FLOAT, [1])
    graph = helper.make_graph(nodes, "probe", [first], [last])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7), path)


class LaunchProbe:
    """Runs a chain of Identity ops in a worker. It is timed repeatedly, since a machine's speed drifts."""

    def __init__(self, host: Host, folder: Path) -> None:
        self._host = host
        self._chain_ms: list[float] = []
        model = folder / "probe.onnx"
        _write_identity_chain(model)
        host.call("load a chain of empty launches", "load_probe", model=model)

    def measure(self) -> None:
        """Times the chain once more."""
        self._chain_ms.append(self._host.call("run a chain of empty launches", "time_probe"))

    @property
    def ms_per_launch(self) -> float:
        """Returns the mean time of an empty launch, over all measurements so far."""
        return fmean(self._chain_ms) / _CHAIN_LENGTH
