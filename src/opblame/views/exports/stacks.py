"""Turns a run into the stacks of a flame graph, and writes those as collapsed stacks or for speedscope.

A stack is the scopes, the node and the kernel, and its weight is in nanoseconds.
"""

import json
import re
from collections import Counter

from opblame.analysis.time.shares import nanoseconds, time_shares
from opblame.io.outputs import OutputKind, starts_like
from opblame.model.capture import Capture
from opblame.model.library_log import Log
from opblame.model.notes import alarms_in
from opblame.model.text import printable
from opblame.views.shared_parts import export_title

Stack = tuple[str, ...]
"""It lists the frames from the outermost in."""

_SPEEDSCOPE_SCHEMA = "https://www.speedscope.app/file-format-schema.json"
_TRAILING_NUMBER = re.compile(r" ([\d.]+)$")

COLLAPSED = OutputKind("list of stacks", endings=(".folded", ".collapsed"))
SPEEDSCOPE = OutputKind(
    "speedscope profile", starts_like(rb'\{"\$schema": .*?", "exporter": "opblame"'), (".speedscope.json",)
)


def stack_weights(contents: Capture | Log) -> dict[Stack, int]:
    """Returns the nanoseconds of each stack that has any."""
    shares = time_shares(contents)
    weights = Counter[Stack]()
    for share, weight in zip(shares, nanoseconds(shares), strict=True):
        weights[tuple(map(printable, share.frames))] += weight
    return {stack: weight for stack, weight in weights.items() if weight > 0}


def number_frames(weights: dict[Stack, int]) -> dict[str, int]:
    """Numbers the distinct frames of the stacks, from 0."""
    frames = dict.fromkeys(frame for stack in weights for frame in stack)
    return {frame: number for number, frame in enumerate(frames)}


def collapsed(contents: Capture | Log, notes: list[str]) -> list[bytes]:
    """Returns a line for each stack, in the form that flamegraph.pl reads."""
    # The format has no comments, so the alarms are the outermost frames.
    alarms = [printable(alarm) for alarm in alarms_in(notes)]
    lines = []
    for stack, weight in stack_weights(contents).items():
        # The format has no escape for its separator, and takes a last word of digits for a second weight.
        frames = [frame.replace(";", "\N{FULLWIDTH SEMICOLON}") for frame in (*alarms, *stack)]
        text = _TRAILING_NUMBER.sub(r"_\1", ";".join(frames))
        lines.append(f"{text} {weight}\n")
    return ["".join(lines).encode()]


def speedscope(contents: Capture | Log, notes: list[str]) -> list[bytes]:
    """Returns a sampled profile, with one weighted sample for each stack."""
    weights = stack_weights(contents)
    frame_numbers = number_frames(weights)
    name = export_title(contents.about, notes)
    profile = {
        "type": "sampled",
        "name": name,
        "unit": "nanoseconds",
        "startValue": 0,
        "endValue": sum(weights.values()),
        "samples": [[frame_numbers[frame] for frame in stack] for stack in weights],
        "weights": list(weights.values()),
    }
    document = {
        "$schema": _SPEEDSCOPE_SCHEMA,
        "name": name,
        "exporter": "opblame",
        "shared": {"frames": [{"name": frame} for frame in frame_numbers]},
        "profiles": [profile],
    }
    return [json.dumps(document).encode()]
