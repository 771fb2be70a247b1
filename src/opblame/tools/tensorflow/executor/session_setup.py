"""Imports TensorFlow, and gives a session threads of its own."""

import ctypes
import os
import threading
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from opblame.model.errors import ExecutorError, install_extra

_SHARED_POOL_SYMBOL = "_ZN10tensorflow11LocalDevice22use_global_threadpool_E"
"""This is the linker's name for `tensorflow::LocalDevice::use_global_threadpool_`."""
_shared_pool_lock = threading.Lock()


@cache
def import_tensorflow() -> Any:
    """Returns the module `tensorflow`, or raises an error that says how to install it."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # It would log each error that it also raises.
    try:
        return import_module("tensorflow")
    except ImportError as error:
        raise ExecutorError(f"the executor needs TensorFlow: {error}", install_extra("tf")) from error


@cache
def _shared_pool_flag() -> ctypes.c_bool:
    """Returns TensorFlow's flag that makes all sessions share the first one's intra-op pool.

    A session that is made while the flag is off gets its own pool. The environment variable for this is only
    the fallback: it is read once, so it comes too late where the caller has used TensorFlow.
    """
    library_folder = Path(import_tensorflow().sysconfig.get_lib())
    for library in library_folder.glob("libtensorflow_framework.*"):
        try:
            return ctypes.c_bool.in_dll(ctypes.CDLL(str(library)), _SHARED_POOL_SYMBOL)
        except (OSError, ValueError):
            continue
    os.environ["TF_OVERRIDE_GLOBAL_THREADPOOL"] = "1"
    return ctypes.c_bool()


def plain_session(graph: Any, threads: int) -> Any:
    """Returns a session that runs on the CPU, and does not optimise the graph."""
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
    with _shared_pool_lock:
        flag = _shared_pool_flag()
        was_shared = flag.value
        flag.value = False
        try:
            return v1.Session(graph=graph, config=config)
        finally:
            flag.value = was_shared
