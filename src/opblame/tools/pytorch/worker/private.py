"""Holds all that we use of PyTorch beyond its public interface.

Each private name serves one detail of the answer. On a release that lacks the name, or where our code around
it fails, that detail is lost with a note, and the model still runs as it would without us.
"""

from __future__ import annotations

import functools
import importlib
import sys
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

# Each detail completes "the answer lacks ...".
DATAFLOW = "the shapes and the dataflow of eager ops"
LINES = "the lines of Python"
GRAPHS = "the compiled graphs"
OPTIONS = "the options of Inductor that were changed"
STACKS = "the frames inside PyTorch's own modules"
PASSES = "the passes"
ORIGINS = "the origins of rewritten ops"
IR = "the IR before and after fusion"
LAUNCHES = "the launches inside a compiled graph"
STATEMENTS = "the lines inside a fused kernel"
BREAKS = "the reasons for graph breaks and recompiles"


class Hook(NamedTuple):
    """A private name of PyTorch."""

    module: str
    name: str
    """It may go through a class, as in `Graph.erase_node`."""
    detail: str
    """This is lost without it."""


MARKER = Hook("torch._C._profiler", "_RecordFunctionFast", "")
DISPATCH_MODE = Hook("torch.utils._python_dispatch", "TorchDispatchMode", DATAFLOW)
WITHOUT_MODES = Hook("torch.utils._python_dispatch", "_disable_current_modes", DATAFLOW)
BELOW_AUTOGRAD = Hook("torch._C", "_AutoDispatchBelowAutograd", DATAFLOW)
PREPARE_PROFILE = Hook("torch.autograd.profiler", "profile._prepare_trace", "")
END_PROFILE = Hook("torch.autograd.profiler", "profile.__exit__", "")
COMPILATION_START = Hook("torch._dynamo.callback", "CompilationCallbackHandler.run_start_callbacks", "")

COMPILE = Hook("torch._inductor.compile_fx", "compile_fx", GRAPHS)
OPTION_TABLE = Hook("torch._inductor.config", "_config", OPTIONS)
CREATE_PROXY = Hook("torch._dynamo.output_graph", "SubgraphTracer.create_proxy", STACKS)
LOG_BREAK = Hook("torch._dynamo.symbolic_convert", "InstructionTranslatorBase.log_graph_break", BREAKS)
GUARD_FAILURES = Hook("torch._dynamo.utils", "guard_failures", BREAKS)

PRE_GRAD = Hook("torch._inductor.compile_fx", "_recursive_pre_grad_passes", PASSES)
JOINT = Hook("torch._inductor.compile_fx", "_recursive_joint_graph_passes", PASSES)
POST_GRAD = Hook("torch._inductor.compile_fx", "_recursive_post_grad_passes", PASSES)
PASS_START = Hook("torch.fx.passes.graph_transform_observer", "GraphTransformObserver.__enter__", PASSES)
PASS_END = Hook("torch.fx.passes.graph_transform_observer", "GraphTransformObserver.__exit__", PASSES)
REPLACE_USES = Hook("torch.fx.node", "Node.replace_all_uses_with", ORIGINS)
ERASE_NODE = Hook("torch.fx.graph", "Graph.erase_node", ORIGINS)

CONTEXT = Hook("torch._inductor.virtualized", "V", LAUNCHES)
LOWER = Hook("torch._inductor.graph", "GraphLowering.run", LAUNCHES)
NEW_IR_NODE = Hook("torch._inductor.ir", "IRNode.__post_init__", LAUNCHES)
EXTERN_CALL = Hook("torch._inductor.scheduler", "Scheduler.codegen_extern_call", LAUNCHES)
DEFINE_KERNEL = Hook("torch._inductor.codegen.cpp", "CppScheduling.define_kernel", LAUNCHES)
LOAD_CODE = Hook("torch._inductor.codecache", "PyCodeCache.load_by_key_path", LAUNCHES)
STORE_FUNCTION = Hook("torch._inductor.ir", "ComputedBuffer.get_store_function", LAUNCHES)
NEW_LOOP_OP = Hook("torch._inductor.loop_body", "LightTracer.create_node", LAUNCHES)
RUN_LOOP_OP = Hook("torch._inductor.loop_body", "InterpreterShim.run_node", LAUNCHES)
WRITE_LINE = Hook("torch._inductor.utils", "IndentedBuffer.writeline", STATEMENTS)
BEFORE_FUSION = Hook("torch._inductor.debug", "log_ir_pre_fusion", IR)
AFTER_FUSION = Hook("torch._inductor.debug", "log_ir_post_fusion", IR)

