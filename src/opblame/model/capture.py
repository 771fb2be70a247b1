"""The two faces of a capture: backends fill a `Sink`, and analysis reads a `Capture`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from opblame.model.program import Code, Edit, Launch, Line, Listing, Node, NodeChange, Stage
from opblame.model.timing import Landmark, LaunchTime, LineTime


@dataclass
class About:
    """What was run, where and how, and the headline times."""

    model: str
    model_sha256: str
    backend: str
    setup: str
    created: str
    machine: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    """Each input's type and shape."""
    inputs_from: str = ""
    """`seed N`, or `sha256 HASH` of the user's file."""
    threads: int | None = None
    latency_ms: float | None = None
    total_ms: float = 0.0
    sampler: str | None = None
    failure: str | None = None
    """Why the recording stopped early, if it did."""
    notes: list[str] = field(default_factory=list)


class Sink(Protocol):
    about: About

    def add_nodes(self, nodes: Sequence[Node]) -> None: ...

    def add_stage(
        self,
        stage: Stage,
        listing: Listing,
        edits: Sequence[Edit] = (),
        changes: Mapping[int, NodeChange] | None = None,
    ) -> None: ...

    def add_code(self, code: Code) -> None: ...


class Capture(Protocol):
    about: About

    @property
    def nodes(self) -> list[Node]: ...

    @property
    def stages(self) -> dict[str, Stage]:
        """By name, in the order in which the compiler made them."""

    @property
    def launches(self) -> list[Launch]: ...

    @property
    def launch_times(self) -> list[LaunchTime]: ...

    @property
    def code(self) -> Code | None: ...

    def listing(self, stage: str) -> Listing: ...

    def lines(self, stage: str, numbers: Sequence[int]) -> list[Line]:
        """Quicker than `listing` for a part of a stage."""

    def edits(self, stage: str) -> list[Edit]: ...

    def history(self, node: int) -> list[NodeChange]: ...

    def line_times(self, stage: str) -> list[LineTime]:
        """Stored for `source`, the phases and `asm`; the other stages derive theirs."""

    def landmarks(self, stage: str) -> dict[int, Landmark]:
        """By launch."""
