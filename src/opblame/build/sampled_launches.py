"""Makes launches for a binary of which there are only samples, and no timed calls.

The instructions that one function has for one set of nodes count as one launch.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from opblame.build.attribution import stage_chain
from opblame.build.launches import make_launch, unmatched_launch
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, SOURCE, Basis, Code, Launch, Line, Listing, Place, weakest
from opblame.model.sums import largest
from opblame.model.timing import LaunchTime, Sample

NO_LINE = "no line"
"""This is the type of a launch whose instructions have no origin."""

_UNSAMPLED_VOTE = 1e-9
"""Each instruction has this much say in its launch's basis, which decides where there are no samples."""


class TimedLaunches(NamedTuple):
    """These are launches with their times, and the samples that were given to them."""

    launches: list[Launch]
    times: list[LaunchTime]
    samples: list[Sample]


class _Group(NamedTuple):
    """The instructions that have all of this in common make one launch."""

    function: str
    nodes: tuple[int, ...]
    origin: int
    """Instructions without nodes are told apart by their first origin. For all others it is 0."""


def _group_instructions(code: Code, listing: Listing) -> dict[_Group, list[int]]:
    """Returns the lines of `asm` that are in each group."""
    groups: dict[_Group, list[int]] = {}
    for kernel in code.kernels:
        for number in range(kernel.first, kernel.last + 1):
            line = listing[number]
            origin = line.origins[0] if line.origins and not line.nodes else 0
            groups.setdefault(_Group(kernel.name, line.nodes, origin), []).append(number)
    return groups


def _weakest_link_to_source(capture: Capture, place: Place) -> Basis:
    """Returns how surely a line leads back to `source`, along the first origin of each line."""
    basis: Basis = "exact"
    number = place.line
    stages_after_source = stage_chain(capture, place.stage)[1:]
    for stage in reversed(stages_after_source):
        if not number:
            break
        line = capture.listing(stage)[number]
        basis = weakest(basis, line.basis or "inferred")
        number = line.origins[0] if line.origins else 0
    return basis


def _launch(capture: Capture, group: _Group, lines: list[Line], sample_counts: list[int]) -> Launch:
    """Returns the launch of a group. `lines` are its instructions, which have that many samples each."""
    base_name = capture.stages[ASM].base or SOURCE
    base = capture.listing(base_name)
    if not group.nodes:
        op_type = NO_LINE
        place = None
        if group.origin:
            op_type = base[group.origin].op
            place = Place(base_name, group.origin)
        return unmatched_launch(f"{op_type} in {group.function}", op_type, group.function, lead=place)

    source = capture.listing(SOURCE)
    heaviest_first = sorted(group.nodes, key=lambda node: -source[capture.nodes[node].line].weight)
    origins = sorted({origin for line in lines for origin in line.origins})
    lead = Place(base_name, base.leading(origins))
    votes = ((line.basis, count + _UNSAMPLED_VOTE) for line, count in zip(lines, sample_counts, strict=True))
    instructions_basis = largest(votes) or "inferred"
    basis = weakest(instructions_basis, _weakest_link_to_source(capture, lead))
    return make_launch(capture.nodes, heaviest_first, basis, op_type="", kernel=group.function, lead=lead)


def sampled_launches(capture: Capture, samples: Sequence[Sample], ms_per_sample: float) -> TimedLaunches:
    """Returns a launch for each group of instructions that has nodes or samples."""
    code = capture.code
    assert code
    listing = capture.listing(ASM)
    counts_by_address = Counter(sample.address for sample in samples)
    launches: list[Launch] = []
    launch_at: dict[int | None, int] = {}
    for group, numbers in _group_instructions(code, listing).items():
        addresses = [code.addresses[number - 1] for number in numbers]
        sample_counts = [counts_by_address[address] for address in addresses]
        if group.nodes or any(sample_counts):
            launch_at.update(dict.fromkeys(addresses, len(launches)))
            launches.append(_launch(capture, group, [listing[number] for number in numbers], sample_counts))

    placed = [sample._replace(launch=launch_at.get(sample.address)) for sample in samples]
    counts_by_launch = Counter(sample.launch for sample in placed)
    times = []
    for launch in range(len(launches)):
        count = counts_by_launch[launch]
        times.append(LaunchTime(ms=count * ms_per_sample, calls=1 if count else 0, samples=count))
    return TimedLaunches(launches, times, placed)
