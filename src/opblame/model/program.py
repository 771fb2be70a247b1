"""Describes one run of a whole program: its models' calls, sorted into workloads."""

from dataclasses import dataclass, field
from typing import Literal

ShapeRanges = dict[str, list[tuple[int, int]]]
"""Each input has the smallest and the largest size of each of its dimensions."""

Method = Literal["replayed", "profiled", "imported"]


@dataclass(kw_only=True)
class Workload:
    """A workload is the calls of one model on one group of like shapes. Its times are the real calls'."""

    id: str
    """`RUN:id` names its capture."""
    model: str
    runtime: str
    phase: str
    """It is `prompt` or `decode` for a decoder with a cache, and otherwise empty."""
    ranges: ShapeRanges
    """It is empty if the calls' shapes vary too much to be listed."""
    calls: int
    ms: float
    """The program's own clock would give this for all the calls."""
    latency_ms: dict[str, float]
    """These are `min`, `p50`, `p90`, `p99`, `max` and `mean`, without the hook's time."""
    first_ms: float
    mean_size: float
    """A call's size grows with its work. It can be compared only with those of the same model."""
    warm_up_ms: float = 0.0
    """This part of `ms` is compiling, and what cold first calls took beyond a usual one."""
    profiler_ms: float = 0.0
    """The hook added this part of `ms`, to keep or to profile a few calls."""
    method: Method | None = None
    """This says how its capture was made. It is None if it has none."""
    setup: str = ""
    """A replay had this setup, which is the program's own."""
    captured_size: float | None = None
    """The calls in its capture have this size."""
    problem: str | None = None
    """This says why it has no capture."""

    @property
    def steady_ms(self) -> float:
        """Gives the time that grows with the number of calls: that without the warm-up and the hook."""
        return self.ms - self.warm_up_ms - self.profiler_ms

    @property
    def shapes(self) -> dict[str, str]:
        """Gives the shape of each input as text, such as `1x17..32`."""
        return {
            name: "x".join(str(low) if low == high else f"{low}..{high}" for low, high in dimensions)
            for name, dimensions in self.ranges.items()
        }


@dataclass(kw_only=True)
class Program:
    """What is known of the run as a whole."""

    name: str
    """This is the script or the module. Its arguments are left out, since they may be inputs or secrets."""
    created: str
    wall_ms: float
    outside_ms: float
    """For this long, no model was running in any thread or process."""
    loading_ms: float = 0.0
    """Runtimes took this long to load and compile models, outside their calls."""
    profiler_ms: float = 0.0
    """The hook took this long apart from the calls."""
    exit_status: int = 0
    machine: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    workloads: list[Workload] = field(default_factory=list)
    """The one with most time comes first."""
    notes: list[str] = field(default_factory=list)
