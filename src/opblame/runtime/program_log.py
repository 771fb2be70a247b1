"""Prepares the folder in which a program's hook writes, and reads what the hook has left there."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opblame.model.notes import Unmeasured
from opblame.runtime import hook
from opblame.runtime.call_groups import CallGroup, FirstCall
from opblame.runtime.hook import log_layout as layout
from opblame.runtime.hook.intervals import busy_time
from opblame.runtime.hook.kept_files import INPUTS_SUFFIX, KEPT_FOLDER, PROFILE_SUFFIX
from opblame.runtime.hook.process_log import stored_intervals
from opblame.runtime.value_files import Array

_STARTUP_FOLDER = "startup"
_SITECUSTOMIZE = """\
import os, sys
if sys.version_info >= (3, 8):
    startup = {{"__name__": "_opblame_startup"}}
    with open({startup!a}, "rb") as file:
        exec(compile(file.read(), file.name, "exec"), startup)
    startup["start"]({settings!a})
sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
ours = sys.modules.pop("sitecustomize")
import sitecustomize
"""
"""Any Python that the program starts runs this, however old. It ends by importing the `sitecustomize` that
would have been found without us. If there is none, the `ImportError` is one that Python passes over."""
_QUIET_RUNTIMES = {"ORT_DISABLE_TELEMETRY": "1", "KINETO_LOG_LEVEL": "6"}
"""The latter keeps our profiler from printing each start and stop among the program's own output."""
_TELEMETRY_MODULES = {"openvino": ["openvino_telemetry"]}
"""A runtime falls back on a stub if it cannot import these."""


def prepare_hook(
    folder: Path, hooks: Mapping[str, Path], *, keeps_inputs: bool, with_passes: bool
) -> dict[str, str]:
    """Returns the environment in which each Python starts the hook. `hooks` has a file for each runtime."""
    (folder / KEPT_FOLDER).mkdir()
    startup = folder / _STARTUP_FOLDER
    startup.mkdir()
    settings = {
        "folder": str(folder),
        "package": hook.__file__,
        "hooks": {module: str(file) for module, file in hooks.items()},
        "telemetry": _TELEMETRY_MODULES,
        "keeps_inputs": keeps_inputs,
        "with_passes": with_passes,
    }
    text = _SITECUSTOMIZE.format(startup=str(Path(hook.__file__).with_name("startup.py")), settings=settings)
    (startup / "sitecustomize.py").write_text(text, encoding="utf-8")
    search_path = os.pathsep.join(filter(None, [str(startup), os.environ.get("PYTHONPATH")]))
    return {**_QUIET_RUNTIMES, **os.environ, "PYTHONPATH": search_path}


class KeptCall(NamedTuple):
    """A call whose inputs were kept."""

    file: Path
    size: int
    options: list[tuple[str, str]]
    """A replay needs these beside the model's own."""

    def arrays(self) -> dict[str, Array]:
        """Reads the inputs."""
        with self.file.open("rb") as file:
            names = json.loads(file.readline())["names"]
            return {name: np.load(file) for name in names}


@dataclass
class LoggedModel:
    """A model with its calls in all the program's processes."""

    description: dict[str, Any]
    """`Recorder.model` explains it."""
    bins: dict[str, CallGroup] = field(default_factory=dict)


def _whole_lines(path: Path) -> Iterator[Any]:
    """Yields the JSON of each line, but for one that a kill or a full disk has cut short."""
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            yield json.loads(line)
        except ValueError:
            continue


