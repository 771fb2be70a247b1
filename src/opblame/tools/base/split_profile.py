"""Splits the inferences of an imported profile into workloads, as those of a recorded program are."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opblame.build.builder import CaptureBuilder
from opblame.build.workloads import merged_groups
from opblame.model.profile import Profile
from opblame.runtime.call_groups import CallGroup
from opblame.runtime.hook.call_shapes import CallShapes

_MAX_FINE_BINS = 96
"""Beyond this many bins, inferences are sorted only by their size in all."""


class Part(NamedTuple):
    """The inferences of one workload."""

    group: CallGroup
    import_into: Callable[[CaptureBuilder], Profile]
    """It does for them what the importer has done for all."""


@dataclass(frozen=True, kw_only=True)
class SplitProfile(Profile):
    """An importer returns this for a profile whose inferences have several groups of shapes."""

    runtime: str
    parts: Sequence[Part]
    wall_ms: float
    """This long passed from the start of the first inference to the end of the last."""
    outside_ms: float


def group_inferences(
    shapes: Sequence[CallShapes], nanoseconds: Sequence[int]
) -> list[tuple[CallGroup, list[int]]]:
    """Returns each workload, with the positions of its inferences."""
    keys: list[Hashable] = [each.bin_key() for each in shapes]
    if len(set(keys)) > _MAX_FINE_BINS:
        keys = [each.coarse_key() for each in shapes]
    bins: dict[Hashable, CallGroup] = {}
    positions: dict[str, list[int]] = {}
    for position, key in enumerate(keys):
        call = CallGroup.of_call(repr(key), shapes[position], nanoseconds[position])
        positions.setdefault(repr(key), []).append(position)
        if bins.setdefault(key, call) is not call:
            bins[key].merge(call)
    return [
        (group, [position for name in group.bins for position in positions[name]])
        for group in merged_groups(bins.values())
    ]
