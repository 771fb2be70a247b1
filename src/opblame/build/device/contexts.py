"""Says where in the user's program a call was made: in which scope and op, and from which lines of Python."""

import re
from typing import NamedTuple

from opblame.build.aten_operations import count_operations
from opblame.formats.timeline.events import MAX_SCOPE_DEPTH, EventName
from opblame.formats.timeline.roles import Role, frame_of
from opblame.model.python_lines import MAX_FRAMES, Frame, Stack

BACKWARD_SCOPE = "(backward)"
RECOMPUTED_SCOPE = "(recomputed)"

_ENGINE_PREFIX = "autograd::engine::evaluate_function: "
_CUSTOM_BACKWARD = "CppNode<"
"""Its forward op may have no sequence number. An earlier op then has it, and gives only the scope."""
_SILENT_OPS = ("record_param_comms",)
"""Such an op says less than the one around it, or than the annotation inside it."""
_INSTALLED = re.compile(r"(torch|triton)/")
"""PyTorch writes paths from `sys.path` on. These are known to be of installed packages."""


class Context(NamedTuple):
    """This is what encloses a moment of one thread."""

    scope: str = ""
    op: str = ""
    """This is the outermost op, which Python called. A compiled region or the like is no op, but a scope."""
    shapes: str = ""
    inner: str = ""
    """This is the innermost of all that the profile lists as ops."""
    frames: Stack = ()
    forward: str = ""
    """In the backward pass, the gradient of this op is being computed, if that is known."""
    is_backward: bool = False
    operations: int | None = None
    """The outermost op whose arithmetic can be counted does this much."""

    @property
    def label(self) -> str:
        """Gives the op with its shapes, and in the backward pass with its forward op."""
        return f"{self.op} for {self.forward}" if self.forward else self.op + self.shapes


class Entered(NamedTuple):
    """This is the context inside an event."""

    context: Context
    starts_op: bool = False
    starts_count: bool = False
    """The event is the op that `operations` counts."""


def _with_owner(frame: Frame) -> Frame:
    return frame._replace(file=f"site-packages/{frame.file}") if _INSTALLED.match(frame.file) else frame


def _stated_frames(call_stack: str) -> Stack:
    frames = [frame_of(text) for text in reversed(call_stack.split(";"))]
    return tuple(_with_owner(frame) for frame in frames if frame)


def _in_scope(context: Context, name: str) -> Context:
    if context.scope.count("/") >= MAX_SCOPE_DEPTH:
        return context
    return context._replace(scope=f"{context.scope}/{name}" if context.scope else name)


def _enter_frame(context: Context, text: str) -> Context:
    frame = frame_of(text)
    if context.op or frame is None or frame.function == "_call_impl" or len(context.frames) >= MAX_FRAMES:
        return context
    return context._replace(frames=(*context.frames, _with_owner(frame)))


def _enter_module(context: Context, name: str) -> Context:
    """An op that runs a module is only a scope. In the backward pass, that repeats a checkpoint's forward."""
    if context.is_backward:
        return Context(scope=f"{RECOMPUTED_SCOPE}/{name}")
    if context.op:
        context = _in_scope(Context(context.scope, frames=context.frames), context.op)
    return _in_scope(context, name)


def _enter_op(context: Context, name: EventName) -> Entered:
    if name.text.startswith(_ENGINE_PREFIX):  # The backward function itself is an event inside this one.
        if not context.is_backward:
            context = Context(scope=BACKWARD_SCOPE, is_backward=True)
        return Entered(context._replace(op="", inner=name.text.removeprefix(_ENGINE_PREFIX)), starts_op=True)
    if _CUSTOM_BACKWARD in name.text:
        context = context._replace(forward="")
    starts_op = not context.op
    if starts_op:
        frames = _stated_frames(name.call_stack) or context.frames
        context = context._replace(op=name.text, shapes=name.shapes, frames=frames)
    if context.operations or not name.operands:
        return Entered(context._replace(inner=name.text), starts_op)
    operations = count_operations(name.text, name.operands)
    return Entered(context._replace(inner=name.text, operations=operations), starts_op, starts_count=True)


def enter(context: Context, name: EventName) -> Entered:
    """Returns the context inside an event, given the one around it."""
    role = name.role
    if role is Role.FRAME:
        return Entered(_enter_frame(context, name.text))
    if role is Role.MODULE:
        return Entered(_enter_module(context, name.text))
    if role in (Role.OP, Role.KNOWN):
        return _enter_op(context, name)
    if role is Role.WRAPPER and name.text in _SILENT_OPS:
        return Entered(context._replace(inner=context.inner or name.text))
    if role is Role.WRAPPER and context.op:
        return Entered(context._replace(inner=name.text))
    if role is Role.WRAPPER:
        return Entered(_in_scope(context, name.text)._replace(inner=name.text), starts_op=True)
    if role in (Role.ANNOTATION, Role.OTHER) and not context.op:
        if context.inner in _SILENT_OPS:
            return Entered(context._replace(op=name.text, inner=name.text), starts_op=True)
        return Entered(_in_scope(context, name.text))
    return Entered(context)


def enter_backward(forward: Context) -> Context:
    """Returns the context of a backward function, which has the scope and the lines of its forward op."""
    label = forward.label if forward.op else ""
    return Context(scope=forward.scope, frames=forward.frames, forward=label, is_backward=True)
