"""Finds the code in which a thread waits by spinning. It goes by instructions, and needs no symbols.

A spinning thread is nearly always sampled just after its pause. That pause stands in a loop, or in a small
function that a loop calls. The loop counts as waiting, and so do the small functions that it calls to poll.
So does an outer loop that only polls.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from opblame.formats.machine_code.disassembly import Region
from opblame.formats.machine_code.instructions import call_target, jump_target
from opblame.formats.machine_code.polling import polling_around

_PAUSES = {
    # pause; tpause and umwait; mwaitx; and the system calls sched_yield and futex.
    "x86-64": re.compile(
        rb"(\xf3\x90|[\x66\xf2]\x41?\x0f\xae[\xf0-\xf7]|\x0f\x01\xfb|\xb8[\x18\xca]\0\0\0\x0f\x05)\Z"
    ),
    # yield, wfe and isb.
    "aarch64": re.compile(rb"([\x3f\x5f]\x20\x03\xd5|\xdf\x3f\x03\xd5)\Z"),
}
_CALL_BYTES = {"x86-64": 5, "aarch64": 4}
_MAX_PAUSE_BYTES = 7
_MAX_SPIN_LOOP_BYTES = 1024
_MAX_POLLED_FUNCTION_BYTES = 512
_MAX_PAUSE_FUNCTION_BYTES = 256
"""A function that does nothing but pause may be this long."""
_MIN_SPINNING_SHARE = 0.2
"""An outer loop is waiting only if the spin loop has this share of its samples. Below that, it may be work
with a lock in it."""


class Stretch(NamedTuple):
    """A range of addresses, without its end."""

    start: int
    end: int


def _pause_size_before(region: Region, address: int) -> int:
    """Returns the size of the pause that ends at this address, or 0 if none does."""
    offset = address - region.address
    pause = _PAUSES[region.architecture].search(region.code[max(0, offset - _MAX_PAUSE_BYTES) : offset])
    return len(pause[0]) if pause else 0


def _callees(region: Region, start: int, end: int) -> Iterator[int]:
    """Yields the functions of the region that the code from `start` to `end` calls directly."""
    for instruction in region.decode(start, end):
        target = call_target(instruction.text)
        if target is not None and 0 <= target - region.address < len(region.code):
            yield target


def _small_function(region: Region, start: int, max_bytes: int) -> Stretch | None:
    """Returns a function up to the first return that no earlier jump leads past, or None if it is long."""
    furthest_target = start
    for instruction in region.decode(start, start + max_bytes):
        target = jump_target(region.architecture, instruction.text)
        if target is not None and target < start + max_bytes:
            furthest_target = max(furthest_target, target)
        if instruction.mnemonic in ("ret", "jmp", "b") and instruction.address >= furthest_target:
            return Stretch(start, instruction.address + instruction.size)
    return None


def _spin_loop(region: Region, address: int) -> list[Stretch]:
    """Returns the small loop around an instruction and the small functions that it calls, or nothing."""
    start, end = region.loop_around(address)
    if start == address or end - start > _MAX_SPIN_LOOP_BYTES:
        return []
    stretches = [Stretch(start, end)]
    for callee in _callees(region, start, end):
        if function := _small_function(region, callee, _MAX_POLLED_FUNCTION_BYTES):
            stretches.append(function)
    return stretches


def _pause_function_called_before(region: Region, address: int, pause_ends: list[int]) -> Stretch | None:
    """Returns the function that is called just before this address, if it is small and has such a pause."""
    call_address = address - _CALL_BYTES[region.architecture]
    if not pause_ends or call_address < region.address:
        return None
    for callee in _callees(region, call_address, call_address + 1):
        if any(0 <= pause - callee <= _MAX_PAUSE_FUNCTION_BYTES for pause in pause_ends):
            function = _small_function(region, callee, _MAX_PAUSE_FUNCTION_BYTES)
            if function and any(function.start < pause <= function.end for pause in pause_ends):
                return function
    return None


def _outer_loop(
    region: Region, address: int, spin_loop: list[Stretch], samples: Counter[int]
) -> list[Stretch]:
    """Returns the sampled instructions that poll around the spin loop at this address."""
    polling_addresses = polling_around(region, address) & samples.keys()
    polling_samples = spinning_samples = 0
    for polling in polling_addresses:
        polling_samples += samples[polling]
        if any(start <= polling < end for start, end in spin_loop):
            spinning_samples += samples[polling]
    if spinning_samples < _MIN_SPINNING_SHARE * polling_samples:
        return []
    return [Stretch(polling, polling + 1) for polling in polling_addresses]


def spinning_stretches(region: Region, sampled: Collection[int]) -> list[Stretch]:
    """Returns the code of the region in which threads wait. `sampled` has the address of each sample."""
    if region.architecture not in _PAUSES:
        return []
    samples = Counter(sampled)
    pause_ends = [address for address in samples if _pause_size_before(region, address)]
    spin_loops = {}
    for address in pause_ends:
        pause_alone = Stretch(address - _pause_size_before(region, address), address + 1)
        spin_loops[address] = _spin_loop(region, address) or [pause_alone]
    for address in samples:
        if function := _pause_function_called_before(region, address, pause_ends):
            spin_loops[address] = [function, *_spin_loop(region, address)]
    stretches = []
    for address, spin_loop in spin_loops.items():
        stretches += spin_loop + _outer_loop(region, address, spin_loop, samples)
    return stretches
