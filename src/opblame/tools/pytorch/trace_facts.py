"""Reads what PyTorch's trace says beside its events: the rank, the devices and the releases."""

import re

from opblame.formats.timeline.events import Timeline
from opblame.io.streams import InputFile
from opblame.model.capture import About
from opblame.tools.base.device_import import by_rank, rank_in_name
from opblame.tools.base.file_kinds import FileHead

_DISTRIBUTED = re.compile(r'"distributedInfo"\s*:\s*\{(?P<fields>[^{}]*)')
_DEVICE = re.compile(r'\{\s*"id"\s*:\s*(?P<id>\d+),\s*"name"\s*:\s*"(?P<name>[^"\\]{1,80})"')
_VERSION = re.compile(r'"(?P<name>(?:cuda|hip)_(?:runtime|driver))_version"\s*:\s*(?P<version>\d{1,12})')
_OVERLAP = 4096
"""A search through the pieces of a file keeps this many characters of the piece before."""


def _distributed_number(text: str, key: str) -> int | None:
    info = _DISTRIBUTED.search(text)
    number = info and re.search(rf'"{key}"\s*:\s*(\d{{1,9}})\s*[,\s}}]', info["fields"] + "}")
    return int(number[1]) if number else None


def name_devices(timeline: Timeline, text: str) -> None:
    """Gives the timeline the model of each device. `text` is what stands around the events."""
    timeline.device_names = {device["id"]: device["name"] for device in _DEVICE.finditer(text)}


def describe_job(about: About, text: str) -> None:
    """Gives the capture of a device's timeline its rank and its releases."""
    assert about.device
    about.device["rank"] = _distributed_number(text, "rank")
    about.device["world_size"] = _distributed_number(text, "world_size")
    about.versions |= {match["name"]: match["version"] for match in _VERSION.finditer(text)}


def _rank_of(file: InputFile) -> int | None:
    """The profiler writes the rank before the events. A program that rewrites a trace may put it after."""
    rank = _distributed_number(FileHead(file.start).text, "rank")
    if rank is not None:
        return rank
    window = ""
    for piece in file.pieces():
        window = window[-_OVERLAP:] + piece
        if '"distributedInfo"' in window:
            rank = _distributed_number(window, "rank")
    return rank_in_name(file) if rank is None else rank


def _graph_calls(file: InputFile) -> set[str]:
    found = set()
    window = ""
    for piece in file.pieces():
        window = window[-_OVERLAP:] + piece
        found |= {call for call in ("StreamBeginCapture", "GraphLaunch") if call in window}
    return found


def only_captures_graphs(files: list[InputFile]) -> list[InputFile]:
    """Returns the traces that only serve the others, with the capture of the graphs that those replay."""
    calls = {file: _graph_calls(file) for file in files}
    replaying = [file for file in files if calls[file] == {"GraphLaunch"}]
    return [file for file in files if "StreamBeginCapture" in calls[file]] if replaying else []


def traces_by_rank(files: list[InputFile]) -> dict[int, list[InputFile]]:
    """Returns the traces of each rank, or nothing if they are all of one."""
    if len(files) < 2:
        return {}
    ranks = {file: _rank_of(file) for file in files}
    is_one_each = None not in ranks.values() and len(set(ranks.values())) == len(files)
    captures = [] if is_one_each else only_captures_graphs(files)
    runs = {file: rank for file, rank in ranks.items() if file not in captures}
    if len(runs) == 1:
        return {}
    return {
        rank: [file, *(capture for capture in captures if ranks[capture] in (rank, None))]
        for rank, file in by_rank(runs, "traces").items()
    }
