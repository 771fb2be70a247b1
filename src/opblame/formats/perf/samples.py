"""Gives each of perf's samples its address in a binary, and refuses a binary that is not the one profiled."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from opblame.formats.machine_code.elf import Binary, Function
from opblame.formats.perf.perf_script import PerfReader, PerfSample
from opblame.model.errors import OpblameError
from opblame.model.timing import Sample

_MAX_MISFIT_SHARE = 0.01
"""This share of the samples need not fit the binary, since a decoder may lose its way in a few places."""
_PAGE_SIZES = (1 << 12, 1 << 14, 1 << 16)
_SMALLEST_PAGE = min(_PAGE_SIZES)
_FILES_SHOWN = 3
_BUILD_ID_DIGITS_SHOWN = 12


class Placed(NamedTuple):
    """The samples that lie in a binary, and notes about the others."""

    samples: list[Sample]
    """A sample in a part of the binary that is not listed has no address."""
    notes: list[str]


class _Placement(NamedTuple):
    address: int | None
    fits: bool
    """All that perf says about the sample agrees with the binary."""


def _describe_busiest(samples_by_file: Counter[str]) -> str:
    parts = [f"{count:,} in {name}" for name, count in samples_by_file.most_common(_FILES_SHOWN)]
    if len(samples_by_file) > _FILES_SHOWN:
        parts.append("...")
    return ", ".join(parts)


def _address_range(function: Function) -> range:
    last = function.instructions[-1]
    return range(function.instructions[0].address, last.address + len(last.encoding))


def _round_up(size: int, page: int) -> int:
    return (size + page - 1) // page * page


class _AddressMap:
    """Translates the addresses of a running process to those of a binary."""

    def __init__(self, binary: Binary) -> None:
        self._segments = binary.segments
        self._ranges_by_start = {extent.start: extent for extent in map(_address_range, binary.functions)}
        self._starts = sorted(self._ranges_by_start)
        name_counts = Counter(function.name for function in binary.functions)
        self.functions = {
            function.name: self._ranges_by_start[function.instructions[0].address]
            for function in binary.functions
            if name_counts[function.name] == 1
        }
        """The addresses of each function whose name is unique."""
        self.instruction_starts = {
            instruction.address for function in binary.functions for instruction in function.instructions
        }

    def load_address(self, samples: Sequence[PerfSample]) -> int:
        """Returns the one page at which each sample falls into the function that perf names, or else 0."""
        named = [
            (sample.ip, self.functions[sample.symbol])
            for sample in samples
            if sample.symbol in self.functions
        ]
        if not named:
            return 0
        highest = min(ip - function.start for ip, function in named)
        lowest = max(ip - function.stop for ip, function in named) + 1
        highest_page = highest // _SMALLEST_PAGE * _SMALLEST_PAGE
        is_only_candidate = highest_page - _SMALLEST_PAGE < lowest <= highest_page
        return highest_page if is_only_candidate else 0

    def _is_in_function(self, address: int) -> bool:
        index = bisect_right(self._starts, address) - 1
        return index >= 0 and address in self._ranges_by_start[self._starts[index]]

    def _address_of_offset(self, file_offset: int) -> int | None:
        for segment in self._segments:
            if 0 <= file_offset - segment.offset < segment.size:
                return segment.address + file_offset - segment.offset
        return None

    def place(self, sample: PerfSample, load_address: int) -> _Placement:
        """Finds a sample's address from its symbol, its mapping or the load address, in that order."""
        function = self.functions.get(sample.symbol)
        file_offset = address = None
        fits = True
        if sample.mapping:
            file_offset = sample.ip - sample.mapping.start + sample.mapping.offset
            if self._segments:
                address = self._address_of_offset(file_offset)
                fits = address is not None

        if function and sample.symbol_offset is not None:
            by_symbol = function.start + sample.symbol_offset
            # Whatever else a loader does, it keeps an address's place in its page.
            if address not in (None, by_symbol) or (sample.ip - by_symbol) % _SMALLEST_PAGE:
                fits = False
            address = by_symbol
        elif address is None and self._is_in_function(sample.ip - load_address):
            address = sample.ip - load_address
        elif not self._segments:
            address = file_offset

        if address is not None:
            if function and address not in function:
                fits = False
            if address not in self.instruction_starts and self._is_in_function(address):
                fits = False
        return _Placement(address, fits)

    def fits_mapping(self, sample: PerfSample) -> bool:
        """Says whether the sample's mapping ends where a code segment does, for one of the page sizes."""
        if sample.mapping is None or not self._segments:
            return True
        mapping_end = sample.mapping.offset + sample.mapping.size
        return any(
            _round_up(segment.offset + segment.size, page) == mapping_end
            for segment in self._segments
            for page in _PAGE_SIZES
        )


