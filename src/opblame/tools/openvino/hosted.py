"""Runs OpenVINO inside a worker. See `host/server.py` for what this file may use."""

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

_STANDALONE = runpy.run_path(str(Path(__file__).with_name("standalone.py")))
_MICROSECOND = timedelta(microseconds=1)
_REPORTED_PROPERTIES = (
    "INFERENCE_NUM_THREADS",
    "NUM_STREAMS",
    "INFERENCE_PRECISION_HINT",
    "PERFORMANCE_HINT",
)


def _value_for(port: Any, by_input_name: dict[str, Any]) -> Any:
    """Looks a model's input up by any name of its tensor, or else by that of its layer."""
    names = (*port.get_names(), port.get_node().get_friendly_name())
    return next(by_input_name[name] for name in names if name in by_input_name)


def _tensor_for(port: Any, inputs: dict[str, Any]) -> Any:
    return _STANDALONE["to_tensor"](_value_for(port, inputs))


def _property_text(value: Any) -> str:
    """Returns a type or an enum by its name, and any other value as Python prints it."""
    if isinstance(value, ov.Type):
        return str(value.get_type_name())
    return str(getattr(value, "name", value))


def async_queue(
    compiled: Any, requests: int, tensor_for: Callable[[Any], Any]
) -> Callable[[Callable[[], bool], Callable[[Any], None]], None]:
    """Returns a function that keeps `requests` inferences in flight.

    It starts new ones while `should_continue` says so, and hands each that has ended to `on_finished`.
    """
    queue = ov.AsyncInferQueue(compiled, requests)
    for index in range(len(queue)):
        for port in compiled.inputs:
            queue[index].set_tensor(port, tensor_for(port))
    keeps_state = bool(queue[0].query_state())

    def run(should_continue: Callable[[], bool], on_finished: Callable[[Any], None]) -> None:
        # No Python callback: OpenVINO's thread needs the GIL to drop one, while freeing the model holds it.
        started: set[int] = set()
        while True:
            idle = queue.get_idle_request_id()
            if idle in started:
                started.remove(idle)
                on_finished(queue[idle])
            if not should_continue():
                break
            if keeps_state:
                queue[idle].reset_state()
            queue.start_async()
            started.add(idle)
        queue.wait_all()
        for index in started:
            on_finished(queue[index])

    return run


class Runtime:
    """Holds one model. The parent process calls its methods by name."""

    def __init__(self) -> None:
        self._core = ov.Core()
        self._model: Any = None
        self._reshape_failed = False
        self._compiled: Any = None
        self._request: Any = None

    def about(self) -> dict[str, Any]:
        """Returns the version, without the number of its build."""
        return {"version": ov.get_version().partition("-")[0]}

    def devices(self) -> Any:
        """Returns the names of the devices that OpenVINO finds."""
        return self._core.available_devices

    def extend(self, libraries: list[str]) -> None:
        """Loads libraries of custom ops."""
        for library in libraries:
            self._core.add_extension(library)

    def read(self, model: str, weights: str | None, shapes: dict[str, list[int]] | None) -> None:
        """Reads the model, and fixes its dynamic inputs to `shapes` if those are given and it can."""
        self._model = self._core.read_model(model, weights) if weights else self._core.read_model(model)
        self._reshape_failed = False
        ports = self._model.inputs
        if shapes is None or not any(port.partial_shape.is_dynamic for port in ports):
            return
        try:
            self._model.reshape({port: ov.PartialShape(_value_for(port, shapes)) for port in ports})
        except RuntimeError:
            self.read(model, weights, None)
            self._reshape_failed = True

    def save(self, xml: str, weights: str) -> None:
        """Writes the model as OpenVINO has read it."""
        ov.serialize(self._model, xml, weights)

    def load(self, device: str, config: dict[str, str], environment: dict[str, str]) -> None:
        """Compiles the model. The variables of `environment` are set only meanwhile."""
        self.unload()
        os.environ.update(environment)
        try:
            self._compiled = self._core.compile_model(self._model, device, config)
        finally:
            for name in environment:
                del os.environ[name]

    def unload(self) -> None:
        """Frees the compiled model."""
        self._compiled = self._request = None

    def trace(self, device: str, config: dict[str, str], folder: str) -> None:
        """Compiles the model with a snapshot after each pass. OpenVINO writes into the working folder."""
        previous_folder = Path.cwd()
        os.chdir(folder)
        os.environ["OV_ENABLE_SERIALIZE_TRACING"] = "1"
        try:
            self._core.compile_model(self._model, device, config)
        finally:
            del os.environ["OV_ENABLE_SERIALIZE_TRACING"]
            os.chdir(previous_folder)

    def settings(self) -> dict[str, Any]:
        """Returns the properties that OpenVINO chose, whether reshaping failed, and the number of states."""
        assert self._compiled
        assert self._request
        properties = {}
        for name in _REPORTED_PROPERTIES:
            try:
                value = self._compiled.get_property(name)
            except (RuntimeError, TypeError):
                continue
            properties[name] = _property_text(value)
        return {
            "properties": properties,
            "reshape_failed": self._reshape_failed,
            "variables": len(self._request.query_state()),
        }

    def caller(self, inputs: dict[str, Any]) -> Any:
        """Returns a function that makes one inference on these inputs."""
        assert self._compiled
        request = self._request = self._compiled.create_infer_request()
        for port in self._compiled.inputs:
            request.set_tensor(port, _tensor_for(port, inputs))

        def infer() -> Any:
            request.infer(share_outputs=True, decode_strings=False)
            return request

        if request.query_state():
            # The server calls this before each inference.
            vars(infer)["restore"] = _STANDALONE["state_restorer"](request, inputs)
        return infer

    def queue(self, inputs: dict[str, Any], requests: int) -> Driver | None:
        """Returns a function that runs `requests` inferences at a time on OpenVINO's own queue.

        It returns None if the inputs have state, which a thread of its own must set for each request.
        """
        if any(name.startswith(_STANDALONE["STATE_PREFIX"]) for name in inputs):
            return None
        run = async_queue(self._compiled, requests, lambda port: _tensor_for(port, inputs))

        def drive(should_continue: Callable[[], bool], note_latency: Callable[[float], None]) -> None:
            run(should_continue, lambda request: note_latency(request.latency))

        return drive

    def outputs(self, result: Any) -> Any:
        """Returns the arrays of an inference's result."""
        return list(map(_STANDALONE["to_array"], result.output_tensors))

    def counters(self) -> list[int]:
        """Returns each layer's mean time so far, in whole microseconds."""
        assert self._request
        return [entry.real_time // _MICROSECOND for entry in self._request.profiling_info]

    def save_compiled(self, xml: str) -> None:
        """Writes the execution graph."""
        assert self._compiled
        ov.serialize(self._compiled.get_runtime_model(), xml, xml + ".bin")

    def save_executed(self, xml: str) -> list[str]:
        """Writes the graph that runs, and returns the names that `counters` are for."""
        assert self._request
        self.save_compiled(xml)
        return [entry.node_name for entry in self._request.profiling_info]
