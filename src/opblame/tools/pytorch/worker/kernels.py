"""Watches Inductor lower a graph, to learn which ATen node each launch and each line of C++ came from.

The name of the node travels as a *tag*: from the node that is being lowered to the function that computes an
element, from there to the ops of a loop's body, and from those to the lines that they write. A line carries
its tag as an attribute, never in its text, so the generated code is the same as without us.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from . import private
from .dynamo_graph import CALLS
from .values import dtype_name

if TYPE_CHECKING:
    from collections.abc import Callable

    from .passes import Lineage

_TAG = "opblame_node"


class _TaggedText(str):
    """A line of C++ with its tag. Inductor slices a line when it moves it to another buffer."""

    __slots__ = (_TAG,)

    def __getitem__(self, key: Any) -> str:
        return _tagged(super().__getitem__(key), getattr(self, _TAG))


def _tagged(text: str, tag: str) -> str:
    line = _TaggedText(text)
    setattr(line, _TAG, tag)
    return line


def _tag_of_line(line: Any) -> str:
    return str(getattr(getattr(line, "line", line), _TAG, ""))


def _tags_of_scheduled(nodes: Any) -> list[str]:
    """Returns the tags of all that some nodes of the scheduler compute."""
    tags = []
    for fused in nodes:
        for scheduled in fused.get_nodes():
            tags += [op.meta.get(_TAG) for op in private.loop_ops(scheduled)]
            tags.append(getattr(getattr(scheduled.node, "data", scheduled.node), _TAG, None))
    return [tag for tag in dict.fromkeys(tags) if tag]


def _tags_by_line(source: str, loops: Any) -> list[str]:
    """Returns the tag of each line of a kernel, which has the lines of `loops` in order among others."""
    texts = [text.strip() for text in source.strip().splitlines()]
    tags = [""] * len(texts)
    position = 0
    for line in private.buffer_lines(loops):
        written = line() if callable(line) else line  # A deferred line gives None once its buffer is gone.
        if not isinstance(written, str):
            continue
        for text in written.strip().splitlines():
            position = texts.index(text.strip(), position) + 1
            tags[position - 1] = _tag_of_line(line)
    return tags


class Lowering:
    """What Inductor made of one graph."""

    def __init__(self, lineage: Lineage, with_passes: bool) -> None:
        self.lineage = lineage
        self.with_passes = with_passes
        self.graph: Any = None
        """This is Inductor's own object, while it compiles."""
        self.ops: list[dict[str, Any]] = []
        """These are the ATen nodes that were lowered."""
        self.ir: dict[str, list[dict[str, Any]]] = {}
        self.launches: list[dict[str, Any]] = []
        """These are in the order in which their code was written."""
        self.buffers: dict[str, Any] = {}

    def finish(self) -> None:
        """Takes the types of the buffers, and lets go of Inductor's objects."""
        graph = self.graph
        self.graph = None
        # A copy of a weight into another layout has the tag of that input, which is no node that computes.
        names = {op["name"] for op in self.ops}
        for tagged in (*self.launches, *(node for nodes in self.ir.values() for node in nodes)):
            tagged["nodes"] = [name for name in tagged["nodes"] if name in names]
        for name, buffer in {**graph.graph_inputs, **graph.name_to_buffer}.items():
            try:
                self.buffers[name] = [dtype_name(buffer.get_dtype()), [int(n) for n in buffer.get_size()]]
            except (NotImplementedError, AttributeError, TypeError):
                continue  # It is a tuple or a size, or its shape is symbolic.
        for name, tensor in graph.constants.items():
            self.buffers[name] = [dtype_name(tensor.dtype), list(tensor.shape)]


