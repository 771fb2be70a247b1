"""Logs the inferences of a user's program. See `runtime/hook/__init__.py` for what this file may use.

An asynchronous inference gets no callback of ours, which would need the GIL in OpenVINO's threads. Its
request knows how long it took, and is asked when the program waits for it, uses it again or lets it go.
"""

from __future__ import annotations

import atexit
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import openvino as ov

if TYPE_CHECKING:
    from opblame.runtime.hook import call_shapes, loading, patching
    from opblame.runtime.hook.recorder import Call, Model, Recorder
else:
    from _opblame_hook import call_shapes, loading, patching

_standalone = loading.import_beside(__file__, "standalone")
_models = loading.import_beside(__file__, "hook_models")

_REQUESTS = "_opblame_requests"
"""A request or a queue has our `_Request` for each of its requests under this attribute."""
_NS_PER_MS = 1_000_000


def _port_name(port: Any) -> str:
    return str(port.get_any_name() if port.get_names() else port.get_node().get_friendly_name())


class _Compiled:
    """A compiled model. What its state is like is learnt from the first request that runs."""

    def __init__(self, model: Model, ports: Any) -> None:
        self.model = model
        self.names = [_port_name(port) for port in ports]
        self.positions = {name: index for index, port in enumerate(ports) for name in port.get_names()}
        self.positions.update({name: index for index, name in enumerate(self.names)})
        self.roles: call_shapes.InputRoles | None = None
        self.growing_axis: int | None = None
        """Its state gets longer along this axis with each call."""

    def learn_state(self, request: Any) -> call_shapes.InputRoles:
        """Returns the roles of the inputs. State that starts empty beyond its batch is a cache."""
        if self.roles is None:
            shapes = [list(variable.state.shape) for variable in request.query_state()[:1]]
            if shapes and 0 in shapes[0][1:]:
                self.growing_axis = shapes[0].index(0, 1)
            keeps_cache = self.growing_axis is not None or (bool(shapes) and "input_ids" in self.names)
            self.roles = call_shapes.InputRoles(self.names, keeps_cache)
        return self.roles

    def by_position(self, inputs: Any) -> dict[int, Any]:
        """Returns the inputs of a call, in whichever form they were given, by their positions."""
        if inputs is None:
            return {}
        if hasattr(inputs, "items"):
            return {self._position(key): value for key, value in inputs.items()}
        is_one_per_input = isinstance(inputs, tuple) or (isinstance(inputs, list) and len(self.names) > 1)
        if isinstance(inputs, list) and inputs and hasattr(inputs[0], "shape") and len(inputs) == 1:
            is_one_per_input = True
        return dict(enumerate(inputs)) if is_one_per_input else {0: inputs}

    def _position(self, key: Any) -> int:
        if isinstance(key, int):
            return key
        if not isinstance(key, str):
            key = _port_name(key)
        return self.positions.get(key, -1)


class _Running(NamedTuple):
    call: Call
    start: int


class _Request:
    """What we know of one infer request."""

    def __init__(self, compiled: _Compiled) -> None:
        self.compiled = compiled
        self.running: _Running | None = None
        self.position = 0
        """It has been given this many tokens since its state was reset."""
        self.resets_seen = -1

    def settle(self, request: Any) -> None:
        """Logs its asynchronous inference, if that has ended. Until then, its latency is negative."""
        running = self.running
        if running and request.latency > 0:
            self.running = None
            running.call.finish(running.start, running.start + int(request.latency * _NS_PER_MS))


def _array_of(value: Any) -> Any:
    return _standalone.to_array(value) if isinstance(value, ov.Tensor) else np.asarray(value)


def _settle_all(owner: Any, *_: Any, **__: Any) -> None:
    is_queue = isinstance(owner, ov.AsyncInferQueue)
    for index, known in enumerate(vars(owner).get(_REQUESTS, ())):
        if known.running:
            known.settle(owner[index] if is_queue else owner)