lost: dict[str, str] = {}
"""These details are lost, each for the first reason that was met."""


@contextmanager
def guarded(detail: str) -> Iterator[None]:
    """Turns a failure of our own code in the block into the loss of a detail."""
    try:
        yield
    except Exception as error:
        lost.setdefault(detail, f"{type(error).__name__}: {error}")


def _owner(hook: Hook) -> tuple[Any, str]:
    """Returns the module or class that has the hook's attribute, and the name of that attribute."""
    *path, attribute = hook.name.split(".")
    return functools.reduce(getattr, path, importlib.import_module(hook.module)), attribute


def find(hook: Hook) -> Any:
    """Returns what the hook names, or None if this release lacks it."""
    try:
        return getattr(*_owner(hook))
    except (ImportError, AttributeError):
        if hook.detail:
            lost.setdefault(hook.detail, f"there is no {hook.module}.{hook.name}")
        return None


def wrap(hook: Hook, around: Callable[..., Any]) -> None:
    """Makes each call of a function go to `around`, with the original as its first argument."""
    original = find(hook)
    if original is None:
        return

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    owner, attribute = _owner(hook)
    is_class_method = isinstance(getattr(original, "__self__", None), type)
    setattr(owner, attribute, staticmethod(replacement) if is_class_method else replacement)


def before(hook: Hook, observe: Callable[..., None]) -> None:
    """Shows `observe` the arguments of each call, before the call."""

    def around(original: Any, *args: Any, **kwargs: Any) -> Any:
        with guarded(hook.detail):
            observe(*args, **kwargs)
        return original(*args, **kwargs)

    wrap(hook, around)


