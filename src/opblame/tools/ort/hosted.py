"""ONNX Runtime inside a worker. See `host/server.py` for what this file may use."""

from __future__ import annotations

import mmap
import re
import runpy
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

_CALLING = runpy.run_path(str(Path(__file__).with_name("standalone.py")))
_QUIET = 3
_WEIGHTS = "optimised-weights.bin"


class Runtime:
    def about(self) -> dict[str, Any]:
        levels = sorted(int(level) for level in ort.GraphOptimizationLevel.__members__.values())
        return {"version": ort.__version__, "providers": ort.get_available_providers(), "levels": levels}

    def known_entries(self) -> list[str]:
        """The configuration keys of this very build. It has no list of them, but its libraries spell each."""
        found: set[bytes] = set()
        for path in Path(ort.__file__).with_name("capi").iterdir():
            if re.search(r"\.(so|pyd|dll|dylib)\b", path.name):
                with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as code:
                    for start in (b"session", b"optimization", b"mlas", b"ep"):
                        found.update(re.findall(start + rb"\.[a-z0-9_.]+(?=\0)", code))
        return sorted(key.decode() for key in found)

    def _open(self, model: str, settings: dict[str, Any], profile: str | None, save: str | None) -> Any:
        options = ort.SessionOptions()
        options.log_severity_level = _QUIET
        for name, value in settings["attributes"].items():
            setattr(options, name, type(getattr(options, name))(value))
        for key, value in settings["entries"].items():
            options.add_session_config_entry(key, value)
        for library in settings["libraries"]:
            options.register_custom_ops_library(library)
        for name, size in settings["sizes"].items():
            options.add_free_dimension_override_by_name(name, size)
        if profile:
            options.enable_profiling, options.profile_file_prefix = True, profile
        if save:
            options.optimized_model_filepath = save
            options.add_session_config_entry(
                "session.optimized_model_external_initializers_file_name", _WEIGHTS
            )
        try:
            providers = [tuple(provider) for provider in settings["providers"]]
            session = ort.InferenceSession(model, options, providers=providers, enable_fallback=0)
        finally:
            if save:
                Path(save).with_name(_WEIGHTS).unlink(missing_ok=True)
        session.disable_fallback()
        return session

    def load(self, model: str, settings: dict[str, Any], profile: str | None, save: str | None) -> None:
        self._session = None
        self._session = self._open(model, settings, profile, save)

    def save(self, model: str, settings: dict[str, Any], save: str) -> None:
        self._open(model, settings, None, save)

    def load_probe(self, model: str) -> None:
        """Beside the model. An optimiser would remove its ops."""
        options = ort.SessionOptions()
        options.log_severity_level = _QUIET
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        self._probe = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def time_probe(self) -> float:
        """The milliseconds of a typical run, without the first, which finds the caches cold."""
        feed = {value.name: np.zeros(value.shape, np.float32) for value in self._probe.get_inputs()}
        seconds = timeit.repeat(lambda: self._probe.run(None, feed), number=1, repeat=4)
        return float(np.median(seconds[1:])) * 1e3

    def providers(self) -> Any:
        assert self._session
        return self._session.get_providers()

    def caller(self, inputs: dict[str, Any]) -> Any:
        infer, self._read = _CALLING["bound"](self._session, inputs)
        return infer

    def outputs(self, result: Any) -> Any:
        return self._read(result)

    def end_profile(self) -> tuple[str, int]:
        """Its file, and its start on the samples' clock. The profiler's own is the real-time one."""
        assert self._session
        start = self._session.get_profiling_start_time_ns()
        pairs = [(time.monotonic_ns(), time.time_ns(), time.monotonic_ns()) for _ in range(5)]
        before, real, after = min(pairs, key=lambda pair: pair[2] - pair[0])
        return self._session.end_profiling(), start - real + (before + after) // 2
