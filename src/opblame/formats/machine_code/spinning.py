"""Finds the code in which a thread waits by spinning. It goes by instructions, and needs no symbols.

A spinning thread is nearly always sampled just after its pause. That pause stands in a loop, or in a small
function that a loop calls. The loop is waiting, and so are the small functions that it calls to poll. So is
a wider loop around it that only polls.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from opblame.formats.machine_code.disassembly import Region
from opblame.formats.machine_code.instructions import call_target, jump_target
from opblame.formats.machine_code.polling import polling_around

Stretch = tuple[int, int]
"""A first address, and the one after the last."""

_PAUSES = {
    # pause; tpause and umwait; mwaitx; and the system calls sched_yield and futex.
    "x86-64": re.compile(
        rb"(\xf3\x90|[\x66\xf2]\x41?\x0f\xae[\xf0-\xf7]|\x0f\x01\xfb|\xb8[\x18\xca]\0\0\0\x0f\x05)\Z"
    ),
    # yield, wfe and isb.
    "aarch64": re.compile(rb"([\x3f\x5f]\x20\x03\xd5|\xdf\x3f\x03\xd5)\Z"),
}
_CALL_BYTES = {"x86-64": 5, "aarch64": 4}
_LONGEST_PAUSE = 7
_LONGEST_LOOP, _LONGEST_FUNCTION, _LONGEST_WRAPPER = 1024, 512, 256
"""Bytes: of a spinning loop, of a function that it polls, and of one that only pauses."""
_LEAST_SPINNING = 0.2
"""The small loop's part of the samples of a wider one. Below it, that may be work with a lock in it."""


def _pause_before(region: Region, address: int) -> int:
    """The size of the pause that ends at this address, or 0."""
    offset = address - region.address
    pause = _PAUSES[region.architecture].search(region.code[max(0, offset - _LONGEST_PAUSE) : offset])
    return len(pause[0]) if pause else 0


def _callees(region: Region, start: int, end: int) -> Iterator[int]:
    for item in region.decode(start, end):
        target = call_target(f"{item.mnemonic} {item.operands}")
        if target is not None and 0 <= target - region.address < len(region.code):
            yield target


def _small_function(region: Region, start: int, longest: int) -> Stretch | None:
    """Up to the first return that no earlier jump leads past."""
    furthest = start
    for item in region.decode(start, start + longest):
        target = jump_target(region.architecture, f"{item.mnemonic} {item.operands}")
        if target is not None and target < start + longest:
            furthest = max(furthest, target)
        if item.mnemonic in ("ret", "jmp", "b") and item.address >= furthest:
            return start, item.address + item.size
    return None


def _loop(region: Region, address: int) -> list[Stretch]:
    """The small loop around an instruction, with the functions that it calls; or nothing."""
    start, end = region.loop_around(address)
    if start == address or end - start > _LONGEST_LOOP:
        return []
    polled = (_small_function(region, callee, _LONGEST_FUNCTION) for callee in _callees(region, start, end))
    return [(start, end), *filter(None, polled)]


def _callers(
    region: Region, pauses: Collection[int], addresses: Collection[int]
) -> Iterator[tuple[int, int]]:
    """Each sampled address that follows a call of a function with one of these pauses, and that function."""
    size = _CALL_BYTES[region.architecture]
    for address in addresses:
        if address - size >= region.address:
            for callee in _callees(region, address - size, address - size + 1):
                if any(0 <= pause - callee <= _LONGEST_WRAPPER for pause in pauses):
                    yield address, callee


def _wider_loop(region: Region, address: int, small: list[Stretch], samples: Counter[int]) -> list[Stretch]:
    """The sampled instructions that poll around the small loop at this address."""
    polling = polling_around(region, address) & samples.keys()
    spinning = sum(samples[at] for at in polling if any(start <= at < end for start, end in small))
    if spinning < _LEAST_SPINNING * sum(samples[at] for at in polling):
        return []
    return [(at, at + 1) for at in polling]


def spinning_stretches(region: Region, sampled: Collection[int]) -> list[Stretch]:
    """`sampled` has the address of each sample."""
    if region.architecture not in _PAUSES:
        return []
    samples = Counter(sampled)
    pauses = [address for address in samples if _pause_before(region, address)]
    loops = {}
    for pause in pauses:
        loops[pause] = _loop(region, pause) or [(pause - _pause_before(region, pause), pause + 1)]
    for address, callee in _callers(region, pauses, samples) if pauses else ():
        function = _small_function(region, callee, _LONGEST_WRAPPER)
        if function and any(function[0] < pause <= function[1] for pause in pauses):
            loops[address] = [function, *_loop(region, address)]
    stretches = []
    for address, small in loops.items():
        stretches += small + _wider_loop(region, address, small, samples)
    return stretches
