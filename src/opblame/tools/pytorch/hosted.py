"""Runs PyTorch inside a worker. It only loads the package `worker`, which the environment need not have."""

from __future__ import annotations

import gc
import importlib
import importlib.util
import os
import sys
from pathlib import Path

_PACKAGE = "opblame_pytorch_worker"

os.environ["KINETO_LOG_LEVEL"] = "6"  # The profiler would otherwise log each start and stop.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

_spec = importlib.util.spec_from_file_location(_PACKAGE, Path(__file__).with_name("worker") / "__init__.py")
assert _spec
sys.modules[_PACKAGE] = importlib.util.module_from_spec(_spec)

gc.disable()  # It would find nothing to free in the import, and take a fifth of its time.
Runtime = importlib.import_module(f"{_PACKAGE}.runtime").Runtime
gc.enable()
