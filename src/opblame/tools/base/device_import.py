"""Has the steps that the importers of a device's profiles share."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from opblame.build.builder import CaptureBuilder
from opblame.build.device.run import DeviceRun
from opblame.build.device.waiting import waiting_calls
from opblame.formats.timeline.events import EventName
from opblame.formats.timeline.op_times import Trace
from opblame.formats.timeline.roles import Role
from opblame.io.streams import InputFile
from opblame.model.errors import OpblameError
from opblame.model.profile import Profile
from opblame.tools.base.chrome_traces import host_profile
from opblame.tools.base.two_timelines import DeviceProfile

_RANK_IN_NAME = re.compile(r"rank[-_ .]?(\d{1,9})(?!\d)", re.IGNORECASE)


def _import_host(run: DeviceRun, builder: CaptureBuilder) -> Profile:
    """Where nothing else of the host was recorded, its calls of the device's API stand for its ops."""
    timeline = run.timeline
    has_ops = timeline.has_role(Role.OP, Role.KNOWN).any()
    is_waiting = waiting_calls(run)
    names = np.full(len(run.calls), timeline.names[EventName(Role.WAITING, "")])
    if not has_ops:
        for text in np.flatnonzero(np.bincount(run.calls["name"])).tolist():
            name = timeline.names[EventName(Role.OP, timeline.texts.in_order[text])]
            names[~is_waiting & (run.calls["name"] == text)] = name
    is_added = is_waiting | (not has_ops)
    calls = run.calls[is_added]
    timeline.add_ranges_of_threads(calls["thread"], calls["start"], calls["end"], names[is_added])
    return host_profile(Trace(timeline), builder)


def with_host_timeline(profile: Profile, run: DeviceRun) -> Profile:
    """Returns a device's profile, with the way to import the host's events of the same timeline."""
    if not len(run.calls) and not run.timeline.ranges:
        return profile
    return DeviceProfile(**vars(profile), import_host=lambda builder: _import_host(run, builder))


def rank_in_name(file: InputFile) -> int | None:
    """Returns the rank that a name such as `trace_rank3.sqlite` states."""
    match = _RANK_IN_NAME.search(file.name)
    return int(match[1]) if match else None


def by_rank(ranks: Mapping[InputFile, int | None], plural_name: str) -> dict[int, InputFile]:
    """Returns the file of each rank, or raises unless each file is of a rank of its own."""
    files: dict[int, InputFile] = {}
    first, second, *_ = ranks
    for file, rank in ranks.items():
        if rank is None:
            raise OpblameError(
                f"{first} and {second} are both {plural_name}, and {file.name} does not say which rank it is",
                "compare two runs with `opblame diff`; for one job, put rank0, rank1... in the names",
            )
        if files.setdefault(rank, file) is not file:
            raise OpblameError(
                f"{files[rank]} and {file} are both {plural_name} of rank {rank}",
                "give one file of each rank; compare two runs with `opblame diff`",
            )
    return files


def ranks_by_names(files: Sequence[InputFile], plural_name: str) -> dict[int, list[InputFile]]:
    """Sorts files that do not state their rank by their names. One file alone is no job of several ranks."""
    if len(files) < 2:
        return {}
    ranks = by_rank({file: rank_in_name(file) for file in files}, plural_name)
    return {rank: [file] for rank, file in ranks.items()}
