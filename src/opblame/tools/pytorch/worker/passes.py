"""Follows a graph through Inductor's passes, and keeps for each node the nodes of Dynamo's graph behind it.

PyTorch's own metadata does not survive a pattern's rewrite: the new nodes get the line of one old node, or
none. So we watch the rewrite itself. When a node's uses go to a new one, that and the new nodes before it are
the old node's *heirs*. Whatever is then erased for lack of uses leaves its origins to the same heirs.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from . import private
from .dynamo_graph import CALLS, sizes_of
from .statements import setting_text
from .values import dtype_name

_ORIGINS = "opblame_origins"
"""This key of a node's metadata carries its origins into a copy of the graph."""


class Origins(NamedTuple):
    """The nodes of Dynamo's graph that a node came from, by their positions."""

    nodes: tuple[int, ...] = ()
    is_exact: bool = True


def _node_text(node: Any) -> str:
    value = node.meta.get("val", node.meta.get("example_value"))
    result = str(node.name)
    if isinstance(value, torch.Tensor):
        sizes = sizes_of(value.shape) or value.shape
        result += f": {dtype_name(value.dtype)}[{','.join(map(str, sizes))}]"
    arguments = [setting_text(argument) for argument in node.args]
    arguments += [f"{key}={setting_text(argument)}" for key, argument in node.kwargs.items()]
    return f"{result} = {op_name(node)}({', '.join(arguments)})"


def op_name(node: Any) -> str:
    """Returns a node's op without its overload, such as `aten::addmm`."""
    if private.is_lowered_pattern(node.target):
        return "lowered_pattern"
    packet = getattr(node.target, "overloadpacket", node.target)
    if hasattr(packet, "overloads"):
        return str(packet).replace(".", "::")
    return str(getattr(node.target, "__name__", node.target))


class Lineage:
    """Watches the passes over one graph."""

    def __init__(self, module: Any, types: list[str], with_passes: bool) -> None:
        self.module = module
        """The passes now work on this module. Those over a pattern or a loop's body are not followed."""
        self.passes: list[dict[str, Any]] = []
        self._with_passes = with_passes
        self._types = types
        calls = [node for node in module.graph.nodes if node.op in CALLS]
        self._origins = {node: Origins((position,)) for position, node in enumerate(calls)}
        self._heirs: dict[Any, list[Any]] = {}
        self._replaced: set[Any] = set()
        self._traced: dict[tuple[int, str], Origins] = {}
        """AOTAutograd traces a new graph. Its nodes name the old ones by their graph's id and their name."""
        self._is_aten = False
        self._signature: Any = None
        self.take_stock("")

    def origins(self, node: Any) -> Origins:
        """Returns the origins of a node in the graph as it was last seen."""
        return self._origins.get(node, Origins())

    def enter(self, module: Any, title: str) -> None:
        """Goes on with another module, which the step `title` has made of the last one."""
        self.module = module
        self.take_stock(title)

    def on_replacement(self, old: Any, new: Any, *_: Any, **__: Any) -> None:
        """Is told before the uses of one node go to another."""
        if old not in self._origins or not isinstance(new, torch.fx.Node):
            return
        heirs = []
        pending = [new]
        while pending:
            node = pending.pop()
            if node not in self._origins and node.op in CALLS:
                self._origins[node] = Origins()
                heirs.append(node)
                pending += node.all_input_nodes
        self._heirs[old] = heirs
        self._replaced.add(old)
        self._bequeath(old)

    def on_erasure(self, _: Any, node: Any) -> None:
        """Is told before a node is erased."""
        heirs = self._heirs.get(node)
        if not heirs:
            return
        self._bequeath(node)
        for operand in node.all_input_nodes:
            if operand not in self._replaced:
                self._heirs[operand] = list(dict.fromkeys([*self._heirs.get(operand, []), *heirs]))

    def _bequeath(self, node: Any) -> None:
        left = self.origins(node)
        for heir in self._heirs[node]:
            own = self.origins(heir)
            nodes = tuple(sorted({*own.nodes, *left.nodes}))
            self._origins[heir] = Origins(nodes, own.is_exact and left.is_exact and len(nodes) == 1)

    def _stated_origins(self, node: Any) -> Origins | None:
        """Returns the origins of a node that was copied or traced from one that we know."""
        if _ORIGINS in node.meta:
            return Origins(*node.meta[_ORIGINS])
        sources = list(node.meta.get("from_node", ()))
        while sources:
            source = sources.pop(0)
            if (source.graph_id, source.name) in self._traced:
                self._is_aten = True
                return self._traced[source.graph_id, source.name]
            sources += source.from_node
        return None

    def take_stock(self, title: str) -> None:
        """Looks at the graph, and keeps it as the result of the pass `title` if it has changed."""
        graph = self.module.graph
        signature = [(node, node.target, node.all_input_nodes) for node in graph.nodes]
        if signature == self._signature:
            return
        self._signature = signature
        calls = [node for node in graph.nodes if node.op in CALLS]
        for node in reversed(calls):
            if node not in self._origins:
                # A node that a pass has put in without replacing another serves its first user.
                user = self.origins(next(iter(node.users), None))
                self._origins[node] = self._stated_origins(node) or Origins(user.nodes, is_exact=False)
            node.meta[_ORIGINS] = tuple(self._origins[node])
        if not self._is_aten:
            self._traced.update({(id(graph), node.name): self._origins[node] for node in calls})
        if title and self._with_passes:
            self.passes.append({"title": title, "ops": [self.describe(node) for node in calls]})

    def describe(self, node: Any) -> dict[str, Any]:
        """Returns a node for the parent process. Before AOTAutograd, its op is named as in the model."""
        origins = self.origins(node)
        is_as_in_model = not self._is_aten and origins.is_exact and len(origins.nodes) == 1
        return {
            "name": node.name,
            "op": self._types[origins.nodes[0]] if is_as_in_model else op_name(node),
            "text": _node_text(node),
            "origins": origins.nodes,
            "is_exact": origins.is_exact,
        }


