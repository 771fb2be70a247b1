"""Tells the samples of threads that wait from those of threads that work."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from opblame.formats.machine_code.disassembly import Region
from opblame.formats.machine_code.elf import code_segment
from opblame.formats.machine_code.spinning import spinning_stretches
from opblame.runtime.sampler import ANONYMOUS, Hit


def placed_in(region: Region, start: int, hits: Iterable[Hit]) -> dict[Hit, int]:
    """The addresses of those hits of a file that lie in a segment of it, which begins at offset `start`."""
    return {
        hit: region.address + hit.offset - start for hit in hits if 0 <= hit.offset - start < len(region.code)
    }


def waiting_hits(hits: Sequence[Hit]) -> set[Hit]:
    by_file: dict[str, list[Hit]] = {}
    for hit in hits:
        if hit.file not in ("", ANONYMOUS):
            by_file.setdefault(hit.file, []).append(hit)
    waiting: set[Hit] = set()
    for file, own in by_file.items():
        if found := code_segment(Path(file), own[0].offset):
            placed = placed_in(*found, own)
            addresses = set(placed.values())
            stretches = spinning_stretches(found[0], placed.values())
            spinning = {at for at in addresses if any(start <= at < end for start, end in stretches)}
            waiting.update(hit for hit, address in placed.items() if address in spinning)
    return waiting
