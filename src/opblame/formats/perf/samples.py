"""Gives each of perf's samples its address in a binary, and refuses a binary that is not the one profiled."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from opblame.formats.machine_code.elf import Binary
from opblame.formats.perf.perf_script import PerfReader, PerfSample
from opblame.model.errors import OpblameError
from opblame.model.timing import Sample

_ASTRAY = 0.01
"""Of the samples: a decoder may lose its way in a few places."""
_PAGES = (1 << 12, 1 << 14, 1 << 16)


class Placed(NamedTuple):
    samples: list[Sample]
    """Those in the binary. One in a part that is not listed has no address."""
    notes: list[str]


def _some(files: Counter[str]) -> str:
    return ", ".join(f"{count:,} in {name}" for name, count in files.most_common(3)) + ", ..." * (
        len(files) > 3
    )


class _Placer:
    def __init__(self, binary: Binary) -> None:
        self._segments = binary.segments
        names = Counter(function.name for function in binary.functions)
        ends = {
            items[0].address: items[-1].address + len(items[-1].encoding) for _, items in binary.functions
        }
        self._starts = sorted(ends)
        self._ends = [ends[start] for start in self._starts]
        self.functions = {
            name: range(items[0].address, ends[items[0].address])
            for name, items in binary.functions
            if names[name] == 1
        }
        self.instructions = {item.address for function in binary.functions for item in function.instructions}
        self._base = 0

    def find_base(self, samples: Sequence[PerfSample]) -> None:
        """Where it was loaded, if only one page puts each sample into the function that perf names."""
        known = [(each.ip, self.functions[each.symbol]) for each in samples if each.symbol in self.functions]
        if known:
            highest = min(ip - function.start for ip, function in known) // _PAGES[0] * _PAGES[0]
            lowest = max(ip - function.stop for ip, function in known) + 1
            self._base = highest if highest - _PAGES[0] < lowest <= highest else 0

    def is_listed(self, address: int) -> bool:
        at = bisect_right(self._starts, address) - 1
        return at >= 0 and address < self._ends[at]

    def _mapped(self, sample: PerfSample) -> int | None:
        if sample.mapping is None:
            return None
        offset = sample.ip - sample.mapping.start + sample.mapping.offset
        return next(
            (s.address + offset - s.offset for s in self._segments if 0 <= offset - s.offset < s.size), None
        )

    def address(self, sample: PerfSample) -> tuple[int | None, bool]:
        """And whether all that perf says of the sample fits the binary."""
        function, address = self.functions.get(sample.symbol), self._mapped(sample)
        fits = address is not None or not (sample.mapping and self._segments)
        if function and sample.symbol_offset is not None:
            by_symbol = function.start + sample.symbol_offset
            # Whatever else a loader does, it keeps an address's place in its page.
            fits &= address in (None, by_symbol) and (sample.ip - by_symbol) % _PAGES[0] == 0
            address = by_symbol
        elif address is None and self.is_listed(sample.ip - self._base):
            address = sample.ip - self._base
        elif address is None and sample.mapping and not self._segments:
            address = sample.ip - sample.mapping.start + sample.mapping.offset
        if address is None:
            return None, fits
        fits &= not function or address in function
        return address, fits and (address in self.instructions or not self.is_listed(address))

    def fits_mapping(self, sample: PerfSample) -> bool:
        mapping = sample.mapping
        if mapping is None or not self._segments:
            return True
        ends = (-(-(each.offset + each.size) // page) * page for each in self._segments for page in _PAGES)
        return mapping.offset + mapping.size in ends


def _profiled_file(samples: Sequence[PerfSample], name: str, placer: _Placer) -> str | None:
    """By its name, or if it was renamed since, by its functions."""
    if any(sample.file == name for sample in samples):
        return name
    alike = Counter(sample.file for sample in samples if sample.symbol in placer.functions)
    return alike.most_common(1)[0][0] if alike else None


def place_samples(profile: PerfReader, shown: str, binary: Binary, name: str, holder: str) -> Placed:
    """`shown` names the profile, `name` is the binary's, and `holder` the file that it was read from."""

    def refusal(why: str) -> OpblameError:
        hint = "give the very binary that ran under perf, or profile this one"
        return OpblameError(f"{holder} is not the binary that {shown} profiled: {why}", hint)

    placer, files = _Placer(binary), Counter(sample.file for sample in profile.samples)
    if (file := _profiled_file(profile.samples, name, placer)) is None:
        raise refusal(f"no sample lies in {name or 'it'} ({_some(files)})")
    if binary.build_id and (others := profile.build_ids.get(file, set()) - {binary.build_id}):
        raise refusal(f"its build ID is {binary.build_id[:12]}, and that of {file} was {min(others)[:12]}")
    own = [sample for sample in profile.samples if sample.file == file]
    if not all(map(placer.fits_mapping, own)):
        raise refusal(f"its code has another size than that of {file} had")
    placer.find_base(own)
    found = list(map(placer.address, own))
    if (astray := sum(not fits for _, fits in found)) > _ASTRAY * len(own):
        raise refusal(f"{astray:,} of {len(own):,} samples do not lie at the start of an instruction of it")
    if all(address is None for address, _ in found):
        raise OpblameError(
            f"{shown} does not say where in {file} its samples lie",
            "print it again: perf script --header --show-mmap-events --show-lost-events -F +symoff",
        )
    zero = min(sample.time for sample in own)
    samples = [
        Sample(
            sample.time - zero, sample.thread, address if fits and address in placer.instructions else None
        )
        for sample, (address, fits) in zip(own, found, strict=True)
    ]
    del files[file]
    notes = [
        f"{files.total():,} of {len(profile.samples):,} samples lie outside {file}, "
        f"and do not count: {_some(files)}"
    ]
    return Placed(samples, notes * bool(files))