class PassWatcher:
    """Shows the passes of each compilation to its `Lineage`."""

    def __init__(self) -> None:
        self.lineage: Lineage | None = None
        self._phase = ""
        self._depth = 0
        self._wrap_phase(private.PRE_GRAD, "pre_grad", entry="before_pre_grad")
        self._wrap_phase(private.JOINT, "joint", entry="aot_autograd")
        self._wrap_phase(private.POST_GRAD, "post_grad", entry="before_post_grad")
        private.before(private.PASS_START, lambda observer: self._on_pass(observer, self._phase))
        private.before(private.PASS_END, lambda observer, *_: self._on_pass(observer, observer.passname))
        private.before(private.REPLACE_USES, self._on_replacement)
        private.before(private.ERASE_NODE, self._on_erasure)

    def _wrap_phase(self, hook: private.Hook, phase: str, entry: str) -> None:
        def around(original: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
            lineage = None if self._depth else self.lineage  # A phase calls itself for each loop's body.
            if lineage:
                with private.guarded(private.PASSES):
                    lineage.enter(module, entry)
                self._phase = phase
            self._depth += 1
            try:
                result = original(module, *args, **kwargs)
            finally:
                self._depth -= 1
            if lineage:
                with private.guarded(private.PASSES):
                    lineage.enter(result if isinstance(result, torch.fx.GraphModule) else module, phase)
                self._phase = "freezing" if phase == "joint" else phase
            return result

        private.wrap(hook, around)

    def _on_pass(self, observer: Any, title: str) -> None:
        if self.lineage and observer.gm is self.lineage.module:
            self.lineage.take_stock(title or self._phase)

    def _on_replacement(self, *args: Any, **kwargs: Any) -> None:
        if self.lineage:
            new = args[1] if len(args) > 1 else kwargs["replace_with"]
            self.lineage.on_replacement(args[0], new)

    def _on_erasure(self, graph: Any, to_erase: Any) -> None:
        if self.lineage:
            self.lineage.on_erasure(graph, to_erase)
