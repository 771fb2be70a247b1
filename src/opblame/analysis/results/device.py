"""Defines the parts of answers that only a run on a device has."""

from typing import TypedDict

from opblame.model.device import DeviceSummary


class RankRow(TypedDict):
    """One rank. Its times are those of a mean step or, if `steps` is 0, of the whole profile."""

    id: str
    """`RUN:id` names its capture."""
    rank: int
    steps: int
    step_ms: float
    compute_ms: float
    communication_ms: float
    exposed_communication_ms: float
    device: DeviceSummary


class Ranks(TypedDict):
    """Several ranks of one job."""

    rows: list[RankRow]
    world_size: int | None
    waited_for: int | None
    """The others of `rows` wait for this rank. It is None if that cannot be said of any."""
    evidence: str
    shown: int
    """The rest of the answer is about this rank."""
