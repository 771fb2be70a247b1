"""Makes the nodes of an imported module out of the framework's ops that its metadata names."""

from collections.abc import Iterable

from opblame.build.mlir.source_stage import source_of_names
from opblame.model.python_lines import Stack, names_by_stack
from opblame.tools.xla.hlo import FORWARDING_OPCODES, HloModule, Instruction

_NOT_FRAMEWORK_OPS = ("", "XLA_Args", "XLA_Retvals")


def named_instructions(hlo: HloModule) -> list[Instruction]:
    """Returns the instructions whose metadata names an op of the framework."""
    return [
        instruction
        for computation in hlo.computations.values()
        for instruction in computation.instructions
        if instruction.op_name not in _NOT_FRAMEWORK_OPS and instruction.opcode not in FORWARDING_OPCODES
    ]


def _op_type(instruction: Instruction) -> str:
    """Returns the op's type. JAX states none, but ends the name with it: `jit(f)/dot_general[...]`."""
    return instruction.op_type or instruction.op_name.rpartition("/")[2].partition("[")[0]


class FrameworkOps:
    """Holds a node for each op name. JAX gives one name to the ops of many lines, so each stack gets one."""

    def __init__(self, instructions: Iterable[Instruction]) -> None:
        instructions = list(instructions)
        self._names = names_by_stack(
            (instruction.op_name, instruction.frames) for instruction in instructions
        )
        types: dict[str, str] = {}
        stacks: dict[str, Stack] = {}
        for instruction in instructions:
            name = self._node_name(instruction)
            types[name] = _op_type(instruction)
            stacks[name] = stacks.get(name) or instruction.frames
        nodes, self.listing = source_of_names(types)
        self.nodes = [node._replace(frames=stacks[node.name]) for node in nodes]
        self._lines = {node.name: node.line for node in nodes}

    def source_line_of(self, instruction: Instruction) -> int:
        """Returns the line of `source` that an instruction came from, or 0."""
        return self._lines.get(self._node_name(instruction), 0)

    def _node_name(self, instruction: Instruction) -> str:
        return self._names.get((instruction.op_name, instruction.frames), instruction.op_name)
