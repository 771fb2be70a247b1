"""Launches for a binary of which there are only samples: the code that each function has for each node."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from opblame.build.attribution import chain
from opblame.build.launches import make_launch, unmatched_launch
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, SOURCE, Launch, Line, Place, weakest
from opblame.model.sums import largest
from opblame.model.timing import LaunchTime, Sample

NO_LINE = "no line"

_Key = tuple[str, tuple[int, ...], int]
"""A function, some nodes, and for code of no node the line that it has."""


class Sampled(NamedTuple):
    launches: list[Launch]
    times: list[LaunchTime]
    samples: list[Sample]


def _launch(capture: Capture, key: _Key, lines: list[Line], hits: list[int]) -> Launch:
    (function, nodes, origin), name = key, capture.stages[ASM].base or SOURCE
    base, source = capture.listing(name), capture.listing(SOURCE)
    if not nodes:
        kind = base[origin].op if origin else NO_LINE
        return unmatched_launch(
            f"{kind} in {function}", kind, function, lead=Place(name, origin) if origin else None
        )
    ids = sorted(nodes, key=lambda node: -source[capture.nodes[node].line].weight)
    lead = Place(name, base.leading(sorted({number for line in lines for number in line.origins})))
    own = largest((line.basis, count + 1e-9) for line, count in zip(lines, hits, strict=True))
    basis, number = own or "inferred", lead.line
    for stage in chain(capture, name)[:0:-1]:
        if number:
            line = capture.listing(stage)[number]
            basis, number = weakest(basis, line.basis or "inferred"), (*line.origins, 0)[0]
    return make_launch(capture.nodes, ids, basis, op_type="", kernel=function, lead=lead)


def sampled_launches(capture: Capture, samples: Sequence[Sample], ms: float) -> Sampled:
    """Each sample stands for `ms`."""
    code, listing = capture.code, capture.listing(ASM)
    assert code
    groups: dict[_Key, list[int]] = {}
    for kernel in code.kernels:
        for number in range(kernel.first, kernel.last + 1):
            line = listing[number]
            key = kernel.name, line.nodes, 0 if line.nodes or not line.origins else line.origins[0]
            groups.setdefault(key, []).append(number)
    hits = Counter(sample.address for sample in samples)
    launches, owners = list[Launch](), dict[int | None, int]()
    for key, numbers in groups.items():
        addresses = [code.addresses[number - 1] for number in numbers]
        counts = [hits[address] for address in addresses]
        if key[1] or any(counts):
            owners |= dict.fromkeys(addresses, len(launches))
            launches.append(_launch(capture, key, [listing[number] for number in numbers], counts))
    placed = [sample._replace(launch=owners.get(sample.address)) for sample in samples]
    taken = Counter(sample.launch for sample in placed)
    times = [
        LaunchTime(taken[index] * ms, min(1, taken[index]), taken[index]) for index in range(len(launches))
    ]
    return Sampled(launches, times, placed)
