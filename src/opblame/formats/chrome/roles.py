"""What an event of a trace stands for, in the spellings of each producer and release."""

import re
from enum import Enum, auto
from functools import lru_cache


class Role(Enum):
    OP = auto()
    """An op of PyTorch. It holds the time of the ops that it calls."""
    KNOWN = auto()
    """A node of the model, or an instruction of XLA. It holds all inside it but others of its kind."""
    WRAPPER = auto()
    """A function that PyTorch lists among its ops, such as a compiled region. It is a scope."""
    ANNOTATION = auto()
    """A range that the program named. It is a scope."""
    MODULE = auto()
    """A scope whose own time is never work."""
    STEP = auto()
    OTHER = auto()
    DEVICE_WORK = auto()
    DEVICE_LAUNCH = auto()
    """The host's call that hands a kernel to a device."""
    IGNORED = auto()

    __hash__ = object.__hash__  # Enum's own is written in Python, and a trace has millions of events.


GENERATED_CODE = "CompiledFxGraph"
"""The range around Inductor's code. On a CPU, its own time is that of the fused kernels."""

_MODULE = "nn.Module: "
_OP_CATEGORIES = ("cpu_op", "operator")
_DEVICE_CATEGORY = re.compile(
    r"(\w+_)?(memcpy|memset)|((gpu|cuda|concurrent)_)?kernel|gpu_op|mtia_ccp_events"
)
_IGNORED_CATEGORY = re.compile(r"(?!glow)\w+_(runtime|driver|sync|user_annotation)|cudaruntime|overhead")
_DEVICE_CALL = re.compile(r"(cuda|cu|hip)[A-Z]")
_LAUNCH_CALL = re.compile(
    r"(cuda|cu|hip|musa|mc)\w*Launch(?!Host)\w*|clEnqueueNDRangeKernel|zeCommandListAppendLaunchKernel"
    r"|(ur|pi)EnqueueKernelLaunch"
)
_OP = re.compile(r"(?!prim::)\w+(\.\w+)*::|\w+Backward\d*$|triton_|graph_\d+_cpp_fused|cpp_fused")
_RUNS_A_GRAPH = re.compile(r"(CompiledFunction|DifferentiableGraph|CheckpointFunction)Backward")
_DEVICE_OP = re.compile(
    r"aten::_?(cudnn_(?!is_acceptable)|miopen_|mps_|(flash|efficient)_attention_forward$)|nccl:"
    r"|triton_(poi|red|per|tem|for|$)"
)
_NAMES_CACHED = 1 << 14


def is_device_op(name: str) -> bool:
    """Whether PyTorch runs an op of this name only on a device."""
    return bool(_DEVICE_OP.match(name))


@lru_cache(maxsize=_NAMES_CACHED)
def role_of(category: str, name: str) -> tuple[Role, str]:
    """Returns the event's role, and its name without what differs from one run to the next."""
    spelled = category.lower()
    if _DEVICE_CATEGORY.fullmatch(spelled):
        return Role.DEVICE_WORK, name
    if _LAUNCH_CALL.fullmatch(name):
        return Role.DEVICE_LAUNCH, name
    is_device_call = spelled == "runtime" and _DEVICE_CALL.match(name)
    if is_device_call or category == "Trace" or _IGNORED_CATEGORY.fullmatch(spelled):
        return Role.IGNORED, name
    if name.startswith("ProfilerStep#"):
        return Role.STEP, ""
    if name.startswith(f"## Call {GENERATED_CODE}"):
        return Role.WRAPPER, GENERATED_CODE
    if spelled in _OP_CATEGORIES:
        # Up to PyTorch 1.11, `record_function` has this category too.
        if graph := _RUNS_A_GRAPH.search(name):
            # The engine's event around it would only repeat its name in the scope.
            return Role.IGNORED if name.startswith("autograd::engine") else Role.WRAPPER, graph[0]
        return Role.OP if _OP.match(name) else Role.WRAPPER, name
    if spelled == "python_function":
        if name.startswith(_MODULE):
            return Role.MODULE, name.removeprefix(_MODULE)
        return Role.IGNORED, name
    if spelled == "user_annotation":
        return Role.ANNOTATION, name
    if name.endswith("(wait for completion)"):  # XLA's thread waits for those that run the thunks.
        return Role.MODULE, name
    if not category and name.startswith("aten::"):  # The profiler before Kineto writes no category.
        return Role.OP, name
    return Role.OTHER, name
