"""Makes findings of what kept `torch.compile` from making one graph once: each with its line and reason."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from opblame.build.python_lines.stacks import with_kept_frames
from opblame.model.compilation import Node
from opblame.model.graph import Graph
from opblame.model.python_lines import Frame, Stack
from opblame.model.text import plural
from opblame.model.timing import Finding, Inference
from opblame.tools.inductor.compiled import Compilation, Interruption
from opblame.tools.pytorch.spans import StepLaunches
from opblame.tools.pytorch.traced import Traced

_NS_PER_MS = 1e6
_MIN_EAGER_SHARE = 0.02
"""The ops outside all graphs are a finding if they take this share of an inference."""


def _kept_stacks(interruptions: Sequence[Interruption], source: Graph, root: Path) -> list[Stack]:
    """Returns each one's frames as the capture names them, which depends on the nodes' files as well."""
    stacks = [tuple(Frame(*frame) for frame in each.frames) for each in interruptions]
    stacks += dict.fromkeys(op.frames for op in source.ops)
    nodes, _ = with_kept_frames([Node("", "", 0, frames=stack) for stack in stacks], root)
    return [node.frames for node in nodes[: len(interruptions)]]


def _place(stack: Stack) -> str:
    """Names the innermost line, and the user's own that leads there."""
    if not stack:
        return "a line of PyTorch's"
    own = [frame for frame in stack if frame.owner == "user"]
    if own and own[-1] != stack[-1]:
        return f"{stack[-1].place}, called from {own[-1].place}"
    return str(stack[-1].place)


def _evidence(stack: Stack, reason: str) -> str:
    return f"`{stack[-1].text}`: {reason}" if stack and stack[-1].text else reason


class Interruptions:
    """The graph breaks and the recompiles of one model."""

    def __init__(
        self,
        compilation: Compilation,
        traced: Traced,
        source: Graph,
        steps: Sequence[StepLaunches],
        root: Path,
    ) -> None:
        self._compilation = compilation
        self._traced = traced
        self._launches = [list(step.by_line.values()) for step in steps]
        interruptions = [*compilation.breaks, *compilation.recompiles]
        stacks = _kept_stacks(interruptions, source, root) if interruptions else []
        self._break_stacks = stacks[: len(compilation.breaks)]
        self._recompile_stacks = stacks[len(compilation.breaks) :]

    def findings(self, inferences: Sequence[Inference]) -> list[Finding]:
        """Returns the findings, with their time in these inferences."""
        return [*self._breaks(inferences), *self._recompiles(), *self._eager_ops(inferences)]

    def _breaks(self, inferences: Sequence[Inference]) -> list[Finding]:
        """Dynamo reports a break again for each caller that it gives up on, and in each recompile."""
        lines_by_break: dict[Stack, set[tuple[str, int]]] = {}
        first_reports: dict[Stack, tuple[Stack, str]] = {}
        for each, stack in zip(self._compilation.breaks, self._break_stacks, strict=True):
            first_reports.setdefault(stack[-1:], (stack, each.reason))
            lines_by_break.setdefault(stack[-1:], set()).update((file, line) for file, line, _ in each.frames)

        findings = []
        for innermost, lines in lines_by_break.items():
            stack, reason = first_reports[innermost]
            ended = {graph.number for graph in self._compilation.graphs if graph.ends_at in lines}
            last_launches = [
                launches[-1]
                for step, launches in zip(self._traced.steps, self._launches, strict=True)
                if step.graph in ended and launches
            ]
            ms = self._ms_until_next_graph(set(last_launches), inferences)
            text = f"the graph breaks at {_place(stack)}"
            findings.append(Finding("graph-break", text, ms, last_launches, _evidence(stack, reason)))
        return findings

    def _eager_launches(self) -> list[int]:
        pairs = zip(self._traced.steps, self._launches, strict=True)
        return [launch for step, launches in pairs if step.graph is None for launch in launches]

    def _ms_until_next_graph(self, launches: set[int], inferences: Sequence[Inference]) -> float:
        """Returns the mean time from these launches' ends to the next compiled one, or to the last op."""
        eager = set(self._eager_launches())
        nanoseconds = 0
        for inference in inferences:
            since = None
            for span in inference.spans:
                if since is not None:
                    nanoseconds += (span.end if span.launch in eager else span.start) - since
                is_outside = span.launch in launches or (since is not None and span.launch in eager)
                since = span.end if is_outside else None
        return nanoseconds / len(inferences) / _NS_PER_MS

    def _recompiles(self) -> list[Finding]:
        """A recompile takes no time in the inferences that are measured, which come after it."""
        return [
            Finding(
                "recompile",
                f"{each.function} was compiled {each.count} times, at {_place(stack)}",
                ms=0.0,
                launches=[],
                evidence=_evidence(stack, f"this guard failed: {each.reason}"),
            )
            for each, stack in zip(self._compilation.recompiles, self._recompile_stacks, strict=True)
        ]

    def _eager_ops(self, inferences: Sequence[Inference]) -> list[Finding]:
        eager = set(self._eager_launches())
        nanoseconds: Counter[int] = Counter()
        for inference in inferences:
            for span in inference.spans:
                if span.launch in eager:
                    nanoseconds[span.launch] += span.end - span.start
        total_ms = nanoseconds.total() / _NS_PER_MS
        if total_ms < _MIN_EAGER_SHARE * sum(inference.ms for inference in inferences):
            return []
        launches = [launch for launch, _ in nanoseconds.most_common()]
        text = f"{plural(len(eager), 'op')} ran in eager mode, outside any compiled graph"
        evidence = (
            "Dynamo leaves the ops at a break to eager mode, and a whole function whose loop has a break"
        )
        return [Finding("not-compiled", text, total_ms / len(inferences), launches, evidence)]