def after(hook: Hook, observe: Callable[..., None]) -> None:
    """Shows `observe` the result of each call, followed by its arguments."""

    def around(original: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        with guarded(hook.detail):
            observe(result, *args, **kwargs)
        return result

    wrap(hook, around)


# The profiler and the dispatcher.

marker = find(MARKER) or torch.profiler.record_function
"""Makes a block that the profiler lists as an event. The public one takes ten times as long."""


def dispatch_mode(on_call: Callable[[Any, Any, Any], Any]) -> Any:
    """Returns a block in which `on_call` makes each call of an op. It is given the op and its arguments."""

    class Mode(find(DISPATCH_MODE)):  # type: ignore[misc]
        supports_higher_order_operators = True

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            return True  # Otherwise Dynamo would not run what it has compiled.

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return "torch._dynamo" in sys.modules  # To hide from it, the mode would first import it.

        def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            return on_call(op, args, kwargs or {})

    return Mode()


def below_autograd() -> Any:
    """Returns a block in which a dispatch mode sees an op such as `linear` whole, and not its parts."""
    return (find(BELOW_AUTOGRAD) or nullcontext)()


def without_dispatch_modes() -> Any:
    """Returns a block whose ops no dispatch mode sees."""
    return (find(WITHOUT_MODES) or nullcontext)()


def write_count(tensor: Any) -> int | None:
    """Returns a number that changes whenever the tensor is written in place, if it keeps one."""
    return None if tensor.is_inference() else int(tensor._version)


def written_arguments(op: Any, args: Any, kwargs: Any) -> list[Any]:
    """Returns the arguments that a call of an ATen op writes in place."""
    written = []
    for position, parameter in enumerate(op._schema.arguments):
        if parameter.alias_info and parameter.alias_info.is_write:
            written.append(args[position] if position < len(args) else kwargs.get(parameter.name))
    return written


def parameter_names(op: Any) -> list[str]:
    """Returns the names of an ATen op's parameters."""
    return [parameter.name for parameter in op._schema.arguments]


def identity(tensor: Any) -> int:
    """Returns the number by which the profiler tells a tensor from others on the same memory."""
    return int(tensor._cdata)


def allocation_of(event: Any) -> tuple[int, int] | None:
    """Returns the address and the bytes of an event in the profiler's tree, if it allocates or frees."""
    if event.name != "[memory]":
        return None
    fields = event.extra_fields
    return fields.ptr, fields.alloc_size


def module_being_called(frame: Any) -> Any:
    """Returns the module if this is the frame through which PyTorch calls one, and otherwise None."""
    return frame.f_locals.get("self") if frame.f_code.co_name == "_call_impl" else None


def uncompiled(model: Any) -> Any:
    """Returns the module that `torch.compile` has wrapped, or else the model itself."""
    return getattr(model, "_orig_mod", model)


# Dynamo.

_frame_evaluation = torch._C._dynamo.eval_frame

is_under_dynamo = getattr(_frame_evaluation, "get_eval_frame_callback", bool)
"""Returns something true while Dynamo would compile the next function that is called."""


def hide_from_dynamo(function: Any, with_callees: bool = True) -> None:
    """Keeps Dynamo from compiling a function of ours. This neither imports Dynamo nor wraps the function."""
    if not hasattr(_frame_evaluation, "set_code_exec_strategy"):
        _frame_evaluation.skip_code(function.__code__)
        return
    actions = _frame_evaluation._FrameAction
    strategy = _frame_evaluation._FrameExecStrategy(
        actions.SKIP, actions.SKIP if with_callees else actions.DEFAULT
    )
    _frame_evaluation.set_code_exec_strategy(function.__code__, strategy)


def is_tracing() -> bool:
    """Says whether TorchScript or FX is calling the model, to make a graph of it."""
    fx_tracer = sys.modules.get("torch.fx._symbolic_trace")
    is_fx_tracing = getattr(fx_tracer, "_is_fx_tracing_flag", False)
    return bool(is_fx_tracing or torch._C._get_tracing_state())


def traced_frames(tracer: Any) -> list[Any]:
    """Returns the frames that Dynamo is tracing, the outermost first."""
    return frames_of_translator(tracer.output_graph.current_tx)


def frames_of_translator(translator: Any) -> list[Any]:
    """Returns the frame that one of Dynamo's bytecode translators is in, after those of its callers."""
    frames: list[Any] = []
    while translator is not None:
        frames.insert(0, translator.frame_summary())
        translator = getattr(translator, "parent", None)
    return frames


def line_of_break(module: Any) -> tuple[str, int] | None:
    """Returns the file and the line of the graph break that ended a graph, if one did."""
    reason = getattr(module, "compile_subgraph_reason", None)
    if reason is None or not reason.graph_break or not reason.user_stack:
        return None
    return reason.user_stack[-1].filename, reason.user_stack[-1].lineno


def qualified_name(function: Any) -> str:
    """Returns the expression by which a graph's code calls a function."""
    return str(torch.fx.node._get_qualified_name(function))


# Inductor.


def inductor_config() -> Any:
    """Returns the module that holds Inductor's options. PyTorch's manual tells users to set them there."""
    return importlib.import_module("torch._inductor.config")


def option_names() -> list[str]:
    """Returns the names of Inductor's options, such as `cpp.simdlen`."""
    return list(find(OPTION_TABLE) or ())


def is_lowered_pattern(function: Any) -> bool:
    """Says whether a node's function stands for a pattern that Inductor will lower as one."""
    return hasattr(function, "_inductor_lowering_function")


def buffer_lines(buffer: Any) -> list[Any]:
    """Returns the very list of an `IndentedBuffer`'s lines. A deferred one has its text in `line`."""
    lines: list[Any] = buffer._lines
    return lines


def loop_ops(scheduled: Any) -> Iterator[Any]:
    """Yields the ops in the loop body of a node of the scheduler. A call of a library has none."""
    body = getattr(scheduled, "_body", None)
    if body is not None:
        for block in (body.root_block, *body.subblocks.values()):
            yield from block.graph.nodes
