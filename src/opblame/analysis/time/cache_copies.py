"""Makes the finding for time that a decoder spends copying its KV cache."""

import re

from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE
from opblame.model.def_use import DefUse
from opblame.model.op_kinds import Kind
from opblame.model.sums import summed
from opblame.model.text import plural
from opblame.model.timing import Finding

_CACHE_NAME = re.compile(r"past|cache|(?<![a-z])kv(?![a-z])", re.IGNORECASE)
_MIN_CACHE_RANK = 3
"""An input of a lower rank, such as `cache_position`, only says something about a cache."""
_MOVING_KINDS = (
    *(Kind.IDENTITY, Kind.VIEW, Kind.REORDER, Kind.CAST, Kind.SLICE),
    *(Kind.EXPAND, Kind.PAD, Kind.CONCAT, Kind.TRANSPOSE, Kind.GATHER),
)
_OTHER_MOVERS = re.compile(r"Scatter\w*|TensorScatter|Assign")
_MAX_TYPES_IN_EVIDENCE = 3


class _CacheFlow:
    """Follows the cache from where it enters the model, through the ops that only move it."""

    def __init__(self, capture: Capture, def_use: DefUse) -> None:
        self._def_use = def_use
        self._node_at_line = {node.line: index for index, node in enumerate(capture.nodes)}
        self._nodes = capture.nodes
        self.ops: set[int] = set()
        for index in def_use.topological_order:
            if self._is_entry(index) or (self._only_moves(index) and self._reads_cache(index)):
                self.ops.add(index)

    def nodes(self) -> set[int]:
        """Returns the nodes of the ops."""
        lines = (self._def_use.ops[index].line for index in self.ops)
        return {self._node_at_line[line] for line in lines if line in self._node_at_line}

    def is_extended(self) -> bool:
        """Says whether anything is added to the cache, which tells it from other state."""
        def_use = self._def_use
        return any(
            def_use.kinds[index] is Kind.CONCAT or "Scatter" in def_use.ops[index].type for index in self.ops
        )

    def _only_moves(self, index: int) -> bool:
        op_type = self._def_use.ops[index].type
        return self._def_use.kinds[index] in _MOVING_KINDS or bool(_OTHER_MOVERS.fullmatch(op_type))

    def _is_entry(self, index: int) -> bool:
        """Says whether the op reads a model's state, or joins tensors in Python that is named for a cache."""
        op = self._def_use.ops[index]
        if op.type == "ReadValue":
            return True
        if self._def_use.kinds[index] is not Kind.CONCAT or op.line not in self._node_at_line:
            return False
        innermost = self._nodes[self._node_at_line[op.line]].frames[-1:]
        return any(
            "cache" in f"{frame.file.rpartition('/')[2]} {frame.function}".lower() for frame in innermost
        )

    def _reads_cache(self, index: int) -> bool:
        """Says whether the op's data is the cache. Only a Concat has data beyond its first input."""
        def_use = self._def_use
        operands = list(zip(def_use.definitions[index], def_use.inputs(index), strict=True))
        for definition, tensor in operands if def_use.kinds[index] is Kind.CONCAT else operands[:1]:
            if isinstance(definition, str):
                if _CACHE_NAME.search(definition) and len(tensor.shape or ()) >= _MIN_CACHE_RANK:
                    return tensor.elements != 0
            elif definition in self.ops:
                return True
        return False


def find_cache_copies(capture: Capture) -> list[Finding]:
    """Returns the finding, if launches do nothing but move a KV cache."""
    if capture.graph(SOURCE) is None:
        return []
    flow = _CacheFlow(capture, capture.def_use(SOURCE))
    if not flow.is_extended():
        return []
    nodes = flow.nodes()
    times = capture.launch_times
    launches = [
        index
        for index, launch in enumerate(capture.launches)
        if launch.is_matched and times[index].calls and launch.nodes[0] in nodes
    ]
    if not launches:
        return []
    launches.sort(key=lambda index: -times[index].ms)
    ms_by_type = summed((capture.launches[index].type, times[index].ms) for index in launches)
    slowest_types = sorted(ms_by_type, key=lambda name: -ms_by_type[name])[:_MAX_TYPES_IN_EVIDENCE]
    breakdown = ", ".join(f"{name} {ms_by_type[name]:.3g} ms" for name in slowest_types)
    return [
        Finding(
            kind="cache-copies",
            text=f"the KV cache is copied in {plural(len(launches), 'launch')}, which grow with the context",
            ms=sum(ms_by_type.values()),
            launches=launches,
            evidence=f"{breakdown}; most in {capture.launches[launches[0]].name}",
        )
    ]
