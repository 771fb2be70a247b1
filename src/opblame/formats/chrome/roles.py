"""Says what an event of a trace stands for, in the spellings of each producer and release."""

import re
from enum import Enum, auto
from functools import lru_cache


class Role(Enum):
    """How the time of an event is counted."""

    OP = auto()
    """An op of PyTorch. Its time includes the ops that it calls."""
    KNOWN = auto()
    """A node of the model, or an instruction of XLA. Its time includes all but other such events."""
    WRAPPER = auto()
    """A function that PyTorch lists among its ops, such as a compiled region. It is a scope."""
    ANNOTATION = auto()
    """A range that the program named. It is a scope."""
    MODULE = auto()
    """A scope whose self time is never work."""
    STEP = auto()
    """One step of the profiler, which is one inference."""
    OTHER = auto()
    DEVICE_WORK = auto()
    DEVICE_LAUNCH = auto()
    """The host's call that hands a kernel to a device."""
    IGNORED = auto()

    __hash__ = object.__hash__  # Enum's own is written in Python, and a trace has millions of events.


GENERATED_CODE = "CompiledFxGraph"
"""The range around Inductor's code. On a CPU, its self time is that of the fused kernels."""

_MODULE_PREFIX = "nn.Module: "
_OP_CATEGORIES = ("cpu_op", "operator")
_DEVICE_CATEGORY = re.compile(
    r"(\w+_)?(memcpy|memset)|((gpu|cuda|concurrent)_)?kernel|gpu_op|mtia_ccp_events"
)
_IGNORED_CATEGORY = re.compile(r"(?!glow)\w+_(runtime|driver|sync|user_annotation)|cudaruntime|overhead")
_DEVICE_API_CALL = re.compile(r"(cuda|cu|hip)[A-Z]")
_LAUNCH_CALL = re.compile(
    r"(cuda|cu|hip|musa|mc)\w*Launch(?!Host)\w*|clEnqueueNDRangeKernel|zeCommandListAppendLaunchKernel"
    r"|(ur|pi)EnqueueKernelLaunch"
)
_OP_NAME = re.compile(r"(?!prim::)\w+(\.\w+)*::|\w+Backward\d*$|triton_|graph_\d+_cpp_fused|cpp_fused")
"""Matches an op in a namespace, a backward function, or a kernel that Inductor generated."""
_BACKWARD_OF_GRAPH = re.compile(r"(CompiledFunction|DifferentiableGraph|CheckpointFunction)Backward")
_DEVICE_OP = re.compile(
    r"aten::_?(cudnn_(?!is_acceptable)|miopen_|mps_|(flash|efficient)_attention_forward$)|nccl:"
    r"|triton_(poi|red|per|tem|for|$)"
)
_NAMES_CACHED = 1 << 14


def is_device_op(name: str) -> bool:
    """Says whether PyTorch runs an op of this name only on a device."""
    return bool(_DEVICE_OP.match(name))


def _role_in_op_category(name: str) -> tuple[Role, str]:
    """Tells PyTorch's real ops from the functions that it lists among them."""
    if backward := _BACKWARD_OF_GRAPH.search(name):
        if name.startswith("autograd::engine"):
            # The engine's event around the function would only repeat its name in the scope.
            return Role.IGNORED, backward[0]
        return Role.WRAPPER, backward[0]
    if _OP_NAME.match(name):
        return Role.OP, name
    return Role.WRAPPER, name  # Up to PyTorch 1.11, `record_function` has this category too.


@lru_cache(maxsize=_NAMES_CACHED)
def role_of(category: str, name: str) -> tuple[Role, str]:
    """Returns the event's role, and its name without what differs from one run to the next."""
    lower_category = category.lower()
    if _DEVICE_CATEGORY.fullmatch(lower_category):
        return Role.DEVICE_WORK, name
    if _LAUNCH_CALL.fullmatch(name):
        return Role.DEVICE_LAUNCH, name
    is_device_call = lower_category == "runtime" and _DEVICE_API_CALL.match(name)
    if is_device_call or category == "Trace" or _IGNORED_CATEGORY.fullmatch(lower_category):
        return Role.IGNORED, name
    if name.startswith("ProfilerStep#"):
        return Role.STEP, ""
    if name.startswith(f"## Call {GENERATED_CODE}"):
        return Role.WRAPPER, GENERATED_CODE
    if lower_category in _OP_CATEGORIES:
        return _role_in_op_category(name)
    if lower_category == "python_function":
        if name.startswith(_MODULE_PREFIX):
            return Role.MODULE, name.removeprefix(_MODULE_PREFIX)
        return Role.IGNORED, name
    if lower_category == "user_annotation":
        return Role.ANNOTATION, name
    if name.endswith("(wait for completion)"):  # XLA's thread waits for those that run the thunks.
        return Role.MODULE, name
    if not category and name.startswith("aten::"):  # The profiler before Kineto writes no category.
        return Role.OP, name
    return Role.OTHER, name
