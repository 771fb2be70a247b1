"""Makes the `asm` stage of a runtime that compiles nothing for us, from the code that the samples fell in."""

import platform
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from opblame.build.builder import CaptureBuilder
from opblame.formats.machine_code.disassembly import Decoded, Region
from opblame.formats.machine_code.elf import Instruction, code_segment
from opblame.formats.machine_code.jitdump import JitKernel
from opblame.model.compilation import GRAPH, Code, Kernel, Line, Listing
from opblame.runtime.host import Timed
from opblame.runtime.sampler import ANONYMOUS, Hit
from opblame.runtime.sampler.waiting import placed_in

_ARCHITECTURES = {"x86_64": "x86-64", "aarch64": "aarch64"}
"""These are our names for the values of `platform.machine()`."""
_LIBRARY_ALIGNMENT = 1 << 28
"""In the listing, the addresses of each library are shifted by a multiple of this."""
_JIT_ALIGNMENT = 1 << 16
"""In the listing, each JIT kernel starts at a multiple of this."""
_PAGE_BYTES = 4096
_NEARBY_BYTES = 512
_MIN_NEARBY_SAMPLES = 3
"""A place in a library is listed if it has this many samples within `_NEARBY_BYTES`."""
_MAX_LOOPS = 200
"""At most this many loops of a library are listed. Its other samples are thinly spread over bookkeeping."""


def hits_during(hits: Sequence[Hit], windows: Sequence[Timed]) -> list[Hit]:
    """Returns the hits that were taken in one of the windows, which are in order of time."""
    starts = [window.start for window in windows]
    inside = []
    for hit in hits:
        position = bisect_right(starts, hit.time) - 1
        if position >= 0 and hit.time - starts[position] <= windows[position].nanoseconds:
            inside.append(hit)
    return inside


def _hot_loops(region: Region, addresses: list[int]) -> list[tuple[int, int]]:
    """Returns the start and the end of the loops around the densest of the sorted sample addresses."""
    nearby_counts = {}
    for address in addresses:
        first = bisect_left(addresses, address - _NEARBY_BYTES)
        nearby_counts[address] = bisect_right(addresses, address + _NEARBY_BYTES) - first

    loops: list[tuple[int, int]] = []
    for address in sorted(nearby_counts, key=lambda address: -nearby_counts[address]):
        if nearby_counts[address] < _MIN_NEARBY_SAMPLES or len(loops) == _MAX_LOOPS:
            break
        if not any(start <= address < end for start, end in loops):
            loops.append(region.loop_around(address))
    return loops


