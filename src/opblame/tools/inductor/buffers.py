"""Names the buffers of one call of a compiled graph, as tensors of the whole inference."""

from opblame.model.graph import Graph
from opblame.tools.inductor.compiled import CompiledGraph, Statement
from opblame.tools.pytorch.traced import Step, tensor_of


class CallBuffers:
    """Each write of a buffer makes a new tensor. Parameters and results go by their names in the model."""

    def __init__(
        self, compiled: CompiledGraph, step: Step, graph: Graph, storages: dict[str, str], suffix: str
    ) -> None:
        """It adds tensors to `graph`, and their memory to `storages`. `suffix` marks those of this call."""
        self._compiled = compiled
        self._graph = graph
        self._storages = storages
        self._suffix = suffix
        self._contents: dict[str, str] = {}
        """Each buffer now holds this tensor."""
        self._elements: dict[str, list[str]] = {}
        for element, whole in compiled.elements.items():
            self._elements.setdefault(whole, []).append(element)

        # With freezing, weights come before Dynamo's parameters. Changed inputs come before its results.
        for buffer in compiled.parameters:
            position = int(buffer.removeprefix("arg").partition("_")[0]) if buffer.startswith("arg") else -1
            position -= max(0, _parameter_count(compiled) - len(step.parameters))
            if 0 <= position < len(step.parameters) and self._fits(buffer, step.parameters[position]):
                self._contents[buffer] = step.parameters[position] or ""
        self._results: dict[str, str] = {}
        for result, name in zip(reversed(compiled.results), reversed(step.results), strict=False):
            if result and name and self._fits(self._viewed(result), name):
                self._results[self._viewed(result)] = name
        self._last_writers = {
            self._viewed(buffer): statement.line
            for statement in compiled.launches
            for buffer in self._written_by(statement)
        }

    def _fits(self, buffer: str, tensor: str | None) -> bool:
        if tensor not in self._graph.tensors:
            return False
        if buffer not in self._compiled.buffers:  # Its shape is symbolic, so only its position can tell.
            return True
        return tensor_of(*self._compiled.buffers[buffer]).bytes == self._graph.tensors[tensor].bytes

    def _viewed(self, buffer: str) -> str:
        """Returns the buffer that this one is a view of, or else itself."""
        while (alias := self._compiled.aliases.get(buffer)) and not alias.is_reuse and alias.of != buffer:
            buffer = alias.of
        return buffer

    def _allocation(self, buffer: str) -> str:
        while (alias := self._compiled.aliases.get(buffer)) and alias.of != buffer:
            buffer = alias.of
        return buffer

    def _written_by(self, statement: Statement) -> list[str]:
        return [element for buffer in statement.writes for element in self._elements.get(buffer, [buffer])]

    def _new_tensor(self, buffer: str, name: str) -> str:
        if buffer in self._compiled.buffers:
            self._graph.tensors.setdefault(name, tensor_of(*self._compiled.buffers[buffer]))
        self._contents[self._viewed(buffer)] = name
        return name

    def reads(self, statement: Statement) -> list[str]:
        """Returns the tensors that a launch reads. What it has only written itself is none of them."""
        tensors = []
        for buffer in map(self._viewed, statement.reads):
            reused = self._compiled.aliases.get(buffer)
            if buffer not in self._contents and reused:  # The launch works in place.
                buffer = self._viewed(reused.of)
            if buffer not in self._contents and not buffer.startswith("buf"):
                self._graph.constants[self._new_tensor(buffer, buffer + self._suffix)] = ""
            if buffer in self._contents:
                tensors.append(self._contents[buffer])
        return list(dict.fromkeys(tensors))

    def writes(self, statement: Statement) -> list[str]:
        """Returns the tensors that a launch makes. It must be asked after `reads`."""
        tensors = []
        for buffer in self._written_by(statement):
            viewed = self._viewed(buffer)
            name = buffer + self._suffix
            while name in self._graph.tensors:
                name += "'"
            if viewed in self._results and self._last_writers[viewed] == statement.line:
                name = self._results[viewed]
            allocation = self._allocation(buffer)
            is_parameter = allocation in self._compiled.parameters and allocation in self._contents
            memory = self._contents[allocation] if is_parameter else allocation + self._suffix
            self._storages[name] = self._storages.get(memory, memory) if is_parameter else memory
            tensors.append(self._new_tensor(buffer, name))
        return list(dict.fromkeys(tensors))


def _parameter_count(compiled: CompiledGraph) -> int:
    """Returns how many parameters AOTAutograd gave the graph, including those that freezing took away."""
    numbers = [int(name[3:].partition("_")[0]) for name in compiled.parameters if name.startswith("arg")]
    return max(numbers, default=-1) + 1
