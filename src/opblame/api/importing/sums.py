"""What the importers of other tools' profiles share."""

from bisect import bisect_left
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from opblame.api.importing.files import Files
from opblame.api.measure import add_attribution
from opblame.formats.files import sha256
from opblame.model.capture import About
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import Graph
from opblame.model.notes import Alarm
from opblame.model.program import Launch
from opblame.model.timing import Inference, LaunchTime
from opblame.store.writer import CaptureWriter

MIN_COLD_RATIO = 2
"""A first inference is cold if it takes more than this many times the median of the later ones."""


class Sums(NamedTuple):
    """Each launch's time and the total, over the inferences of a profile."""

    times: Sequence[LaunchTime]
    total_ms: float
    inferences: Sequence[Inference]


def read_model(files: Files, about: About) -> Graph | None:
    """The ONNX model, if there is one. It names the capture."""
    if not (file := files.one("onnx", "ONNX models")):
        return None
    from opblame.formats.onnx.files import load_light
    from opblame.formats.onnx.graph import typed_graph

    about.model, about.model_sha256 = file.name, sha256(file.path)
    return typed_graph(load_light(files.plain(file), file.shown))


def not_of(shown: object, model: str, name: str) -> OpblameError:
    return OpblameError(
        f"{shown} is not of {model}: that has no node for '{name}', nor for most others",
        f"{ONE_BUILD}, or leave the model out",
    )


def is_cold(first: float, later: Sequence[float]) -> bool:
    """Whether a profile's first inference is markedly slower than the later ones."""
    return bool(later) and first > MIN_COLD_RATIO * median(later)


def set_apart(about: About, first_ms: float, later_ms: Sequence[float], file: str = "") -> None:
    """Notes a cold first inference that the caller leaves out of its sums. Those of several files add up."""
    about.first_ms = (about.first_ms or 0.0) + first_ms
    which = f"the first inference of {file}" if file else "the first inference"
    about.notes.append(
        f"{which} was cold, and does not count: it took {first_ms:,.3f} ms, and a later one "
        f"{median(later_ms):,.3f} ms"
    )


def _without(times: Sequence[LaunchTime], launches: Sequence[Launch], first: Inference) -> list[LaunchTime]:
    """A loop's span holds those of its body, and its time does not."""
    ms, calls = [time.ms for time in times], [time.calls for time in times]
    for span in first.spans:
        length = (span.end - span.start) / 1e6
        ms[span.launch] -= length
        calls[span.launch] -= 1
        if (outer := launches[span.launch].within) is not None:
            ms[outer] += length
    return [
        LaunchTime(max(0.0, own), count, time.samples) if count > 0 else LaunchTime(0.0, 0)
        for own, count, time in zip(ms, calls, times, strict=True)
    ]


def without_cold_start(about: About, launches: Sequence[Launch], sums: Sums) -> Sums:
    """Sets a cold first inference apart, for which that needs its own time and all its spans."""
    later_ms = [each.ms for each in sums.inferences[1:]]
    if not later_ms or not is_cold(sums.inferences[0].ms, later_ms):
        return sums
    first = sums.inferences[0]
    if not first.spans:
        about.notes.append(
            Alarm(
                f"THE FIRST INFERENCE IS COLD, and the rows include its {first.ms:,.3f} ms; "
                "start the profiler after a warm-up"
            )
        )
        return sums
    set_apart(about, first.ms, later_ms)
    times = _without(sums.times, launches, first)
    return Sums(times, max(sums.total_ms - first.ms, sum(time.ms for time in times)), sums.inferences[1:])


def add_sums(
    writer: CaptureWriter,
    launches: Sequence[Launch],
    times: Sequence[LaunchTime],
    total_ms: float,
    inferences: Sequence[Inference],
    *,
    may_start_cold: bool = True,
) -> None:
    """`times` are sums over `inferences`, of which some or all may lack their spans.

    An importer that has set any cold inference apart itself passes `may_start_cold=False`.
    """
    about = writer.about
    if may_start_cold:
        times, total_ms, inferences = without_cold_start(about, launches, Sums(times, total_ms, inferences))
    about.total_ms = total_ms
    if len(inferences) > 1:
        about.notes.append(f"times are sums over {len(inferences):,} inferences")
    # What could not be tied to a node is not known to be inserted.
    launches = [each if each.nodes else each._replace(inserted=False) for each in launches]
    writer.add_runs([], inferences, [True] * len(inferences), [])
    writer.add_launches(launches, times)
    add_attribution(writer, [])


def check_names(ops: Sequence[Sequence[str]], model: Graph, shown: object, title: str) -> None:
    """Refuses a profile of another model. `ops` has, for each that ran, the names that may be the model's.
    A runtime may add to a name, and a report may cut one short."""
    known = sorted({name for _, op in model.walk() for name in (op.name, *op.outputs) if name})
    whole = set(known)

    def is_known(name: str) -> bool:
        if name.endswith("...") and (at := bisect_left(known, name[:-3])) < len(known):
            return known[at].startswith(name[:-3])
        return name in whole or any(name[:at] in whole for at, mark in enumerate(name) if mark == "/")

    strangers = [names[0] for names in ops if not any(map(is_known, names))]
    if 3 * len(strangers) > 2 * len(ops):
        raise not_of(shown, title, strangers[0])