def _merge_overlaps(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Returns the ranges in order, with those that overlap or touch as one."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if merged:
            last_start, last_end = merged[-1]
            if start <= last_end:
                merged[-1] = (last_start, max(end, last_end))
                continue
        merged.append((start, end))
    return merged


def _up_to_return(instructions: Iterator[Decoded], last_sampled_address: int) -> Iterator[Decoded]:
    """Stops at the first `ret` after the last sample, because a JIT kernel keeps tables behind its code."""
    for instruction in instructions:
        yield instruction
        if instruction.address >= last_sampled_address and instruction.mnemonic == "ret":
            return


def _hits_by_kernel(hits: list[Hit], kernels: Sequence[JitKernel]) -> dict[int, list[Hit]]:
    """Returns the hits of each JIT kernel, by its position. Memory is reused, so the newest kernel wins."""
    kernels_by_page: dict[int, list[int]] = {}
    for index, kernel in enumerate(kernels):
        first_page = kernel.address // _PAGE_BYTES
        last_page = (kernel.address + len(kernel.code)) // _PAGE_BYTES
        for page in range(first_page, last_page + 1):
            kernels_by_page.setdefault(page, []).append(index)

    hits_by_kernel: dict[int, list[Hit]] = {}
    for hit in hits:
        for index in reversed(kernels_by_page.get(hit.address // _PAGE_BYTES, [])):
            kernel = kernels[index]
            if kernel.loaded <= hit.time and 0 <= hit.address - kernel.address < len(kernel.code):
                hits_by_kernel.setdefault(index, []).append(hit)
                break
    return hits_by_kernel


class SampledCode:
    """Disassembles the hot parts of libraries and JIT kernels, and lays them out in one address space.

    The library with most samples keeps its own addresses. Other libraries and JIT kernels follow it.
    """

    def __init__(self, hits: Sequence[Hit], jit: Sequence[JitKernel] = ()) -> None:
        architecture = _ARCHITECTURES.get(platform.machine(), "")
        self._code = Code(architecture, addresses=[], encodings=[], kernels=[])
        self._lines: list[Line] = []
        self._addresses: dict[Hit, int] = {}

        hits_by_file: dict[str, list[Hit]] = {}
        for hit in hits:
            hits_by_file.setdefault(hit.file or ANONYMOUS, []).append(hit)
        anonymous_hits = hits_by_file.pop(ANONYMOUS, [])
        for file in sorted(hits_by_file, key=lambda file: -len(hits_by_file[file])):
            self._add_library(Path(file), hits_by_file[file])
        self._add_jit_kernels(anonymous_hits, jit)

        listed = set(self._code.addresses)
        self._addresses = {hit: address for hit, address in self._addresses.items() if address in listed}

    def address_of(self, hit: Hit) -> int | None:
        """Returns the hit's address in the listing, or None if its instruction is not listed."""
        return self._addresses.get(hit)

    def next_library_address(self) -> int:
        """Returns by how much the addresses of a further library must be shifted."""
        return self._next_free_address(_LIBRARY_ALIGNMENT)

    def add_compiled_kernel(self, name: str, instructions: Sequence[Instruction], lines: list[Line]) -> None:
        """Lists a kernel that a compiler made for the model, whose lines have origins, after the rest."""
        self._code.kernels.append(
            Kernel(name, first=len(self._lines) + 1, last=len(self._lines) + len(lines))
        )
        self._lines += lines
        self._code.addresses.extend(instruction.address for instruction in instructions)
        self._code.encodings.extend(instruction.encoding.hex() for instruction in instructions)

    def add_stage(self, builder: CaptureBuilder, base: str = GRAPH) -> None:
        """Adds the code to the capture as `asm`, if there is any."""
        if self._lines:
            builder.add_asm(base, self._code, Listing(self._lines))

    def _next_free_address(self, alignment: int) -> int:
        if not self._lines:
            return 0
        return (self._code.addresses[-1] // alignment + 1) * alignment

    def _add_kernel(self, name: str, region: Region, instructions: Iterator[Decoded]) -> None:
        first_line = len(self._lines) + 1
        for instruction in instructions:
            text = f"{instruction.mnemonic} {instruction.operands}".strip()
            self._lines.append(Line(text, op=instruction.mnemonic))
            self._code.addresses.append(instruction.address)
            self._code.encodings.append(region.bytes_of(instruction).hex())
        if len(self._lines) >= first_line:
            self._code.kernels.append(Kernel(name, first=first_line, last=len(self._lines)))

    def _add_library(self, file: Path, hits: list[Hit]) -> None:
        """Lists each hot loop of the library as a kernel, named like `libonnxruntime+0x4f20`."""
        if len(hits) < _MIN_NEARBY_SAMPLES:
            return
        segment = code_segment(file, hits[0].offset)
        if segment is None:
            return
        region, file_offset = segment
        shift = self._next_free_address(_LIBRARY_ALIGNMENT)
        region = region._replace(address=shift + region.address)
        hit_addresses = placed_in(region, file_offset, hits)
        self._addresses.update(hit_addresses)

        addresses = sorted(hit_addresses.values())
        library = file.name.partition(".")[0]
        for start, end in _merge_overlaps(_hot_loops(region, addresses)):
            self._add_kernel(f"{library}+{start - shift:#x}", region, region.decode(start, end, addresses))

    def _add_jit_kernels(self, hits: list[Hit], kernels: Sequence[JitKernel]) -> None:
        """Lists each JIT kernel that has a hit. Kernels of one name are numbered, as `name#1`."""
        name_counts: Counter[str] = Counter()
        for index, kernel_hits in sorted(_hits_by_kernel(hits, kernels).items()):
            kernel = kernels[index]
            start = self._next_free_address(_JIT_ALIGNMENT) or _JIT_ALIGNMENT
            region = Region(self._code.architecture, start, kernel.code)
            hit_addresses = {hit: start + hit.address - kernel.address for hit in kernel_hits}
            self._addresses.update(hit_addresses)

            addresses = sorted(hit_addresses.values())
            instructions = region.decode(start, start + len(kernel.code), addresses)
            name_counts[kernel.name] += 1
            name = f"{kernel.name}#{name_counts[kernel.name]}"
            self._add_kernel(name, region, _up_to_return(instructions, addresses[-1]))
