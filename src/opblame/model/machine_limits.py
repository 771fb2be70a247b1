"""Describes the most that a machine can do, and the least time that follows for a launch."""

import math
from typing import Literal, NamedTuple, TypedDict

from opblame.model.errors import OpblameError

PRECISIONS = ("f64", "f32", "bf16", "f16", "i8")
"""Arithmetic has a rate for each of these. `i8` stands for all integers of 8 bits or fewer."""

Bound = Literal["compute", "memory"]

_MEMORY = "memory"
_HINT = "write --limits here, or GFLOP/s and GB/s as in --limits f32=85,i8=340,memory=20"


class Bandwidth(TypedDict):
    """The rates, in GB/s, at which data moves if a working set has this many bytes."""

    bytes: int
    read_gb_s: float
    mixed_gb_s: float
    """The most that reads and writes reach together."""


class MachineLimits(TypedDict):
    """The rates that no launch can exceed."""

    source: Literal["measured", "given"]
    threads: int | None
    """They were measured on this many threads."""
    gflop_s: dict[str, float]
    """The rate of each precision. One that is missing is not known."""
    bandwidths: list[Bandwidth]
    """The smallest working set is first."""
    int8_instructions: bool | None
    """Whether the processor has dot products of bytes, if that is known."""


class LaunchLimit(NamedTuple):
    """The least time of one call of a launch, by each of its two needs. A need that is unknown is 0."""

    compute_ms: float = 0.0
    memory_ms: float = 0.0

    @property
    def ms(self) -> float:
        """Gives the least time, which is 0 if it is not known. Arithmetic and memory can overlap."""
        return max(self.compute_ms, self.memory_ms)

    @property
    def bound(self) -> Bound:
        """Says which need sets that time."""
        return "compute" if self.compute_ms >= self.memory_ms else "memory"


def bandwidth_at(limits: MachineLimits, working_set: int) -> Bandwidth | None:
    """Returns the best rates that a working set of this size could have, or None if none are known."""
    smaller = [entry["bytes"] for entry in limits["bandwidths"] if entry["bytes"] <= working_set]
    entries = [entry for entry in limits["bandwidths"] if entry["bytes"] >= max(smaller, default=0)]
    if not entries:
        return None
    return {
        "bytes": working_set,
        "read_gb_s": max(entry["read_gb_s"] for entry in entries),
        "mixed_gb_s": max(entry["mixed_gb_s"] for entry in entries),
    }


def given_limits(text: str) -> MachineLimits:
    """Reads limits that the user states, such as `f32=85,memory=20`."""
    rates = {}
    for part in text.split(","):
        key, _, value = part.strip().partition("=")
        if key not in (*PRECISIONS, _MEMORY):
            raise OpblameError(f"--limits: '{key}' is none of {', '.join(PRECISIONS)} and {_MEMORY}", _HINT)
        try:
            rates[key] = float(value)
        except ValueError:
            rates[key] = math.nan
        if not 0 < rates[key] < math.inf:
            raise OpblameError(f"--limits: {part} is not a rate above 0", _HINT)
    bandwidths: list[Bandwidth] = []
    if gb_s := rates.pop(_MEMORY, None):
        bandwidths.append({"bytes": 0, "read_gb_s": gb_s, "mixed_gb_s": gb_s})
    return {
        "source": "given",
        "threads": None,
        "gflop_s": rates,
        "bandwidths": bandwidths,
        "int8_instructions": None,
    }