def _read_slot(entry: Mapping[str, Any], words: memoryview) -> CallGroup:
    first = layout.SLOTS + entry["slot"] * layout.SLOT_WORDS
    numbers = words[first : first + layout.SLOT_WORDS].tolist()
    ranks = None if entry["ranks"] is None else tuple(map(tuple, entry["ranks"]))
    dimensions = min(layout.MAX_DIMENSIONS, sum(rank for _, rank in ranks or ()))
    histogram = enumerate(numbers[layout.HISTOGRAM :])
    return CallGroup(
        bins={entry["name"]},
        phase=entry["phase"],
        ranks=ranks,
        lows=numbers[layout.LOWS : layout.LOWS + dimensions],
        highs=numbers[layout.HIGHS : layout.HIGHS + dimensions],
        calls=numbers[layout.CALLS],
        total_ns=numbers[layout.TOTAL_NS],
        fastest_ns=numbers[layout.FASTEST_NS],
        slowest_ns=numbers[layout.SLOWEST_NS],
        size_sum=numbers[layout.SIZE_SUM],
        histogram=Counter({bucket: count for bucket, count in histogram if count}),
        first_calls=[FirstCall(numbers[layout.FIRST_NS], has_compiled=numbers[layout.COMPILING_NS] > 0)],
        compiling_ns=numbers[layout.COMPILING_NS],
        hook_ns=numbers[layout.BIN_HOOK_NS],
    )


class ProgramLog:
    """All that the hook has logged, in every process."""

    def __init__(self, folder: Path) -> None:
        self._kept = folder / KEPT_FOLDER
        self.has_started = (folder / "started").exists()
        self.imported = sorted(path.name.partition("-")[2] for path in folder.glob("imported-*"))
        self.unhooked = sorted(path.name.partition("-")[2] for path in folder.glob("failed-*"))
        """These runtimes were imported, and could not be patched."""
        self.models: dict[str, LoggedModel] = {}
        self.notes: list[str] = []
        self.counters: Counter[int] = Counter()
        """These are the sums of the numbers in the logs' headers."""
        self._intervals: list[tuple[int, int, int]] = []
        files = folder.glob(f"*{layout.NUMBERS_SUFFIX}")
        for numbers in sorted(files, key=lambda path: int(path.stem.partition("-")[2])):
            self._read_process(numbers)
        self.models = {key: model for key, model in self.models.items() if model.bins}

    def _read_process(self, numbers: Path) -> None:
        entries = list(_whole_lines(numbers.with_suffix(layout.TEXT_SUFFIX)))
        slot_count = sum(entry["kind"] == "bin" for entry in entries)
        size = (layout.SLOTS + slot_count * layout.SLOT_WORDS) * layout.WORD_BYTES
        with numbers.open("rb") as file:
            words = memoryview(file.read(size).ljust(size, b"\0")).cast("q")
        self.counters.update(dict(enumerate(words[: layout.INTERVALS])))
        self._intervals += stored_intervals(words)
        for entry in entries:
            if entry["kind"] == "note":
                self.notes.append(Unmeasured(entry["text"]) if entry["is_alarm"] else entry["text"])
            elif entry["kind"] == "model":
                self.models.setdefault(entry["key"], LoggedModel(entry))
            elif entry["model"] in self.models and (group := _read_slot(entry, words)).calls:
                bins = self.models[entry["model"]].bins
                if bins.setdefault(entry["name"], group) is not group:
                    bins[entry["name"]].merge(group)

    def busy_ns(self) -> int:
        """Returns for how long any model was running."""
        return busy_time(self._intervals)

    def kept_calls(self, bins: set[str]) -> list[KeptCall]:
        """Returns the calls of these bins whose inputs were kept."""
        calls = []
        for path in self._files_of(bins, INPUTS_SUFFIX):
            with path.open("rb") as file:
                header = json.loads(file.readline())
            calls.append(KeptCall(path, header["size"], list(map(tuple, header["options"]))))
        return calls

    def profiles(self, bins: set[str]) -> list[Any]:
        """Returns the profiles that were made in place of calls of these bins."""
        return [json.loads(path.read_bytes()) for path in self._files_of(bins, PROFILE_SUFFIX)]

    def _files_of(self, bins: set[str], suffix: str) -> list[Path]:
        return sorted(path for path in self._kept.glob(f"*{suffix}") if path.name.partition("-")[0] in bins)
