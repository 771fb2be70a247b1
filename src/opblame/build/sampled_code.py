"""The `asm` stage of a runtime that compiles nothing for us: the code that the samples fell in."""

import platform
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from opblame.build.builder import CaptureBuilder
from opblame.formats.machine_code.disassembly import Decoded, Region
from opblame.formats.machine_code.elf import code_segment
from opblame.formats.machine_code.jitdump import JitKernel
from opblame.model.compilation import GRAPH, Code, Kernel, Line, Listing
from opblame.runtime.host import Timed
from opblame.runtime.sampler import ANONYMOUS, Hit
from opblame.runtime.sampler.waiting import placed_in

_ARCHITECTURES = {"x86_64": "x86-64", "aarch64": "aarch64"}
_LIBRARY_SPACING, _JIT_SPACING = 1 << 28, 1 << 16
_NEAR, _FEWEST_NEAR = 512, 3
"""A place in a library is listed if it has this many samples within this many bytes."""
_MOST_LOOPS = 200
"""Of one library. The rest of a runtime's samples are thinly spread over its bookkeeping."""


def during(hits: Sequence[Hit], windows: Sequence[Timed]) -> list[Hit]:
    starts = [window.start for window in windows]
    return [
        hit
        for hit in hits
        if (index := bisect_right(starts, hit.time))
        and hit.time - starts[index - 1] <= windows[index - 1].nanoseconds
    ]


def _hot_stretches(region: Region, addresses: list[int]) -> list[tuple[int, int]]:
    """`addresses` are sorted. Loops that overlap are one stretch."""
    near = {at: bisect_right(addresses, at + _NEAR) - bisect_left(addresses, at - _NEAR) for at in addresses}
    found: list[tuple[int, int]] = []
    for address in sorted(near, key=lambda at: -near[at]):
        if near[address] < _FEWEST_NEAR or len(found) == _MOST_LOOPS:
            break
        if not any(start <= address < end for start, end in found):
            found.append(region.loop_around(address))
    merged: list[tuple[int, int]] = []
    for start, end in sorted(found):
        if merged and start <= merged[-1][1]:
            start, earlier_end = merged.pop()
            end = max(end, earlier_end)
        merged.append((start, end))
    return merged


def _up_to_return(items: Iterator[Decoded], last_sample: int) -> Iterator[Decoded]:
    """A JIT kernel keeps its tables behind its code."""
    for item in items:
        yield item
        if item.address >= last_sample and item.mnemonic == "ret":
            return


class SampledCode:
    """The library with most samples keeps its own addresses. Other libraries and JIT kernels follow it."""

    def __init__(self, hits: Sequence[Hit], jit: Sequence[JitKernel] = ()) -> None:
        self._code = Code(_ARCHITECTURES.get(platform.machine(), ""), [], [], [])
        self._lines: list[Line] = []
        self._addresses: dict[Hit, int] = {}
        by_file: dict[str, list[Hit]] = {}
        for hit in hits:
            by_file.setdefault(hit.file or ANONYMOUS, []).append(hit)
        anonymous = by_file.pop(ANONYMOUS, [])
        for file in sorted(by_file, key=lambda file: -len(by_file[file])):
            self._add_library(Path(file), by_file[file])
        self._add_jit(anonymous, jit)
        listed = set(self._code.addresses)
        self._addresses = {hit: address for hit, address in self._addresses.items() if address in listed}

    def address_of(self, hit: Hit) -> int | None:
        return self._addresses.get(hit)

    def add_stage(self, builder: CaptureBuilder) -> None:
        if self._lines:
            builder.add_asm(GRAPH, self._code, Listing(self._lines))

    def _next_base(self, spacing: int) -> int:
        return (self._code.addresses[-1] // spacing + 1) * spacing if self._lines else 0

    def _add_kernel(self, name: str, region: Region, items: Iterator[Decoded]) -> None:
        first = len(self._lines) + 1
        for item in items:
            self._lines.append(Line(f"{item.mnemonic} {item.operands}".strip(), item.mnemonic))
            self._code.addresses.append(item.address)
            self._code.encodings.append(region.bytes_of(item).hex())
        if len(self._lines) >= first:
            self._code.kernels.append(Kernel(name, first, len(self._lines)))

    def _add_library(self, file: Path, hits: list[Hit]) -> None:
        if len(hits) < _FEWEST_NEAR or not (found := code_segment(file, hits[0].offset)):
            return
        base, (region, start) = self._next_base(_LIBRARY_SPACING), found
        region = region._replace(address=base + region.address)
        placed = placed_in(region, start, hits)
        self._addresses |= placed
        addresses = sorted(placed.values())
        name = file.name.partition(".")[0]
        for first, end in _hot_stretches(region, addresses):
            self._add_kernel(f"{name}+{first - base:#x}", region, region.decode(first, end, addresses))

    def _add_jit(self, hits: list[Hit], kernels: Sequence[JitKernel]) -> None:
        by_page: dict[int, list[int]] = {}
        for index, kernel in enumerate(kernels):
            for page in range(kernel.address >> 12, ((kernel.address + len(kernel.code)) >> 12) + 1):
                by_page.setdefault(page, []).insert(0, index)
        inside: dict[int, list[Hit]] = {}
        for hit in hits:
            for index in by_page.get(hit.address >> 12, ()):
                kernel = kernels[index]
                if kernel.loaded <= hit.time and 0 <= hit.address - kernel.address < len(kernel.code):
                    inside.setdefault(index, []).append(hit)
                    break
        seen: Counter[str] = Counter()
        for index, own in sorted(inside.items()):
            kernel = kernels[index]
            region = Region(
                self._code.architecture, self._next_base(_JIT_SPACING) or _JIT_SPACING, kernel.code
            )
            placed = {hit: region.address + hit.address - kernel.address for hit in own}
            self._addresses |= placed
            addresses = sorted(placed.values())
            items = region.decode(region.address, region.address + len(kernel.code), addresses)
            seen[kernel.name] += 1
            self._add_kernel(
                f"{kernel.name}#{seen[kernel.name]}", region, _up_to_return(items, addresses[-1])
            )
