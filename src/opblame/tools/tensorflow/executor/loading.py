"""Imports TensorFlow, and gives a session threads of its own."""

import ctypes
import os
import threading
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from opblame.model.errors import ExecutorError, install_extra

_SHARED_POOL = "_ZN10tensorflow11LocalDevice22use_global_threadpool_E"
_OWN_POOL = "TF_OVERRIDE_GLOBAL_THREADPOOL"
_creating = threading.Lock()


@cache
def import_tensorflow() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # It would log each error that it also raises.
    try:
        return import_module("tensorflow")
    except ImportError as error:
        raise ExecutorError(f"the executor needs TensorFlow: {error}", install_extra("tf")) from error


@cache
def _shared_pool_flag() -> ctypes.c_bool:
    """All sessions share the first one's intra-op pool, unless this flag is off while one is made.

    The environment variable for it is read once, so it comes too late where the caller has used TensorFlow.
    """
    for library in Path(import_tensorflow().sysconfig.get_lib()).glob("libtensorflow_framework.*"):
        try:
            return ctypes.c_bool.in_dll(ctypes.CDLL(str(library)), _SHARED_POOL)
        except (OSError, ValueError):
            continue
    os.environ[_OWN_POOL] = "1"
    return ctypes.c_bool()


def plain_session(graph: Any, threads: int) -> Any:
    """On the CPU, and with no optimisation of the graph."""
    v1 = import_tensorflow().compat.v1
    config = v1.ConfigProto(
        device_count={"GPU": 0},
        intra_op_parallelism_threads=threads or 1,
        inter_op_parallelism_threads=threads or -1,  # A negative number stands for the calling thread.
        use_per_session_threads=bool(threads),
        isolate_session_state=True,
    )
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    config.graph_options.optimizer_options.global_jit_level = v1.OptimizerOptions.OFF
    with _creating:
        flag = _shared_pool_flag()
        before, flag.value = flag.value, False
        try:
            return v1.Session(graph=graph, config=config)
        finally:
            flag.value = before
