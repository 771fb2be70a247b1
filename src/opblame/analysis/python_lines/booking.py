"""Chooses the one frame of each node's stack that its time is booked to.

That is the innermost frame in the user's own code, or else the innermost of all. But where the user's code
only wraps a library's model, one line would have all the time. Then the library's lines are booked.
"""

import re
from collections.abc import Sequence

from opblame.model.capture import Capture
from opblame.model.compilation import Node
from opblame.model.op_kinds import Kind, is_view, kind_of_op
from opblame.model.python_lines import Frame, Stack

_KINDS_WITHOUT_WORK = (Kind.CONSTANT, Kind.IDENTITY, Kind.SHAPE, Kind.VIEW)
_ATEN_VIEWS = re.compile(
    r"aten::(t|transpose|permute|expand(_as)?|slice|select|narrow|split\w*|chunk|unbind)"
)
"""In PyTorch these change only strides. The ops of the same kinds in other dialects copy."""
_INDEXING_TYPES = ("Gather",)
"""An export spells `x[:, 0]` like this."""


def does_work(node: Node) -> bool:
    """Says whether a node computes anything. A view, a constant or a tuple's element does not."""
    if node.fate == "constant" or node.type.endswith("getitem") or is_view(node.type):
        return False
    return kind_of_op(node.type) not in _KINDS_WITHOUT_WORK and not _ATEN_VIEWS.fullmatch(node.type)


def _only_selects(node: Node) -> bool:
    """Says whether a node does no more than a wrapper may do, to pick out a part of a model's result."""
    return not does_work(node) or node.type in _INDEXING_TYPES or kind_of_op(node.type) is Kind.SLICE


def _innermost_of_user(stack: Stack) -> Frame | None:
    return next((frame for frame in reversed(stack) if frame.owner == "user"), None)


def wrapping_frame(nodes: Sequence[Node]) -> Frame | None:
    """Returns the user's one line that calls a library's model, if that is all that the user's code does."""
    wrapper = None
    for node in nodes:
        own = _innermost_of_user(node.frames)
        if own is None:
            continue
        is_in_library = node.frames[-1].owner == "library"
        if is_in_library and (wrapper is None or wrapper.place == own.place) and does_work(node):
            wrapper = own
        elif not _only_selects(node):
            return None
    return wrapper


def booked_frames(nodes: Sequence[Node]) -> list[Frame | None]:
    """Returns the booked frame of each of a model's nodes, which is None for one without frames."""
    is_from_library = wrapping_frame(nodes) is not None
    booked: list[Frame | None] = []
    for node in nodes:
        own = None if is_from_library else _innermost_of_user(node.frames)
        booked.append(own or (node.frames[-1] if node.frames else None))
    return booked


def booked_frame(capture: Capture, node: int) -> Frame | None:
    """Returns the booked frame of one node. For many nodes, `booked_frames` is quicker."""
    return booked_frames(capture.nodes)[node] if capture.nodes[node].frames else None
