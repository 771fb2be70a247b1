"""Says what an event of a trace stands for, in the spellings of each producer and release."""

import re
from enum import Enum, auto
from functools import lru_cache

from opblame.model.python_lines import Frame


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
    FRAME = auto()
    """A call of a function of Python."""
    WAITING = auto()
    """The thread waits for a device. That time is in no op's row."""
    DEVICE_CALL = auto()
    """The host's call of a device's API."""
    KERNEL = auto()
    COPY = auto()
    """A device copies or fills memory."""
    UNKNOWN_ON_DEVICE = auto()
    """An event of a device that may or may not be work. It is never the host's time."""
    IGNORED = auto()

    __hash__ = object.__hash__  # Enum's own is written in Python, and a trace has millions of events.


GENERATED_CODE = "CompiledFxGraph"
"""The range around Inductor's code. On a CPU, its self time is that of the fused kernels."""

_MODULE_PREFIX = "nn.Module: "
_OP_CATEGORIES = ("cpu_op", "operator")
_KERNEL_CATEGORY = re.compile(r"((gpu|cuda|concurrent)_)?kernel")
_COPY_CATEGORY = re.compile(r"(\w+_)?(memcpy|memset)")
_CALL_CATEGORY = re.compile(r"(?!glow)\w+_(runtime|driver)|cudaruntime")
_IGNORED_CATEGORY = re.compile(r"\w+_(sync|user_annotation)|overhead")
_OTHER_DEVICE_CATEGORY = re.compile(r"(gpu|xpu|npu|hpu|mlu|mtia|cuda|hip|rocm|privateuse1)_\w+")
_PYTHON_FRAME = re.compile(r"(?P<file>.+)\((?P<line>\d{1,9})\): (?P<function>.*)", re.DOTALL)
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


def is_launch_call(name: str) -> bool:
    """Says whether a call of this name hands a kernel, or a graph of them, to a device."""
    return bool(_LAUNCH_CALL.fullmatch(name))


def frame_of(name: str) -> Frame | None:
    """Reads a frame as PyTorch writes it, `net.py(12): forward`. A built-in function gives None."""
    match = _PYTHON_FRAME.fullmatch(name)
    return Frame(match["file"], int(match["line"]), match["function"]) if match else None


def _role_of_device_event(category: str, name: str) -> Role | None:
    """Returns the role of an event that concerns a device, and None for any other."""
    if _KERNEL_CATEGORY.fullmatch(category):
        return Role.KERNEL
    if _COPY_CATEGORY.fullmatch(category):
        return Role.COPY
    is_old_call = category == "runtime" and _DEVICE_API_CALL.match(name)
    if is_old_call or _CALL_CATEGORY.fullmatch(category) or is_launch_call(name):
        return Role.DEVICE_CALL
    if _IGNORED_CATEGORY.fullmatch(category):
        return Role.IGNORED
    return Role.UNKNOWN_ON_DEVICE if _OTHER_DEVICE_CATEGORY.fullmatch(category) else None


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
    if lower_category == "python_function":
        if name.startswith(_MODULE_PREFIX):
            return Role.MODULE, name.removeprefix(_MODULE_PREFIX)
        return Role.FRAME if _PYTHON_FRAME.fullmatch(name) else Role.IGNORED, name
    if device_role := _role_of_device_event(lower_category, name):
        return device_role, name
    if category == "Trace":
        return Role.IGNORED, name
    if name.startswith("ProfilerStep#"):
        return Role.STEP, ""
    if name.startswith(f"## Call {GENERATED_CODE}"):
        return Role.WRAPPER, GENERATED_CODE
    if lower_category in _OP_CATEGORIES:
        return _role_in_op_category(name)
    if lower_category == "user_annotation":
        return Role.ANNOTATION, name
    if name.endswith("(wait for completion)"):  # XLA's thread waits for those that run the thunks.
        return Role.MODULE, name
    if not category and name.startswith("aten::"):  # The profiler before Kineto writes no category.
        return Role.OP, name
    return Role.OTHER, name