class KernelWatcher:
    """Fills in the `Lowering` of each compilation."""

    def __init__(self) -> None:
        self.lowering: Lowering | None = None
        self._context = private.find(private.CONTEXT)
        self._tag = ""
        private.before(private.LOWER, self._on_lowering)
        private.after(private.NEW_IR_NODE, self._on_ir_node)
        private.wrap(private.STORE_FUNCTION, self._store_function)
        private.after(private.NEW_LOOP_OP, self._on_loop_op)
        private.wrap(private.RUN_LOOP_OP, self._run_loop_op)
        private.after(private.WRITE_LINE, self._on_line)
        private.before(private.EXTERN_CALL, self._on_extern_call)
        private.after(private.DEFINE_KERNEL, self._on_kernel)
        private.before(private.BEFORE_FUSION, lambda nodes: self._on_ir("ir_pre_fusion", nodes))
        private.before(private.AFTER_FUSION, lambda nodes: self._on_ir("ir_post_fusion", nodes))

    def _on_lowering(self, graph: Any, *_: Any) -> None:
        lowering = self.lowering
        is_main_graph = getattr(graph, "parent", None) is None and not graph.is_const_graph
        if lowering is None or lowering.graph is not None or not is_main_graph:
            return
        lowering.graph = graph
        lowering.lineage.enter(graph.module, "before_lowering")
        nodes = [node for node in graph.module.graph.nodes if node.op in CALLS]
        lowering.ops = [lowering.lineage.describe(node) for node in nodes]

    def _with_tag(self, tag: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        outer = self._tag
        self._tag = tag
        try:
            return function(*args, **kwargs)
        finally:
            self._tag = outer

    def _tagging(self, tag: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def tagged_function(*args: Any, **kwargs: Any) -> Any:
            return self._with_tag(tag, function, *args, **kwargs)

        setattr(tagged_function, _TAG, tag)
        return tagged_function

    def _on_ir_node(self, _: None, node: Any) -> None:
        if self.lowering is None:
            return
        function = getattr(node, "inner_fn", None)
        tag = getattr(function, _TAG, "")  # A copy of some loops keeps their tag.
        current = getattr(self.lowering.graph, "current_node", None)
        if not tag and current is not None:
            tag = current.name
            if function is not None:
                object.__setattr__(node, "inner_fn", self._tagging(tag, function))
        object.__setattr__(node, _TAG, tag)

    def _store_function(self, original: Any, buffer: Any) -> Any:
        """The store and the reduction belong to the node whose loops fill the buffer."""
        return self._tagging(getattr(buffer.data, _TAG, ""), original(buffer))

    def _on_loop_op(self, op: Any, *_: Any, **__: Any) -> None:
        op.meta[_TAG] = self._tag

    def _run_loop_op(self, original: Any, interpreter: Any, op: Any) -> Any:
        return self._with_tag(op.meta.get(_TAG, ""), original, interpreter, op)

    def _on_line(self, _: None, buffer: Any, line: Any) -> None:
        tag = _tag_of_line(line) or self._tag
        if not tag:
            return
        lines = private.buffer_lines(buffer)
        if isinstance(lines[-1], str):
            lines[-1] = _tagged(lines[-1], tag)
        elif isinstance(getattr(lines[-1], "line", None), str):
            lines[-1].line = _tagged(lines[-1].line, tag)

    def _on_extern_call(self, _: Any, scheduled: Any) -> None:
        if self.lowering:
            node = scheduled.node
            function = getattr(node, "python_kernel_name", None)
            nodes = _tags_of_scheduled([scheduled])
            self.lowering.launches.append({"function": function, "buffer": node.get_name(), "nodes": nodes})

    def _on_kernel(
        self, name: str, scheduling: Any, source: str, nodes: Any, kernel_args: Any = None
    ) -> None:
        if self.lowering is None:
            return
        launch = {"function": name, "buffer": None, "nodes": _tags_of_scheduled(nodes)}
        self.lowering.launches.append(launch)
        if kernel_args is None:  # A kernel from a template is not written line by line.
            with private.guarded(private.STATEMENTS):
                launch["tags"] = _tags_by_line(source, scheduling.kernel_group.loops_code)

    def _on_ir(self, stage: str, nodes: Any) -> None:
        lowering = self.lowering
        if lowering and lowering.with_passes and self._context.graph is lowering.graph:
            lowering.ir[stage] = [
                {"op": type(node).__name__, "text": node.debug_str(), "nodes": _tags_of_scheduled([node])}
                for node in nodes
            ]
