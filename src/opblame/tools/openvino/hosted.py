"""OpenVINO inside a worker. See `host/server.py` for what this file may use."""

from __future__ import annotations

import os
import runpy
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import openvino as ov

if TYPE_CHECKING:
    from collections.abc import Callable

    from opblame.runtime.host.server import Driver

_CALLING = runpy.run_path(str(Path(__file__).with_name("standalone.py")))
_MICROSECOND = timedelta(microseconds=1)


def _array_for(port: Any, inputs: dict[str, Any]) -> Any:
    return next(
        inputs[name] for name in (*port.get_names(), port.get_node().get_friendly_name()) if name in inputs
    )


def async_queue(
    compiled: Any, requests: int, tensor_for: Callable[[Any], Any]
) -> Callable[[Callable[[], bool], Callable[[Any], None]], None]:
    """A function that keeps `requests` in flight while `more` says so, and hands on each that has ended."""
    queue = ov.AsyncInferQueue(compiled, requests)
    for index in range(len(queue)):
        for port in compiled.inputs:
            queue[index].set_tensor(port, tensor_for(port))
    keeps_state = bool(queue[0].query_state())

    def run(more: Callable[[], bool], finished: Callable[[Any], None]) -> None:
        # No Python callback: OpenVINO's thread needs the GIL to drop one, while freeing the model holds it.
        started: set[int] = set()
        while True:
            if (idle := queue.get_idle_request_id()) in started:
                started.remove(idle)
                finished(queue[idle])
            if not more():
                break
            if keeps_state:
                queue[idle].reset_state()
            queue.start_async()
            started.add(idle)
        queue.wait_all()
        for index in started:
            finished(queue[index])

    return run


class Runtime:
    def __init__(self) -> None:
        self._core = ov.Core()

    def about(self) -> dict[str, Any]:
        return {"version": ov.get_version().partition("-")[0]}

    def devices(self) -> Any:
        return self._core.available_devices

    def extend(self, libraries: list[str]) -> None:
        for library in libraries:
            self._core.add_extension(library)

    def read(self, model: str, weights: str | None, shapes: dict[str, list[int]] | None) -> None:
        self._model = self._core.read_model(model, weights) if weights else self._core.read_model(model)
        self._reshaped = True
        if shapes is not None and any(port.partial_shape.is_dynamic for port in self._model.inputs):
            try:
                self._model.reshape(
                    {port: ov.PartialShape(_array_for(port, shapes)) for port in self._model.inputs}
                )
            except RuntimeError:
                self.read(model, weights, None)
                self._reshaped = False

    def save(self, xml: str, weights: str) -> None:
        ov.serialize(self._model, xml, weights)

    def load(self, device: str, config: dict[str, str], environment: dict[str, str]) -> None:
        """`environment` holds while it compiles."""
        self._compiled = self._request = None
        os.environ.update(environment)
        try:
            self._compiled = self._core.compile_model(self._model, device, config)
        finally:
            for name in environment:
                del os.environ[name]

    def trace(self, device: str, config: dict[str, str], folder: str) -> None:
        """OpenVINO writes its snapshots into the working folder."""
        home = Path.cwd()
        os.chdir(folder)
        os.environ["OV_ENABLE_SERIALIZE_TRACING"] = "1"
        try:
            self._core.compile_model(self._model, device, config)
        finally:
            del os.environ["OV_ENABLE_SERIALIZE_TRACING"]
            os.chdir(home)

    def settings(self) -> dict[str, Any]:
        assert self._compiled
        assert self._request
        found = {}
        for name in ("INFERENCE_NUM_THREADS", "NUM_STREAMS", "INFERENCE_PRECISION_HINT", "PERFORMANCE_HINT"):
            try:
                value = self._compiled.get_property(name)
            except (RuntimeError, TypeError):
                continue
            found[name] = (
                value.get_type_name() if isinstance(value, ov.Type) else str(getattr(value, "name", value))
            )
        return {
            "properties": found,
            "reshaped": self._reshaped,
            "variables": len(self._request.query_state()),
        }

    def caller(self, inputs: dict[str, Any]) -> Any:
        assert self._compiled
        request = self._request = self._compiled.create_infer_request()
        for port in self._compiled.inputs:
            request.set_tensor(port, _CALLING["tensor_of"](_array_for(port, inputs)))

        def infer() -> Any:
            request.infer(share_outputs=True, decode_strings=False)
            return request

        if request.query_state():
            vars(infer)["restore"] = request.reset_state
        return infer

    def queue(self, inputs: dict[str, Any], requests: int) -> Driver:
        run = async_queue(
            self._compiled, requests, lambda port: _CALLING["tensor_of"](_array_for(port, inputs))
        )
        return lambda more, note: run(more, lambda request: note(request.latency))

    def outputs(self, result: Any) -> Any:
        return list(map(_CALLING["array_of"], result.output_tensors))

    def counters(self) -> list[int]:
        assert self._request
        return [entry.real_time // _MICROSECOND for entry in self._request.profiling_info]

    def save_compiled(self, xml: str) -> None:
        assert self._compiled
        ov.serialize(self._compiled.get_runtime_model(), xml, xml + ".bin")

    def save_executed(self, xml: str) -> list[str]:
        """Writes the graph that runs, and returns the names that `counters` are for."""
        assert self._request
        self.save_compiled(xml)
        return [entry.node_name for entry in self._request.profiling_info]
