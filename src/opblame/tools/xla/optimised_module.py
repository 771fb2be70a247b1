"""Makes a graph, launches and a schedule of the optimised HLO module."""

import re
from collections.abc import Sequence

from opblame.build.launches import make_launch
from opblame.model.compilation import GRAPH, Launch, Line, Listing, Node, Place, group_name
from opblame.model.graph import Graph, Op
from opblame.tools.xla.buffers import Value, read_buffers
from opblame.tools.xla.hlo import FORWARDING_OPCODES, NO_WORK_OPCODES, Computation, HloModule, Instruction

_MOVING_OPCODES = ("copy", "bitcast", "convert", "transpose", "broadcast", "reshape", *NO_WORK_OPCODES)
_CUSTOM_CALL_TARGET = re.compile(r'custom_call_target="([^"]*)"')


def _kernel_name(instruction: Instruction) -> str:
    """Returns a fusion's own name, a custom call's target, or else the opcode."""
    if instruction.opcode == "fusion":
        return instruction.name
    target = _CUSTOM_CALL_TARGET.search(instruction.attributes)
    return target[1] if target else instruction.opcode


def _describe_places(values: Sequence[Value]) -> str:
    """Says where the parts of one instruction's result lie."""
    if not values:
        return "the buffer of its operand"
    return ", ".join(
        f"allocation {value.allocation}[{value.offset:,}:{value.offset + value.size:,}]" for value in values
    )


class OptimisedModule:
    """Has a launch for each scheduled instruction but parameters and constants."""

    def __init__(self, hlo: HloModule, listing: Listing, nodes: Sequence[Node]) -> None:
        self._hlo = hlo
        self._listing = listing
        self._nodes = nodes
        self._instructions: list[Instruction] = []
        """The instruction of each launch."""
        self.launches: list[Launch] = []
        self.launch_of_instruction: dict[str, int] = {}
        self.has_unmatched_work = False
        """Whether an instruction computes something and names no node. Any node may be in it."""
        self.graph = self._add_computation(hlo.entry, within=None)

    def _add_computation(self, computation: Computation, within: int | None) -> Graph:
        """Adds the launches of a computation that the launch `within` runs, and returns its graph."""
        graph = Graph(outputs=[computation.root] if computation.root else [])
        for instruction in computation.instructions:
            graph.tensors[instruction.name] = instruction.tensor
            if instruction.opcode == "parameter":
                graph.inputs.append(instruction.name)
            elif instruction.opcode == "constant":
                graph.constants[instruction.name] = ""
            else:
                graph.ops.append(self._add_instruction(instruction, within))
        return graph

    def _add_instruction(self, instruction: Instruction, within: int | None) -> Op:
        """Adds the launch of an instruction and those of its bodies, and returns its op of the graph."""
        launch = len(self.launches)
        self._instructions.append(instruction)
        self.launch_of_instruction[instruction.name] = launch
        self._add_launch(instruction, within)
        bodies = {
            role: self._add_computation(self._hlo.computations[name], within=launch)
            for role, name in instruction.bodies.items()
        }
        return Op(
            name=instruction.name,
            type=instruction.opcode,
            inputs=instruction.operands,
            outputs=[instruction.name],
            bodies=bodies,
            details={"kernel": _kernel_name(instruction), "precision": instruction.tensor.dtype},
            line=instruction.line,
        )

    def _add_launch(self, instruction: Instruction, within: int | None) -> None:
        line = self._listing[instruction.line]
        names_its_nodes = line.basis == "exact"
        only_moves_data = self._only_moves_data(instruction)
        if not (names_its_nodes or only_moves_data or instruction.bodies):
            self.has_unmatched_work = True

        name = None
        is_inserted = False
        if not line.nodes:
            name = instruction.name
        elif instruction.opcode in FORWARDING_OPCODES or (only_moves_data and not names_its_nodes):
            is_inserted = True
            # Any nodes after the first are only those of its neighbours.
            name = f"{instruction.opcode} for {group_name([self._nodes[line.nodes[0]]])}"
        place = Place(GRAPH, instruction.line)
        launch = make_launch(
            self._nodes,
            line.nodes,
            line.basis,
            op_type=instruction.opcode,
            kernel=_kernel_name(instruction),
            inserted=is_inserted,
            site=place,
            lead=place,
            within=within,
            name=name,
        )
        self.launches.append(launch)

    def _only_moves_data(self, instruction: Instruction) -> bool:
        parts = self._hlo.members(instruction) if instruction.is_one_kernel else [instruction]
        return all(part.opcode in _MOVING_OPCODES for part in parts)

    def schedule(self, buffer_assignment: str) -> tuple[Listing, dict[str, int]]:
        """Returns the listing of `schedule`, and each instruction's line in it.

        It lists the allocations, and then each instruction in its order with where its results lie.
        """
        allocations, values = read_buffers(buffer_assignment)
        results: dict[str, list[Value]] = {}
        for value in values:
            results.setdefault(value.instruction, []).append(value)
        lines = [
            Line(f"allocation {allocation.number}: {allocation.size:,} bytes, {allocation.purpose}")
            for allocation in allocations
            if allocation.purpose != "thread-local"
        ]

        line_of_launch: dict[int, int] = {}
        depth_of_line = {0: -1}  # Line 0 is the parent of the entry's instructions.
        for index, (instruction, launch) in enumerate(zip(self._instructions, self.launches, strict=True)):
            if instruction.opcode in FORWARDING_OPCODES:
                continue
            parent = 0 if launch.within is None else line_of_launch[launch.within]
            depth = depth_of_line[parent] + 1
            text = (
                f"{'  ' * depth}{instruction.name}({', '.join(instruction.operands)}) -> {instruction.type}"
            )
            if values:
                text += f" in {_describe_places(results.get(instruction.name, ()))}"
            text += f"  # {launch.name}"
            graph_line = self._listing[instruction.line]
            lines.append(graph_line._replace(text=text, parent=parent, origins=(instruction.line,)))
            line_of_launch[index] = len(lines)
            depth_of_line[len(lines)] = depth
        line_of_name = {self._instructions[index].name: line for index, line in line_of_launch.items()}
        return Listing(lines), line_of_name