class _Hook:
    """Follows each compiled model into its requests and queues."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.models = _models.Models(recorder)
        self._compiled: WeakKeyDictionary[Any, _Compiled] = WeakKeyDictionary()
        self._asynchronous: WeakKeyDictionary[Any, None] = WeakKeyDictionary()
        self._resets = 0

    def on_compiled(
        self,
        compiled: Any,
        core: Any,
        model: Any,
        device_name: Any = None,
        config: Any = None,
        *,
        weights: Any = None,
    ) -> None:
        logged = self.models.compiled(compiled, core, model, device_name, config, weights)
        self._compiled[compiled] = _Compiled(logged, compiled.inputs)

    def _known(self, compiled: Any) -> _Compiled:
        if compiled not in self._compiled:
            model = self.models.without_source([*compiled.inputs, *compiled.outputs])
            self._compiled[compiled] = _Compiled(model, compiled.inputs)
        return self._compiled[compiled]

    def on_request(self, request: Any, compiled: Any) -> None:
        vars(request)[_REQUESTS] = [_Request(self._known(compiled))]

    def on_queue(self, _: None, queue: Any, model: Any, jobs: int = 0) -> None:
        vars(queue)[_REQUESTS] = [_Request(self._known(model)) for _ in range(len(queue))]

    def on_queue_item(self, request: Any, queue: Any, i: int) -> None:
        """A queue makes a new object for a request each time that it is asked for one."""
        vars(request)[_REQUESTS] = [vars(queue)[_REQUESTS][i]]

    def on_model_of_request(self, compiled: Any, request: Any) -> None:
        if _REQUESTS in vars(request):
            self._compiled[compiled] = vars(request)[_REQUESTS][0].compiled

    def on_reset(self, *_: Any) -> None:
        self._resets += 1

    def _request(self, request: Any) -> _Request:
        if _REQUESTS not in vars(request):
            self.on_request(request, request.get_compiled_model())
        known: _Request = vars(request)[_REQUESTS][0]
        return known

    def _context(self, known: _Request, request: Any) -> int:
        """Counts the tokens of a model without a mask. A variable that is reset does not say whose it is."""
        axis = known.compiled.growing_axis
        if axis is not None and known.resets_seen != self._resets:
            known.resets_seen = self._resets
            known.position = request.query_state()[0].state.shape[axis]
        return known.position

    def begin(self, request: Any, inputs: Any = None, *_: Any, **__: Any) -> Call | None:
        known = self._request(request)
        known.settle(request)
        if known.running:  # OpenVINO is about to refuse the call.
            return None
        compiled = known.compiled
        roles = compiled.learn_state(request)
        given = compiled.by_position(inputs)

        def value_of(name: str) -> Any:
            position = compiled.positions[name]
            return given[position] if position in given else request.get_input_tensor(position)

        def shape_of(name: str) -> tuple[int, ...]:
            value = value_of(name)
            return tuple(value.shape) if hasattr(value, "shape") else np.shape(value)

        counts_tokens = roles.is_decoder and not roles.mask and not roles.cache
        shapes = roles.shapes(shape_of, self._context(known, request) if counts_tokens else None)
        if counts_tokens:
            known.position += (*shapes.inputs[0][1], 1, 1)[1]

        def read_inputs() -> dict[str, Any]:
            arrays = {name: _array_of(value_of(name)) for name in compiled.names}
            state = {variable.name: variable.state for variable in request.query_state()}
            if all(tensor.size for tensor in state.values()):
                arrays.update({_standalone.STATE_PREFIX + name: _array_of(state[name]) for name in state})
            return arrays

        call = self._recorder.begin(compiled.model, shapes)
        call.keep_inputs(read_inputs)
        return call

    def begin_async(self, request: Any, inputs: Any = None, *_: Any, **__: Any) -> Any:
        call = self.begin(request, inputs)
        return call and (self._request(request), call)

    def begin_in_queue(self, queue: Any, inputs: Any = None, *_: Any, **__: Any) -> Any:
        """Waits for an idle request, as the queue itself is about to. It will take the same one."""
        return self.begin_async(queue[queue.get_idle_request_id()], inputs)

    def on_started(self, begun: Any, start: int, end: int, result: None, args: Any, kwargs: Any) -> None:
        if begun:
            known, call = begun
            known.running = _Running(call, start)
            self._asynchronous[args[0]] = None

    def settle_remaining(self) -> None:
        for owner in list(self._asynchronous):
            _settle_all(owner)


def install(recorder: Recorder) -> None:
    """Patches OpenVINO."""
    hook = _Hook(recorder)
    patcher = patching.Patcher(recorder)
    patcher.loading(ov.Core, "read_model", hook.models.on_read)
    patcher.loading(ov.Core, "compile_model", hook.on_compiled)
    patcher.after(ov.Core, "set_property", hook.models.on_property)
    patcher.after(ov.Core, "add_extension", hook.models.on_extension)
    patcher.after(ov.CompiledModel, "create_infer_request", hook.on_request)
    patcher.after(ov.InferRequest, "get_compiled_model", hook.on_model_of_request)
    patcher.after(ov.InferRequest, "reset_state", hook.on_reset)
    patcher.after(ov._pyopenvino.VariableState, "reset", hook.on_reset)
    patcher.after(ov.AsyncInferQueue, "__init__", hook.on_queue)
    patcher.after(ov.AsyncInferQueue, "__getitem__", hook.on_queue_item)

    patcher.inference(ov.InferRequest, "infer", hook.begin)
    for owner, begin in ((ov.InferRequest, hook.begin_async), (ov.AsyncInferQueue, hook.begin_in_queue)):
        patcher.around(owner, "start_async", begin, hook.on_started, lambda begun: begun[1].fail())
        for name in ("wait", "wait_for", "wait_all"):
            patcher.after(owner, name, lambda _, *args, **kwargs: _settle_all(*args))
        owner.__del__ = lambda self, attempt=recorder.attempt: attempt(_settle_all, self)
    atexit.register(recorder.attempt, hook.settle_remaining)
