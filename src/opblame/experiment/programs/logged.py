"""Turns the hook's log into workloads, each with what is needed to make its capture."""

import math
import os
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from opblame.build.workloads import give_ids, merged_groups, new_workload
from opblame.model.errors import OpblameError
from opblame.model.program import Workload
from opblame.model.setup import Setup
from opblame.runtime.hook.kept_files import file_stamp
from opblame.runtime.program_log import KeptCall, LoggedModel, ProgramLog

_OUR_VARIABLES = ("ORT_DISABLE_TELEMETRY",)


class Logged(NamedTuple):
    """One workload of the log."""

    workload: Workload
    model: LoggedModel
    bins: set[str]

    def typical_call(self, log: ProgramLog) -> KeptCall | None:
        """Returns the kept call whose size is nearest to the mean of all."""
        mean = self.workload.mean_size + 1
        calls = log.kept_calls(self.bins)
        return min(calls, key=lambda call: abs(math.log((call.size + 1) / mean)), default=None)

    def setup(self, call: KeptCall) -> Setup:
        """Returns the setup that runs the model as the program did."""
        description = self.model.description
        options = [*map(tuple, description["options"]), *call.options]
        for name, value in description["variables"].items():
            if os.environ.get(name) != value and name not in _OUR_VARIABLES:
                options.append((f"env.{name}", value))
        python = Path(description["python"])
        if python.parent != Path(sys.executable).parent or python.resolve() != Path(sys.executable).resolve():
            options.append(("python", str(python)))
        return Setup(description["backend"], tuple(options))

    def own_files(self) -> list[Path] | None:
        """Returns the program's own files of the model, if they are still as the program found them."""
        files = self.model.description["files"]
        if all(_has_stamp(file["path"], file["stamp"]) for file in files):
            return [Path(file["path"]) for file in files]
        return None

    def files(self) -> list[Path]:
        """Returns the model's file, and that of its weights if it has one: the program's own, or copies."""
        files = self.model.description["files"]
        if own := self.own_files():
            return own
        if all(file["path"] is None or _has_stamp(file["spare"], file["spare_stamp"]) for file in files):
            return [Path(file["spare"]) for file in files]
        raise OpblameError("the program has changed or deleted the model's file since it loaded it")


def _has_stamp(path: str | None, stamp: list[int] | None) -> bool:
    return path is not None and Path(path).is_file() and file_stamp(Path(path)) == stamp


def _folder_name(model: LoggedModel) -> str:
    """Returns the name of the folder that a model's file is in, unless that would name the user."""
    path = next((file["path"] for file in model.description["files"]), None)
    return Path(path).parent.name if path and Path(path).parent != Path.home() else ""


def _distinct_names(models: Sequence[LoggedModel]) -> list[str]:
    """Names the models. Those with the same name get their folders, or else numbers in the order of use."""
    folders: dict[str, set[str]] = {}
    for model in models:
        folders.setdefault(model.description["name"], set()).add(_folder_name(model))
    names = []
    counts: Counter[str] = Counter()
    for model in models:
        name = model.description["name"]
        if len(folders[name]) > 1 and _folder_name(model):
            name = f"{_folder_name(model)}/{name}"
        counts[name] += 1
        names.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return names


def logged_workloads(log: ProgramLog) -> list[Logged]:
    """Returns the workloads, with the one that has most time first."""
    models = list(log.models.values())
    logged = []
    for model, name in zip(models, _distinct_names(models), strict=True):
        for group in merged_groups(model.bins.values()):
            logged.append(Logged(new_workload(group, name, model.description["backend"]), model, group.bins))
    give_ids([each.workload for each in logged])
    return sorted(logged, key=lambda each: -each.workload.ms)