def _profiled_file(samples: Sequence[PerfSample], name: str, address_map: _AddressMap) -> str | None:
    """Returns what perf calls the binary. One that was renamed since is recognised by its functions."""
    if any(sample.file == name for sample in samples):
        return name
    candidates = Counter(sample.file for sample in samples if sample.symbol in address_map.functions)
    return max(candidates, key=candidates.__getitem__, default=None)


def place_samples(profile: PerfReader, shown: str, binary: Binary, name: str, read_from: str) -> Placed:
    """Returns the samples that lie in the binary, or raises if it is not the one that was profiled.

    `shown` names the profile, `name` is the binary's name, and `read_from` is the file that listed it.
    """

    def wrong_binary(why: str) -> OpblameError:
        hint = "give the same binary that ran under perf, or profile this one"
        return OpblameError(f"{read_from} is not the binary that {shown} profiled: {why}", hint)

    address_map = _AddressMap(binary)
    samples_by_file = Counter(sample.file for sample in profile.samples)
    file = _profiled_file(profile.samples, name, address_map)
    if file is None:
        raise wrong_binary(f"no sample lies in {name or 'it'} ({_describe_busiest(samples_by_file)})")
    other_build_ids = profile.build_ids.get(file, set()) - {binary.build_id}
    if binary.build_id and other_build_ids:
        raise wrong_binary(
            f"its build ID is {binary.build_id[:_BUILD_ID_DIGITS_SHOWN]}, "
            f"and that of {file} was {min(other_build_ids)[:_BUILD_ID_DIGITS_SHOWN]}"
        )
    inside = [sample for sample in profile.samples if sample.file == file]
    if not all(map(address_map.fits_mapping, inside)):
        raise wrong_binary(f"the size of its code differs from that of {file}")

    load_address = address_map.load_address(inside)
    placements = [address_map.place(sample, load_address) for sample in inside]
    misfits = sum(not placement.fits for placement in placements)
    if misfits > _MAX_MISFIT_SHARE * len(inside):
        raise wrong_binary(
            f"{misfits:,} of {len(inside):,} samples do not lie at the start of an instruction of it"
        )
    if all(placement.address is None for placement in placements):
        raise OpblameError(
            f"{shown} does not say where in {file} its samples lie",
            "print it again: perf script --header --show-mmap-events --show-lost-events -F +symoff",
        )

    first_time = min(sample.time for sample in inside)
    samples = []
    for sample, placement in zip(inside, placements, strict=True):
        is_listed = placement.fits and placement.address in address_map.instruction_starts
        samples.append(
            Sample(sample.time - first_time, sample.thread, placement.address if is_listed else None)
        )
    del samples_by_file[file]
    return Placed(samples, _notes_on_other_files(samples_by_file, file, len(profile.samples)))


def _notes_on_other_files(other_files: Counter[str], file: str, total: int) -> list[str]:
    if not other_files:
        return []
    return [
        f"{other_files.total():,} of {total:,} samples lie outside {file}, "
        f"and do not count: {_describe_busiest(other_files)}"
    ]
