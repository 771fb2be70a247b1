"""Words the notes that every answer about lines of Python may need."""

from collections.abc import Iterable

from opblame.analysis.python_lines.booking import wrapping_frame
from opblame.analysis.python_lines.times import BookedTimes, Part, parts_ms
from opblame.model.capture import Capture
from opblame.model.sums import summed
from opblame.model.text import list_some, milliseconds, share

_MIN_NOTED_SHARE = 0.0005
"""A smaller share of the time would be printed as 0.0%."""


def notes_on_guesses(capture: Capture, parts: Iterable[Part]) -> list[str]:
    """Returns a note if some of this time is on the line of an op that was merged into its node."""
    guessed = [part for part in parts if part.frames[0].is_guess]
    if not guessed:
        return []
    types = list(dict.fromkeys(capture.nodes[part.nodes[0]].type for part in guessed))
    return [
        f"the line of {milliseconds(parts_ms(guessed))} ms is a guess: the exporter merged "
        f"{list_some(types)} with a later op, and kept only that op's line; "
        "torch.onnx.export(..., optimize=False) keeps both"
    ]


def notes_on_booking(capture: Capture) -> list[str]:
    """Returns a note if the time is booked to a library's lines, although the user has a line above them."""
    wrapper = wrapping_frame(capture.nodes)
    if wrapper is None:
        return []
    return [f"{wrapper.place} only calls a library's model, so the time is on that library's lines"]


def notes_on_library_calls(times: BookedTimes) -> list[str]:
    """Returns a note if one line of the user's has most of the time only because it calls a library."""
    nodes = times.capture.nodes
    in_libraries = summed(
        (part.frames[0].place, part.time.ms)
        for part in times.parts
        if part.frames[0].owner == "user" and nodes[part.nodes[0]].frames[-1].owner == "library"
    )
    return [
        f"{place} spends {milliseconds(ms)} ms in a library; `blame RUN {place}` has the library's lines"
        for place, ms in in_libraries.items()
        if ms > parts_ms(times.parts) / 2
    ]


def notes_on_time_without_line(times: BookedTimes) -> list[str]:
    """Returns a note if some of the launches' time reaches no line."""
    about = times.capture.about
    work_ms = about.total_ms - about.profiler_ms
    if times.ms_without_line <= _MIN_NOTED_SHARE * work_ms:
        return []
    return [
        f"{milliseconds(times.ms_without_line)} ms ({share(times.ms_without_line, work_ms)}) are in launches "
        "without a line of Python, and count as unattributed; `top --by launch` has them"
    ]
