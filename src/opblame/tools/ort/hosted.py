"""Runs ONNX Runtime inside a worker. See `host/server.py` for what this file may use."""

from __future__ import annotations

import contextlib
import mmap
import os
import re
import runpy
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

_STANDALONE = runpy.run_path(str(Path(__file__).with_name("standalone.py")))
_LOG_ONLY_ERRORS = 3
_WEIGHTS_FILE = "optimised-weights.bin"
"""A saved graph's weights go into this file, which is a link to the null device where links can be made."""
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_SHARED_LIBRARY = re.compile(r"\.(so|pyd|dll|dylib)\b")
_ENTRY_PREFIXES = (b"session", b"optimization", b"mlas", b"ep")
_PROBE_RUNS = 4
_CLOCK_READINGS = 5


def _entry_keys_in(library: Path) -> set[bytes]:
    """Returns the C strings of a library that look like keys of configuration entries."""
    keys: set[bytes] = set()
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as code:
        for prefix in _ENTRY_PREFIXES:
            keys.update(re.findall(prefix + rb"\.[a-z0-9_.]+(?=\0)", code))
    return keys


def _session_options(settings: dict[str, Any]) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = _LOG_ONLY_ERRORS
    for name, value in settings["attributes"].items():
        attribute_type = type(getattr(options, name))  # A number may stand for a bool or an enum.
        setattr(options, name, attribute_type(value))
    for key, value in settings["entries"].items():
        options.add_session_config_entry(key, value)
    for library in settings["libraries"]:
        options.register_custom_ops_library(library)
    for name, size in settings["sizes"].items():
        options.add_free_dimension_override_by_name(name, size)
    return options


def _open_session(model: str, settings: dict[str, Any], profile: str | None, save: str | None) -> Any:
    """Opens a session. `profile` is the prefix of its profile's file, and `save` the file for its graph."""
    options = _session_options(settings)
    source: str | bytes = model
    if settings.get("data_folder"):  # The entry counts only for a model that comes from memory.
        options.add_session_config_entry(_DATA_FOLDER, settings["data_folder"])
        source = Path(model).read_bytes()
    if profile:
        options.enable_profiling = True
        options.profile_file_prefix = profile
    if save:
        options.optimized_model_filepath = save
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", _WEIGHTS_FILE
        )
        with contextlib.suppress(OSError):
            Path(save).with_name(_WEIGHTS_FILE).symlink_to(os.devnull)
    try:
        providers = [tuple(provider) for provider in settings["providers"]]
        session = ort.InferenceSession(source, options, providers=providers, enable_fallback=0)
    finally:
        if save:
            Path(save).with_name(_WEIGHTS_FILE).unlink(missing_ok=True)
    session.disable_fallback()
    return session


def _monotonic_minus_real_ns() -> int:
    """Returns the offset between the two clocks, from the quickest of a few readings."""
    readings = []
    for _ in range(_CLOCK_READINGS):
        before = time.monotonic_ns()
        real = time.time_ns()
        after = time.monotonic_ns()
        readings.append((after - before, (before + after) // 2 - real))
    _, offset = min(readings)
    return offset


class Runtime:
    """Holds one session. The parent process calls its methods by name."""

    def __init__(self) -> None:
        self._session: Any = None
        self._probe: Any = None
        self._read_outputs: Any = None
        self._shares_cache = False

    def about(self) -> dict[str, Any]:
        """Returns the version, and the providers and optimisation levels that it has."""
        levels = sorted(int(level) for level in ort.GraphOptimizationLevel.__members__.values())
        return {"version": ort.__version__, "providers": ort.get_available_providers(), "levels": levels}

    def known_entries(self) -> list[str]:
        """Returns this build's configuration keys. It has no list of them, but its libraries spell each."""
        keys: set[bytes] = set()
        for path in Path(ort.__file__).with_name("capi").iterdir():
            if _SHARED_LIBRARY.search(path.name):
                keys |= _entry_keys_in(path)
        return sorted(key.decode() for key in keys)

    def load(self, model: str, settings: dict[str, Any], profile: str | None, save: str | None) -> None:
        """Replaces the session with a new one."""
        self._session = None  # This frees the old one first.
        self._session = _open_session(model, settings, profile, save)
        self._shares_cache = settings["shares_cache"]

    def save(self, model: str, settings: dict[str, Any], save: str) -> None:
        """Writes the optimised graph, and keeps no session for it."""
        # Packing the weights comes after the graph is final, and would copy them all.
        entries = {**settings["entries"], "session.disable_prepacking": "1"}
        _open_session(model, {**settings, "entries": entries}, None, save)

    def load_probe(self, model: str) -> None:
        """Loads the chain of empty launches beside the model, with no optimiser, which would remove it."""
        options = ort.SessionOptions()
        options.log_severity_level = _LOG_ONLY_ERRORS
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        self._probe = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def time_probe(self) -> float:
        """Returns the milliseconds of a typical run, without the first, which finds the caches cold."""
        feed = {value.name: np.zeros(value.shape, np.float32) for value in self._probe.get_inputs()}
        seconds = timeit.repeat(lambda: self._probe.run(None, feed), number=1, repeat=_PROBE_RUNS)
        return float(np.median(seconds[1:])) * 1e3

    def providers(self) -> Any:
        """Returns the providers that the session could start."""
        assert self._session
        return self._session.get_providers()

    def caller(self, inputs: dict[str, Any]) -> Any:
        """Returns a function that makes one inference on these inputs."""
        infer, self._read_outputs = _STANDALONE["bind_inputs"](self._session, inputs, self._shares_cache)
        return infer

    def outputs(self, result: Any) -> Any:
        """Returns the arrays of an inference's result."""
        return self._read_outputs(result)

    def end_profile(self) -> tuple[str, int]:
        """Returns the profile's file, and its start on the samples' clock. The profiler uses real time."""
        assert self._session
        start_ns = self._session.get_profiling_start_time_ns() + _monotonic_minus_real_ns()
        return self._session.end_profiling(), start_ns
