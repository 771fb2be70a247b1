"""The optimised HLO module as a graph, launches and a schedule."""

import re
from collections.abc import Sequence

from opblame.build.launches import make_launch
from opblame.model.compilation import GRAPH, Launch, Line, Listing, Node, Place, group_name
from opblame.model.graph import Graph, Op
from opblame.tools.xla.buffers import Value, read_buffers
from opblame.tools.xla.hlo import Computation, Hlo, Instruction
from opblame.tools.xla.origins import PLUMBING, bodies, is_one_kernel, members

_MOVES = ("copy", "bitcast", "convert", "transpose", "broadcast", "reshape", "constant", *PLUMBING)


def _kernel(instruction: Instruction) -> str:
    if instruction.opcode == "fusion":
        return instruction.name
    target = re.search(r'custom_call_target="([^"]*)"', instruction.attributes)
    return target[1] if target else instruction.opcode


class Compiled:
    def __init__(self, hlo: Hlo, listing: Listing, nodes: Sequence[Node]) -> None:
        self._hlo, self._listing, self._nodes = hlo, listing, nodes
        self._instructions: list[Instruction] = []
        self.launches: list[Launch] = []
        self.has_untied_work = False
        """Whether an instruction computes something and names no node. Any node may be in it."""
        self.graph = self._graph(hlo.entry, None)
        self.positions = {each.name: index for index, each in enumerate(self._instructions)}

    def _graph(self, computation: Computation, within: int | None) -> Graph:
        graph = Graph(outputs=[computation.root] * bool(computation.root))
        for each in computation.instructions:
            graph.tensors[each.name] = each.tensor
            if each.opcode == "parameter":
                graph.inputs.append(each.name)
            elif each.opcode == "constant":
                graph.constants[each.name] = ""
            else:
                position, details = (
                    len(self.launches),
                    {"kernel": _kernel(each), "precision": each.tensor.dtype},
                )
                self._instructions.append(each)
                self.launches.append(self._launch(each, within))
                inner = {
                    role: self._graph(self._hlo.computations[n], position) for role, n in bodies(each).items()
                }
                graph.ops.append(
                    Op(each.name, each.opcode, each.operands, [each.name], {}, inner, details, line=each.line)
                )
        return graph

    def _launch(self, each: Instruction, within: int | None) -> Launch:
        line, place = self._listing[each.line], Place(GRAPH, each.line)
        nodes = [self._nodes[node] for node in line.nodes]
        parts = members(self._hlo, each) if is_one_kernel(each) else [each]
        only_moves = all(part.opcode in _MOVES for part in parts)
        self.has_untied_work |= line.basis != "exact" and not only_moves and not bodies(each)
        inserted = bool(nodes) and (each.opcode in PLUMBING or (line.basis != "exact" and only_moves))
        name = None
        if not nodes:
            name = each.name
        elif inserted:  # The other nodes are only those of its neighbours.
            name = f"{each.opcode} for {group_name(nodes[:1])}"
        return make_launch(
            self._nodes,
            line.nodes,
            line.basis,
            op_type=each.opcode,
            kernel=_kernel(each),
            inserted=inserted,
            site=place,
            lead=place,
            within=within,
            name=name,
        )

    def schedule(self, buffer_assignment: str) -> tuple[Listing, dict[str, int]]:
        """The allocations, then each instruction in its order with where its results lie; and the line of
        each."""
        allocations, values = read_buffers(buffer_assignment)
        held: dict[str, list[Value]] = {}
        for value in values:
            held.setdefault(value.instruction, []).append(value)
        lines = [
            Line(f"allocation {number}: {size:,} bytes, {purpose}")
            for number, size, purpose in allocations
            if purpose != "thread-local"
        ]
        placed: dict[int | None, tuple[int, str]] = {}
        for index, (each, launch) in enumerate(zip(self._instructions, self.launches, strict=True)):
            if each.opcode in PLUMBING:
                continue
            parent, indent = placed.get(launch.within, (0, ""))
            places = (
                f"allocation {v.allocation}[{v.offset:,}:{v.offset + v.size:,}]"
                for v in held.get(each.name, ())
            )
            where = f" in {', '.join(places) or 'the buffer of its operand'}" * bool(values)
            text = f"{indent}{each.name}({', '.join(each.operands)}) -> {each.type}{where}  # {launch.name}"
            lines.append(self._listing[each.line]._replace(text=text, parent=parent, origins=(each.line,)))
            placed[index] = len(lines), f"{indent}  "
        return Listing(lines), {
            self._instructions[index].name: line for index, (line, _) in placed.items() if index is not None
        }
