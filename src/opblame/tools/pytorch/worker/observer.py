"""Chooses which real calls of a user's program are profiled, and writes their profiles.

A bin's first call is traced, since there may be no second. Its second, fourth, eighth and so on are only
timed, for as long as that costs little. One call is profiled at a time, and none while the program's own
profiler is on: PyTorch has only one, and ours would empty theirs.
"""

from __future__ import annotations

import gc
import json
import os
import sys
import threading
from typing import TYPE_CHECKING, Any

import torch

from . import private
from .compiler import Compiler
from .observation import Observation
from .options import Options
from .profiler import is_ours

if TYPE_CHECKING:
    from opblame.runtime.hook import kept_files, log_layout
    from opblame.runtime.hook.recorder import Call, Recorder
else:
    from _opblame_hook import kept_files, log_layout

_MAX_SHARE_FOR_TIMING = 0.03
"""No further call of a bin is timed once the hook has added this share to its calls."""
_MIN_TIMED_CALLS = 3
"""This many are timed whatever they cost, since `diff` needs them for a verdict."""
_FREE_TRACING_NS = 500_000_000
_MAX_SHARE_FOR_TRACING = 0.05
"""Once tracing has taken that time and this share of all calls, a new bin waits until more have been made."""
_MAX_EAGER_ATTEMPTS = 8
"""After this many attempts that were given up, a bin is traced only when it is due."""
_MAX_WAIT_SECONDS = 30


class _BinState:
    def __init__(self) -> None:
        self.attempts = 0
        self.profiles = 0
        self.is_closed = False
        """Another process profiles it, or its calls are too long."""


class Observer:
    """A process has one."""

    def __init__(self, recorder: Recorder, hook_file: str) -> None:
        self.compilations = 0
        self._recorder = recorder
        self._hook_file = hook_file
        self._compiler: Compiler | None = None
        self._is_watching_dynamo = False
        self._own_profiler_is_on = False
        self._lock = threading.Lock()
        """It is held while a call is profiled."""
        self._current: Observation | None = None
        self._bins: dict[str, _BinState] = {}
        self._traced_phases: set[tuple[str, str]] = set()
        self._tracing_ns = 0
        private.before(private.PREPARE_PROFILE, self._on_profile_start)
        private.after(private.END_PROFILE, self._on_profile_end)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_anew)

    def _start_anew(self) -> None:
        self._lock = threading.Lock()
        self._current = None
        self._bins = {}

    def _on_profile_start(self, profile: Any, *_: Any, **__: Any) -> None:
        if is_ours(profile):
            return
        self._own_profiler_is_on = True
        if not self._stop_in_this_thread() and self._lock.acquire(timeout=_MAX_WAIT_SECONDS):
            self._lock.release()

    def _on_profile_end(self, _: Any, profile: Any, *__: Any) -> None:
        if not is_ours(profile):
            self._own_profiler_is_on = False

    def _stop_in_this_thread(self) -> bool:
        current = self._current
        if current is None or current.thread != threading.get_ident():
            return False
        current.stop()
        return True

    def _on_compilation(self, *_: Any, **__: Any) -> None:
        self.compilations += 1
        self._stop_in_this_thread()

    def watch_compiler(self, is_inductor: bool) -> None:
        """Is called when the program calls `torch.compile`."""
        self._stop_in_this_thread()
        if not self._is_watching_dynamo:
            self._is_watching_dynamo = True
            private.before(private.COMPILATION_START, self._on_compilation)
        if is_inductor and self._compiler is None:
            self._compiler = Compiler(watch=True, with_passes=self._recorder.with_passes, skip=False)
            Options().bypass_cache()
            self._recorder.note(
                "Inductor ran without its cache of graphs, so compiling may have taken longer"
            )

    def _may_trace(self, call: Call, state: _BinState, all_calls_ns: int) -> bool:
        if state.attempts >= _MAX_EAGER_ATTEMPTS and not call.bin.is_due():
            return False
        if (call.model.key, call.shapes.phase) not in self._traced_phases:
            return True
        return self._tracing_ns < _FREE_TRACING_NS + _MAX_SHARE_FOR_TRACING * all_calls_ns

    def _may_time(self, call: Call, state: _BinState) -> bool:
        numbers = call.bin.numbers
        is_cheap = numbers[log_layout.BIN_HOOK_NS] <= _MAX_SHARE_FOR_TIMING * numbers[log_layout.TOTAL_NS]
        return state.profiles == 1 or (call.bin.is_due() and (is_cheap or state.profiles <= _MIN_TIMED_CALLS))

    def start(self, call: Call, all_calls_ns: int) -> Observation | None:
        """Returns an observation if this call is to be profiled. `end` must follow."""
        state = self._bins.get(call.bin.name)
        if state is None:
            state = self._bins[call.bin.name] = _BinState()
        if state.is_closed:
            return None
        is_traced = not state.profiles
        if not (self._may_trace(call, state, all_calls_ns) if is_traced else self._may_time(call, state)):
            return None
        if is_traced and self._file(call, 0).exists():
            state.is_closed = True
            return None
        if not self._lock.acquire(blocking=False):
            return None
        try:
            if self._own_profiler_is_on or torch.autograd._profiler_enabled():
                self._recorder.note("calls under the program's own profiler are timed, but not profiled")
            else:
                state.attempts += 1
                self._current = Observation(self._compiler, is_traced)
        finally:
            if self._current is None:
                self._lock.release()
        return self._current

    def _file(self, call: Call, number: int) -> Any:
        """A bin has one traced call in all processes, and the timed ones of each."""
        name = f"{self._recorder.log.name}-{number}" if number else "traced"
        return self._recorder.kept.folder / f"{call.bin.name}-{name}{kept_files.PROFILE_SUFFIX}"

    def end(self, observation: Observation, call: Call, outcome: tuple[Any, Any, Any] | None) -> None:
        """Writes the profile. `outcome` is the model, its inputs and its result, if the call is of use."""
        if observation is not self._current:  # The call has forked, and this is the child.
            observation.stop()
            return
        was_collecting = gc.isenabled()
        gc.disable()  # Our many short-lived objects would set off a search of the program's whole heap.
        try:
            is_whole = observation.is_running
            observation.stop()
            if observation.is_too_long:
                self._bins[call.bin.name].is_closed = True
                self._recorder.note("a call that runs too much Python is timed, but not profiled")
            if is_whole and outcome:
                self._write(observation, call, outcome)
        finally:
            if self._compiler:
                self._compiler.log.clear()
            self._current = None
            self._lock.release()
            if was_collecting:
                gc.enable()

    def _write(self, observation: Observation, call: Call, outcome: tuple[Any, Any, Any]) -> None:
        state = self._bins[call.bin.name]
        state.is_closed = True  # It stays so if the writing fails.
        profile = {
            **observation.describe(*outcome, self._hook_file),
            "size": call.size,
            "shapes": call.shapes,
            "process": self._recorder.log.name,
            "folder": sys.path[0] or os.getcwd(),  # noqa: PTH109
            "versions": {"python": sys.version.split()[0], "torch": str(torch.__version__)},
        }
        self._recorder.kept.write(self._file(call, state.profiles).name, json.dumps(profile).encode())
        self._traced_phases.add((call.model.key, call.shapes.phase))
        state.profiles += 1
        state.is_closed = False

    def add_tracing_time(self, nanoseconds: int) -> None:
        """Counts what a traced call has cost."""
        self._tracing_ns += nanoseconds

    @property
    def has_compiler(self) -> bool:
        """Says whether graphs are timed, by timers that every thread shares."""
        return self._compiler is not None
