"""Makes `asm`: Inductor's kernels, each instruction with its line of C++, and the hot code of libraries.

A kernel spends much of its time in functions that it calls, such as `exp` of a library of maths. A sample
there counts for the call, which a return address on its stack tells.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from pathlib import Path

from opblame.build.builder import CaptureBuilder
from opblame.build.sampled_code import SampledCode
from opblame.formats.machine_code.elf import Binary, Instruction, at_call_sites, read_binary
from opblame.formats.machine_code.instructions import is_call
from opblame.formats.machine_code.jitdump import JitKernel
from opblame.model.compilation import Basis, Line, Listing
from opblame.model.timing import Inference
from opblame.runtime.sampler import Hit
from opblame.tools.inductor.compiled import CppKernel
from opblame.tools.inductor.executed import CompiledLaunch, ExecutedGraph
from opblame.tools.inductor.generated_code import CPP, GeneratedCode


class _Kernel:
    """The functions of one library that have code from the kernel's own lines."""

    def __init__(self, kernel: CppKernel, binary: Binary, shift: int) -> None:
        self._kernel = kernel
        self._binary = binary
        self._shift = shift
        everything = [instruction for function in binary.functions for instruction in function.instructions]
        placed = iter(at_call_sites(Path(kernel.library), everything, kernel.source, shift))
        self.instructions: list[Instruction] = []
        for function in binary.functions:
            instructions = [next(placed) for _ in function.instructions]
            if any(map(self._line_in_kernel, instructions)):
                self.instructions += instructions
        self._addresses = [instruction.address for instruction in self.instructions]

    def _line_in_kernel(self, instruction: Instruction) -> int:
        """Returns an instruction's line in the generated module, or 0 if it is none of the kernel's."""
        kernel = self._kernel
        if instruction.file != kernel.source or kernel.first_in_source is None:
            return 0
        line = instruction.line - kernel.first_in_source + kernel.first
        return line if kernel.first <= line <= kernel.last else 0

    def lines(self, cpp: Listing, offset: int) -> list[Line]:
        """Returns the lines of `asm`. An instruction without a line takes that of the one before it."""
        lines = []
        origin = 0
        for instruction in self.instructions:
            stated = self._line_in_kernel(instruction)
            is_stated = bool(stated and cpp[offset + stated].origins)
            if is_stated:
                origin = offset + stated
            line = Line(instruction.text, instruction.mnemonic)
            if origin:
                basis: Basis = "exact" if is_stated else "inferred"
                line = line._replace(origins=(origin,), basis=basis, nodes=cpp[origin].nodes)
            lines.append(line)
        return lines

    def _position(self, offset: int) -> int | None:
        address = self._binary.address_at(offset)
        if address is None:
            return None
        position = bisect_left(self._addresses, address + self._shift)
        is_listed = self._addresses[position : position + 1] == [address + self._shift]
        return position if is_listed else None

    def address_of(self, hit: Hit) -> int | None:
        """Returns the kernel's instruction that a sample lay in, or the call that it lay below."""
        library = self._kernel.library
        if hit.file == library and (position := self._position(hit.offset)) is not None:
            return self._addresses[position]
        for caller in hit.callers:
            position = self._position(caller.offset) if caller.file == library else None
            if position and is_call(self.instructions[position - 1].text):
                return self._addresses[position - 1]
        return None


def _hits_by_launch(hits: Sequence[Hit], inferences: Sequence[Inference]) -> dict[int, list[Hit]]:
    spans = [span for inference in inferences for span in inference.spans]
    starts = [span.start for span in spans]
    by_launch: dict[int, list[Hit]] = {}
    for hit in hits:
        position = bisect_right(starts, hit.time) - 1
        if position >= 0 and hit.time <= spans[position].end:
            by_launch.setdefault(spans[position].launch, []).append(hit)
    return by_launch


class MachineCode:
    """The code that the samples fell in. A kernel without samples is not listed."""

    def __init__(
        self,
        executed: ExecutedGraph,
        hits: Sequence[Hit],
        inferences: Sequence[Inference],
        jit_kernels: Sequence[JitKernel],
    ) -> None:
        self._executed = executed
        self._addresses: dict[Hit, int | None] = {}
        self._sampled: dict[str, tuple[CompiledLaunch, list[Hit]]] = {}
        by_launch = _hits_by_launch(hits, inferences)
        for compiled in executed.compiled:
            function = compiled.launch.statement.function
            if function in compiled.graph.kernels and compiled.position in by_launch:
                name = executed.kernel_name(compiled.graph, function)
                _, kernel_hits = self._sampled.setdefault(name, (compiled, []))
                kernel_hits += by_launch.pop(compiled.position)
        self._code = SampledCode([hit for each in by_launch.values() for hit in each], jit_kernels)

    def add_stage(self, builder: CaptureBuilder, generated: GeneratedCode) -> None:
        """Adds `asm`, whose origins are lines of `cpp`."""
        for name, (compiled, hits) in self._sampled.items():
            files = compiled.graph.kernels[compiled.launch.statement.function]
            shift = self._code.next_library_address()
            binary = read_binary(Path(files.library), shift=shift)
            kernel = _Kernel(files, binary, shift) if binary else None
            if kernel is None or not kernel.instructions:
                builder.note("some kernels have no line table, so the time of each stays with all its nodes")
                continue
            lines = kernel.lines(builder.listings[CPP], generated.offsets[compiled.graph.number])
            self._code.add_compiled_kernel(name, kernel.instructions, lines)
            self._addresses |= {hit: kernel.address_of(hit) for hit in hits}
        if generated:
            self._code.add_stage(builder, CPP)
        else:
            self._code.add_stage(builder)

    def address_of(self, hit: Hit) -> int | None:
        """Returns a sample's address in `asm`, if it has one."""
        return self._addresses[hit] if hit in self._addresses else self._code.address_of(hit)
