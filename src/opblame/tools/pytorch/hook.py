"""Logs the calls of modules and of compiled functions in a user's program, and profiles a few in place.

Only the outermost calls count. See `runtime/hook/__init__.py` for what this file may use.
"""

from __future__ import annotations

import functools
import inspect
import threading
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from collections.abc import Callable

    from opblame.runtime.hook import loading, log_layout, patching
    from opblame.runtime.hook.recorder import Call, Recorder
else:
    from _opblame_hook import loading, log_layout, patching

_models = loading.import_beside(__file__, "hook_models")
_private = loading.import_beside(__file__, "worker.private")
_is_compiling = torch.compiler.is_compiling
_is_dynamo_compiling = torch.compiler.is_dynamo_compiling
"""This leaves out `torch.export`. It is quicker, which counts since each inner module asks it."""

_TRAINING_NOTE = "a module ran in training mode; any backward pass and optimiser step counts as outside"
_DEVICE_ALARM = "THE TIMES ARE THE HOST'S: a call on a device may end before its work, and is not profiled"


class _ThreadState(threading.local):
    is_inside = False
    """The thread is in a call of a model."""


class _Outermost:
    """One call that is being logged."""

    def __init__(self, target: Any, callee: Any, call: Call, args: Any, kwargs: Any) -> None:
        self.target = target
        self.callee = callee
        self.call = call
        self.args = args
        self.kwargs = kwargs
        self.observation: Any = None
        self.compilations = 0
        self.logged_ns = 0
        self.calls_before = 0
        """The counters had these values at its start."""


class _Hook:
    """Times each outermost call."""

    def __init__(self, recorder: Recorder) -> None:
        self.thread = _ThreadState()
        self._recorder = recorder
        self._callees = _models.Callees(recorder)
        self._observer = recorder.attempt(self._new_observer)
        self._all_calls_ns = 0
        self._started_calls = 0
        self._running: set[int] = set()

    def _new_observer(self) -> Any:
        self._values = loading.import_beside(__file__, "worker.values")
        return loading.import_beside(__file__, "worker.observer").Observer(self._recorder, __file__)

    def _begin(self, target: Any, args: Any, kwargs: Any) -> _Outermost | None:
        if _private.is_tracing():
            return None
        callee = self._callees.of(target)
        shapes, is_on_cpu = callee.shapes(args, kwargs)
        call = self._recorder.begin(callee.model, shapes)
        outermost = _Outermost(target, callee, call, args, kwargs)
        self._started_calls += 1
        outermost.calls_before = -1 if self._running else self._started_calls
        self._running.add(id(outermost))
        if getattr(target, "training", False) and torch.is_grad_enabled():
            self._recorder.note(_TRAINING_NOTE)
        if not is_on_cpu:
            self._recorder.note(_DEVICE_ALARM, is_alarm=True)
        elif self._observer:
            self._recorder.attempt(self._observe, outermost)
        outermost.logged_ns = self._recorder.thread.logged_ns
        return outermost

    def _observe(self, outermost: _Outermost) -> None:
        call = outermost.call
        outermost.compilations = self._observer.compilations
        if self._recorder.keeps_inputs:
            call.keep_inputs(lambda: self._arrays_of(outermost))
        outermost.observation = self._observer.start(call, self._all_calls_ns)

    def _arrays_of(self, outermost: _Outermost) -> dict[str, Any]:
        tensors = outermost.callee.all_tensors(outermost.args, outermost.kwargs)
        return {name: self._values.to_array(tensor) for name, tensor in tensors.items()}

    def _end_observation(self, outermost: _Outermost, results: list[Any]) -> None:
        """Has the profile written. `results` is empty if the call has raised an exception."""
        observation = outermost.observation
        is_alone = outermost.calls_before == self._started_calls
        outcome = None
        if results and (is_alone or not self._observer.has_compiler):
            inputs = outermost.callee.all_tensors(outermost.args, outermost.kwargs)
            outcome = _private.uncompiled(outermost.target), inputs, results[0]
        self._observer.end(observation, outermost.call, outcome)

    def _end(self, outermost: _Outermost, start: int, end: int, results: list[Any]) -> None:
        call = outermost.call
        self._running.discard(id(outermost))
        inner_ns = self._recorder.thread.logged_ns - outermost.logged_ns
        hook_ns = 0
        if outermost.observation:
            is_traced = outermost.observation.is_traced
            hook_ns = 0 if inner_ns else outermost.observation.tracing_ns  # The two may overlap.
            self._recorder.attempt(self._end_observation, outermost, results)
            outermost.observation = None  # Freeing its events takes time too.
            reading_ns = perf_counter_ns() - end
            hook_ns += reading_ns
            end += reading_ns
            if is_traced:
                self._observer.add_tracing_time(hook_ns)
        if not results:
            call.fail()
            return
        if self._observer and self._observer.compilations != outermost.compilations:
            call.bin.numbers[log_layout.COMPILING_NS] += end - start - inner_ns - hook_ns
        self._all_calls_ns += end - start
        call.finish(start, end, inner_ns, hook_ns)

    def call(self, target: Any, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Makes an outermost call. For a module, `args` starts with that."""
        attempt = self._recorder.attempt
        own_args = args[1:] if isinstance(target, torch.nn.Module) else args
        results = []
        outermost = attempt(self._begin, target, own_args, kwargs)
        start = perf_counter_ns()
        try:
            self.thread.is_inside = True
            if outermost and outermost.observation:
                results.append(outermost.observation.run(function, args, kwargs))
            else:
                results.append(function(*args, **kwargs))
            return results[0]
        except BaseException as error:
            patching.hide_own_frame(error)
            raise
        finally:
            end = perf_counter_ns()
            self.thread.is_inside = False
            if outermost:
                attempt(self._end, outermost, start, end, results)

    def wrap(self, function: Callable[..., Any], is_method: bool) -> Callable[..., Any]:
        """Returns `Module.__call__`, or a compiled function, as one whose calls are logged."""
        thread = self.thread
        under_dynamo = _private.is_under_dynamo

        @functools.wraps(function)
        def logged(*args: Any, **kwargs: Any) -> Any:
            if _is_dynamo_compiling():  # Dynamo is tracing this, and must find nothing else.
                return function(*args, **kwargs)
            try:
                if thread.is_inside or under_dynamo() or _is_compiling():
                    return function(*args, **kwargs)
                return self.call(args[0] if is_method else function, function, args, kwargs)
            except BaseException as error:
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise

        _private.hide_from_dynamo(logged, with_callees=False)
        return logged

    def wrap_compile(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """Returns a `torch.compile` that is watched. A module is logged anyway, and a function wrapped."""

        @functools.wraps(original)
        def compile_logged(*args: Any, **kwargs: Any) -> Any:
            if _is_compiling():
                return original(*args, **kwargs)
            if self._observer:
                is_inductor = kwargs.get("backend") in (None, "inductor")
                self._recorder.attempt(self._observer.watch_compiler, is_inductor)
            compiled = original(*args, **kwargs)
            model = args[0] if args else kwargs.get("model")
            if model is None or not inspect.isfunction(compiled):  # A decorator calls us again.
                return compiled
            return self._recorder.attempt(self.wrap, compiled, is_method=False) or compiled

        return compile_logged


def install(recorder: Recorder) -> None:
    """Patches PyTorch."""
    hook = _Hook(recorder)
    torch.nn.Module.__call__ = hook.wrap(torch.nn.Module.__call__, is_method=True)
    torch.compile = hook.wrap_compile(torch.compile)
