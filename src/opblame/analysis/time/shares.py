"""A run's time as a flat list that adds up to its total, for other tools."""

from itertools import accumulate, pairwise
from typing import NamedTuple

from opblame.analysis.onednn.top import log_top
from opblame.analysis.totals import names, owners, whole_ms
from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE, Basis, group_name
from opblame.model.library_log import Log
from opblame.model.sums import summed

UNATTRIBUTED, PROFILER = "(unattributed)", "(profiler)"
_ROUNDING = 1e-9


class Share(NamedTuple):
    """One node's part of one launch; or that of a fused group that no samples divide."""

    name: str
    ms: float
    launch: int | None = None
    launch_name: str = ""
    nodes: tuple[str, ...] = ()
    type: str = ""
    scope: str = ""
    kernel: str = ""
    basis: Basis | None = None
    inserted: bool = False
    calls: float | None = None

    @property
    def frames(self) -> list[str]:
        """Outermost first: the scopes, the node, the kernel."""
        return [*filter(None, self.scope.split("/")), self.name, *filter(None, [self.kernel])]


def _of_capture(capture: Capture) -> list[Share]:
    parts = summed(
        ((t.launch, owners(capture, t), t.basis), t.ms)
        for t in capture.line_times(SOURCE)
        if owners(capture, t)
    )
    placed = summed((launch, ms) for (launch, _, _), ms in parts.items())
    rests = ((index, time.ms - placed.get(index, 0.0)) for index, time in enumerate(capture.launch_times))
    entries: list[tuple[int, tuple[int, ...], Basis | None, float]] = [
        (*key, ms) for key, ms in parts.items()
    ]
    entries += [(index, (), None, ms) for index, ms in rests if ms > _ROUNDING]
    found = []
    for index, nodes, basis, ms in sorted(entries, key=lambda entry: entry[0]):
        launch, members = capture.launches[index], [capture.nodes[node] for node in nodes]
        name = group_name(members) if members else launch.name
        kind, scope = (members[0].type, members[0].scope) if members else (launch.type, "")
        own = tuple(names(capture, nodes))
        calls = capture.launch_times[index].calls
        found.append(
            Share(
                name,
                ms,
                index,
                launch.name,
                own,
                kind,
                scope,
                launch.kernel or "",
                basis,
                launch.inserted,
                calls,
            )
        )
    return found


def _of_log(log: Log) -> list[Share]:
    return [
        Share(
            r["name"],
            r["ms"],
            int(r["id"].partition(":")[2]),
            r["name"],
            (),
            r["type"],
            r["type"],
            r["kernel"] or "",
            r["basis"],
            False,
            r["calls"],
        )
        for r in log_top(log, "launch", None)["rows"]
    ]


def shares(contents: Capture | Log) -> list[Share]:
    found = _of_log(contents) if isinstance(contents, Log) else _of_capture(contents)
    if contents.about.profiler_ms:
        found.append(Share(PROFILER, contents.about.profiler_ms))
    rest = whole_ms(contents.about) - sum(share.ms for share in found)
    return found + [Share(UNATTRIBUTED, rest)] * (rest > _ROUNDING * max(1, contents.about.total_ms))


def nanoseconds(found: list[Share]) -> list[int]:
    """Whole ones, rounded so that they keep their sum."""
    ends = [0, *(round(ms * 1e6) for ms in accumulate(share.ms for share in found))]
    return [end - start for start, end in pairwise(ends)]
