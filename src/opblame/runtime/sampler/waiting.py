"""Tells the samples of threads that wait from those of threads that work."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from opblame.formats.machine_code.disassembly import Region
from opblame.formats.machine_code.elf import code_segment
from opblame.formats.machine_code.spinning import spinning_stretches
from opblame.runtime.sampler import ANONYMOUS, Hit


def placed_in(region: Region, start: int, hits: Iterable[Hit]) -> dict[Hit, int]:
    """Returns the address of each hit that lies in a segment, which begins at offset `start` of its file."""
    addresses = {}
    for hit in hits:
        offset_in_segment = hit.offset - start
        if 0 <= offset_in_segment < len(region.code):
            addresses[hit] = region.address + offset_in_segment
    return addresses


def waiting_hits(hits: Sequence[Hit]) -> set[Hit]:
    """Returns the hits that lie in a spin loop."""
    hits_by_file: dict[str, list[Hit]] = {}
    for hit in hits:
        if hit.file not in ("", ANONYMOUS):
            hits_by_file.setdefault(hit.file, []).append(hit)
    waiting: set[Hit] = set()
    for file, file_hits in hits_by_file.items():
        waiting.update(_spinning_hits(Path(file), file_hits))
    return waiting


def _spinning_hits(file: Path, hits: Sequence[Hit]) -> list[Hit]:
    segment = code_segment(file, hits[0].offset)
    if not segment:
        return []
    region, start_in_file = segment
    addresses = placed_in(region, start_in_file, hits)
    stretches = spinning_stretches(region, addresses.values())
    spinning = set()
    for address in set(addresses.values()):
        if any(start <= address < end for start, end in stretches):
            spinning.add(address)
    return [hit for hit, address in addresses.items() if address in spinning]
