"""Logs the sessions of a user's program. See `runtime/hook/__init__.py` for what this file may use."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import math
from pathlib import Path
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import onnxruntime as ort

if TYPE_CHECKING:
    from opblame.runtime.hook import call_shapes, kept_files, loading, patching
    from opblame.runtime.hook.recorder import Call, Model, Recorder
else:
    from _opblame_hook import call_shapes, kept_files, loading, patching

_standalone = loading.import_beside(__file__, "standalone")

_ATTRIBUTES = (
    *("inter_op_num_threads", "execution_mode", "execution_order"),
    *("enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse", "use_deterministic_compute"),
)
_ENTRIES_THAT_WRITE_FILES = ("session.optimized_model_", "session.save_", "ep.context_", "session.collect_")
_IMPLICIT_PROVIDERS = ("CPUExecutionProvider", "AzureExecutionProvider")
_NUMPY_TYPES = (None, "f4", "u1", "i1", "u2", "i2", "i4", "i8", None, "?", "f2", "f8", "u4", "u8")
"""These are at the positions of ONNX's numbers for them."""


class _Session(NamedTuple):
    model: Model
    roles: call_shapes.InputRoles


class _Pointer(NamedTuple):
    """An input that was bound by its address."""

    address: int
    shape: tuple[int, ...]
    element_type: Any
    device: str


class _Binding:
    """What a program has bound. ONNX Runtime has no way to ask for it."""

    def __init__(self) -> None:
        self.inputs: dict[str, Any] = {}
        self.output_addresses: dict[str, int] = {}

    def options(self) -> list[tuple[str, str]]:
        """Returns the option for a replay, if an output is written into an input's memory."""
        addresses = set(map(_address_of, self.inputs.values()))
        is_shared = any(
            name.startswith("present") and address and address in addresses
            for name, address in self.output_addresses.items()
        )
        return [("cache", "shared")] if is_shared else []


def _address_of(value: Any) -> int:
    if isinstance(value, _Pointer):
        return value.address
    return int(value.data_ptr() if isinstance(value, ort.OrtValue) else value.ctypes.data)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], np.ndarray)


def _shape_of(value: Any) -> tuple[int, ...]:
    if isinstance(value, (np.ndarray, _Pointer)):
        return value.shape
    if isinstance(value, ort.OrtValue):
        return tuple(value.shape()) if value.is_tensor() else ()
    return (len(value),) if _is_sequence(value) else np.shape(value)


def _array_of(value: Any) -> Any:
    if isinstance(value, ort.OrtValue):
        return _standalone.to_array(value)
    if not isinstance(value, _Pointer):
        return np.asarray(value)
    element_type = value.element_type
    dtype = np.dtype(_NUMPY_TYPES[element_type] or "" if isinstance(element_type, int) else element_type)
    content = ctypes.string_at(value.address, math.prod(value.shape) * dtype.itemsize)
    return np.frombuffer(content, dtype).reshape(value.shape)


def _arrays_of(feed: Any) -> dict[str, Any]:
    arrays = {}
    for name, value in feed.items():
        if _is_sequence(value):
            arrays.update({f"{name}[{index}]": element for index, element in enumerate(value)})
        elif value is not None:
            arrays[name] = _array_of(value)
    return arrays


def _provider_options(session: Any, providers: Any, provider_options: Any) -> list[tuple[str, str]]:
    """Returns the providers that started, with the options that the program gave to the first."""
    started = [name for name in session.get_providers() if name not in _IMPLICIT_PROVIDERS]
    options = [("provider", name) for name in started]
    for position, provider in enumerate(providers or ()):
        if isinstance(provider, str):
            provider = provider, provider_options[position] if provider_options else {}
        if provider[0] in started[:1]:
            settings = provider[1].items()
            options += [(f"provider.{key}", str(value)) for key, value in settings if "stream" not in key]
    return options


class _Hook:
    """Knows the program's sessions, their options and their bindings."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._sessions: WeakKeyDictionary[Any, _Session] = WeakKeyDictionary()
        self._unlisted_options: WeakKeyDictionary[Any, list[tuple[str, str]]] = WeakKeyDictionary()
        """A `SessionOptions` has been given these, and cannot list them."""
        self._bindings: WeakKeyDictionary[Any, _Binding] = WeakKeyDictionary()

    # Options and sessions.

    def _add_option(self, options: Any, key: str, value: object) -> None:
        self._unlisted_options.setdefault(options, []).append((key, str(value)))

    def on_entry(self, _: None, options: Any, key: str, value: str) -> None:
        if not key.startswith(_ENTRIES_THAT_WRITE_FILES):
            self._add_option(options, f"entry.{key}", value)

    def on_dimension(self, _: None, options: Any, name: str, size: int) -> None:
        self._add_option(options, f"dim.{name}", size)

    def on_library(self, _: None, options: Any, path: str) -> None:
        self._add_option(options, "library", Path(path).absolute())

    def _session_options(self, given: Any) -> list[tuple[str, str]]:
        """Returns the options that differ from the defaults, as those of a setup."""
        if given is None:
            return []
        defaults = ort.SessionOptions()
        options = []
        if given.intra_op_num_threads:
            options.append(("threads", str(given.intra_op_num_threads)))
        if given.graph_optimization_level != defaults.graph_optimization_level:
            options.append(("opt", str(int(given.graph_optimization_level))))
        for name in _ATTRIBUTES:
            if getattr(given, name, None) != getattr(defaults, name, None):
                options.append((name, str(int(getattr(given, name)))))
        return options + self._unlisted_options.get(given, [])

    def on_session(
        self, _: None, session: Any, providers: Any, provider_options: Any, disabled_optimizers: Any = None
    ) -> None:
        options = self._session_options(session._sess_options_initial)
        options += _provider_options(session, providers, provider_options)
        if disabled_optimizers:
            disabled = ";".join(sorted(disabled_optimizers))
            options.append(("entry.optimization.disable_specified_optimizers", disabled))
        if session._model_path:
            model = self._model_of_file(Path(session._model_path).absolute(), options)
        else:
            model = self._model_of_bytes(session._model_bytes, session.get_modelmeta().graph_name, options)
        roles = call_shapes.InputRoles([value.name for value in session.get_inputs()])
        self._sessions[session] = _Session(model, roles)

    def _model_of_file(self, path: Path, options: list[tuple[str, str]]) -> Model:
        def describe(key: str) -> dict[str, Any]:
            file = self._recorder.kept.describe_file(path, key)
            return {"backend": "ort", "name": path.name, "options": options, "files": [file]}

        return self._recorder.model(
            ort, (str(path.resolve()), kept_files.file_stamp(path), options), describe
        )

    def _model_of_bytes(self, content: bytes, graph_name: str, options: list[tuple[str, str]]) -> Model:
        def describe(key: str) -> dict[str, Any]:
            description: dict[str, Any] = {
                "backend": "ort",
                "name": graph_name or "model",
                "options": options,
            }
            try:
                copy = self._recorder.kept.write(f"{key}.onnx", content)
            except (OSError, kept_files.NoRoom):
                return {**description, "problem": "there was no room for a copy of the model"}
            return {**description, "files": [kept_files.describe_own_file(copy)]}

        return self._recorder.model(ort, (hashlib.sha256(content).hexdigest(), options), describe)

    # Bindings.

    def _binding(self, binding: Any) -> _Binding:
        known = self._bindings.get(binding)
        if known is None:
            known = self._bindings[binding] = _Binding()
        return known

    def on_cpu_input(self, _: None, binding: Any, name: str, arr_on_cpu: Any) -> None:
        self._binding(binding).inputs[name] = arr_on_cpu

    def on_value_input(self, _: None, binding: Any, name: str, ortvalue: Any) -> None:
        self._binding(binding).inputs[name] = ortvalue

    def on_pointer_input(
        self,
        _: None,
        binding: Any,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Any,
        buffer_ptr: int,
    ) -> None:
        self._binding(binding).inputs[name] = _Pointer(buffer_ptr, tuple(shape), element_type, device_type)

    def on_value_output(self, _: None, binding: Any, name: str, ortvalue: Any) -> None:
        self._binding(binding).output_addresses[name] = ortvalue.data_ptr()

    def on_output(
        self,
        _: None,
        binding: Any,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Any = None,
        buffer_ptr: int | None = None,
    ) -> None:
        self._binding(binding).output_addresses[name] = buffer_ptr or 0

    def on_inputs_cleared(self, _: None, binding: Any) -> None:
        self._binding(binding).inputs.clear()

    def on_outputs_cleared(self, _: None, binding: Any) -> None:
        self._binding(binding).output_addresses.clear()

    # Calls. Their parameters have ONNX Runtime's names, since a program may give them by keyword.

    def _begin(self, session: Any, feed: Any) -> Call:
        model, roles = self._sessions[session]
        context = None
        if roles.is_decoder and "use_cache_branch" in feed and not _array_of(feed["use_cache_branch"]).all():
            context = 0  # A merged decoder is then given a cache that it does not read.
        shapes = roles.shapes(lambda name: _shape_of(feed.get(name)), context)
        return self._recorder.begin(model, shapes)

    def begin_run(self, session: Any, output_names: Any, input_feed: Any, *_: Any, **__: Any) -> Call:
        call = self._begin(session, input_feed)
        call.keep_inputs(lambda: _arrays_of(input_feed))
        return call

    def begin_run_with_values(
        self, session: Any, output_names: Any, input_dict_ort_values: Any, *_: Any, **__: Any
    ) -> Call:
        return self.begin_run(session, output_names, input_dict_ort_values)

    def begin_run_with_binding(self, session: Any, iobinding: Any, *_: Any, **__: Any) -> Call:
        binding = self._binding(iobinding)
        call = self._begin(session, binding.inputs)
        if not call.bin.is_due():
            return call
        if any(isinstance(value, _Pointer) and value.device != "cpu" for value in binding.inputs.values()):
            self._recorder.note("inputs that are bound by their address on a device cannot be kept")
        else:
            call.keep_inputs(lambda: _arrays_of(binding.inputs), binding.options)
        return call

    def wrap_run_async(self, original: Any) -> Any:
        """Returns a `run_async` whose call ends when its callback is called."""
        attempt = self._recorder.attempt

        @functools.wraps(original)
        def run_async(
            session: Any, output_names: Any, input_feed: Any, callback: Any, *args: Any, **kwargs: Any
        ) -> Any:
            call = attempt(self.begin_run, session, output_names, input_feed)
            if call is None:
                return original(session, output_names, input_feed, callback, *args, **kwargs)
            start = perf_counter_ns()

            def on_end(results: Any, user_data: Any, error: str) -> Any:
                if error:
                    attempt(call.fail)
                else:
                    attempt(call.finish, start, perf_counter_ns())
                return callback(results, user_data, error)

            return original(session, output_names, input_feed, on_end, *args, **kwargs)

        return run_async


def install(recorder: Recorder) -> None:
    """Patches ONNX Runtime."""
    hook = _Hook(recorder)
    patcher = patching.Patcher(recorder)
    patcher.after(ort.SessionOptions, "add_session_config_entry", hook.on_entry)
    patcher.after(ort.SessionOptions, "add_free_dimension_override_by_name", hook.on_dimension)
    patcher.after(ort.SessionOptions, "register_custom_ops_library", hook.on_library)

    patcher.after(ort.IOBinding, "bind_cpu_input", hook.on_cpu_input)
    patcher.after(ort.IOBinding, "bind_ortvalue_input", hook.on_value_input)
    patcher.after(ort.IOBinding, "bind_input", hook.on_pointer_input)
    patcher.after(ort.IOBinding, "bind_ortvalue_output", hook.on_value_output)
    patcher.after(ort.IOBinding, "bind_output", hook.on_output)
    patcher.after(ort.IOBinding, "clear_binding_inputs", hook.on_inputs_cleared)
    patcher.after(ort.IOBinding, "clear_binding_outputs", hook.on_outputs_cleared)

    session = ort.InferenceSession
    patcher.loading(session, "_create_inference_session", hook.on_session)
    patcher.inference(session, "run", hook.begin_run)
    patcher.inference(session, "run_with_ort_values", hook.begin_run_with_values)
    patcher.inference(session, "run_with_iobinding", hook.begin_run_with_binding)
    if hasattr(session, "run_async"):
        session.run_async = hook.wrap_run_async(session.run_async)
