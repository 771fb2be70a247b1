"""Logs the calls of one process, and chooses those whose inputs are kept. A tool's hook talks to this."""

from __future__ import annotations

import math
import os
import re
import signal
import sys
import threading
import traceback
from pathlib import Path
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

from . import log_layout as layout
from .call_shapes import CallShapes
from .kept_files import INPUTS_SUFFIX, KeptFiles, NoRoom, digest
from .process_log import ProcessLog

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable

OTHER_MODELS = "(other models)"

_MAX_MODELS = 256
_MAX_FINE_BINS = 48
"""Beyond this many bins of a model, calls are sorted only by their size in all."""
_MAX_REMEMBERED_SHAPES = 1024
_MAX_NOTES = 20
_MAX_KEPT_CALLS = 4
_KEPT_SIZE_RATIO = 1.1
"""A further call of a bin is kept only if its size is this far from that of the others."""
_MAX_HOOK_SHARE = 0.02
"""Nor is one kept once the hook has added this share to the bin's calls."""
_TUNING_VARIABLE = re.compile(r"(OMP|GOMP|KMP|ONEDNN|DNNL|MKL|OPENBLAS|TBB|MLAS|ORT|OV|MALLOC|CUDA|LD)_\w+")


class Bin:
    """The calls of one model whose shapes are alike."""

    def __init__(self, name: str, numbers: memoryview, has_dimensions: bool) -> None:
        self.name = name
        """It is the same in every process."""
        self.numbers = numbers
        self.kept_sizes: list[int] = []
        self._has_dimensions = has_dimensions
        self._is_empty = True

    def widen(self, shapes: CallShapes) -> None:
        """Makes the range of each dimension include this call's."""
        if not self._has_dimensions:
            return
        numbers = self.numbers
        for axis, size in enumerate(shapes.dimensions[: layout.MAX_DIMENSIONS]):
            if self._is_empty or size < numbers[layout.LOWS + axis]:
                numbers[layout.LOWS + axis] = size
            if size > numbers[layout.HIGHS + axis]:
                numbers[layout.HIGHS + axis] = size
        self._is_empty = False

    def add(self, nanoseconds: int, size: int) -> None:
        """Counts a call."""
        numbers = self.numbers
        if not numbers[layout.CALLS]:
            numbers[layout.FIRST_NS] = numbers[layout.FASTEST_NS] = nanoseconds
        elif nanoseconds < numbers[layout.FASTEST_NS]:
            numbers[layout.FASTEST_NS] = nanoseconds
        if nanoseconds > numbers[layout.SLOWEST_NS]:
            numbers[layout.SLOWEST_NS] = nanoseconds
        numbers[layout.HISTOGRAM + layout.bucket_of(nanoseconds)] += 1
        numbers[layout.SIZE_SUM] += size
        numbers[layout.TOTAL_NS] += nanoseconds
        numbers[layout.CALLS] += 1

    def is_due(self) -> bool:
        """Says whether the next call is the first, second, fourth and so on, which may be looked at."""
        calls = self.numbers[layout.CALLS]
        return not calls & (calls + 1)

    def wants(self, size: int) -> bool:
        """Says whether the inputs of the next call should be kept."""
        if not self.kept_sizes:
            return True
        is_costly = self.numbers[layout.BIN_HOOK_NS] > _MAX_HOOK_SHARE * self.numbers[layout.TOTAL_NS]
        if is_costly or len(self.kept_sizes) >= _MAX_KEPT_CALLS:
            return False
        return all(max(size, kept) > _KEPT_SIZE_RATIO * min(size, kept) for kept in self.kept_sizes)


class Model:
    """A model with its options. A program that loads the same one twice has it once."""

    def __init__(self, key: str, description: dict[str, Any]) -> None:
        self.key = key
        self.description = description
        self.bins: dict[Hashable, Bin] = {}
        self.known_shapes: dict[CallShapes, tuple[Bin, int]] = {}
        """Recent shapes are here with their bin and their size."""

    @property
    def can_be_replayed(self) -> bool:
        """Says whether the inputs of its calls are of any use."""
        return not self.description["problem"]


class Call:
    """A call that is about to be made, or is running."""

    def __init__(self, recorder: Recorder, model: Model, shapes: CallShapes) -> None:
        self._began = perf_counter_ns()
        self._recorder = recorder
        self.model = model
        self.shapes = shapes
        self.bin, self.size = recorder.bin_of(model, shapes)
        self._draft: Path | None = None

    def keep_inputs(self, read: Callable[[], dict[str, Any]], options: Callable[[], Any] = list) -> None:
        """Saves what `read` returns, if this call is one to keep. A replay gets `options` too."""
        if not self.bin.is_due() or not self.model.can_be_replayed or not self.bin.wants(self.size):
            return
        is_extra = bool(self.bin.kept_sizes)
        self.bin.kept_sizes.append(self.size)
        kept = self._recorder.kept
        try:
            if not (kept.folder / self._kept_name()).exists():
                header = {"size": self.size, "options": options()}
                self._draft = kept.draft_inputs(self._kept_name(), header, read(), is_extra)
        except NoRoom:
            if not is_extra:
                self._recorder.note(
                    "there was no room to keep the inputs of some calls; TMPDIR names the disk"
                )
        except Exception as error:  # The call is still to be logged.
            self._recorder.report(error)

    def _kept_name(self) -> str:
        return f"{self.bin.name}-{round(math.log(self.size + 1, _KEPT_SIZE_RATIO))}{INPUTS_SUFFIX}"

    def finish(self, start: int, end: int, inner_ns: int = 0, hook_ns: int = 0) -> None:
        """Logs the call. Other models ran for `inner_ns` of it, and the hook itself for `hook_ns`.

        All the time from the making of this object to `start` is the hook's too.
        """
        recorder = self._recorder
        own_ns = end - start - inner_ns - hook_ns
        hook_ns += start - self._began
        with recorder.lock:
            self.bin.add(own_ns, self.size)
            self.bin.numbers[layout.BIN_HOOK_NS] += hook_ns
            recorder.log.add_interval(self._began, end)
        recorder.thread.logged_ns += own_ns + hook_ns
        if self._draft:
            self._draft.replace(recorder.kept.folder / self._kept_name())

    def fail(self) -> None:
        """Counts a call that raised an exception."""
        self._recorder.count(layout.FAILED_CALLS, 1)
        if self._draft:
            self.bin.kept_sizes.remove(self.size)
            self._draft.unlink()


class _ThreadState(threading.local):
    logged_ns = 0
    """This thread has spent so long in logged calls and in the hook."""


def _comes_from_signal_handler(error: BaseException) -> bool:
    """Says whether the program's own handler raised the error, while our code happened to be running."""
    handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


class Recorder:
    """A process has one. It opens its log with the first model, so a process without any leaves no file."""

    def __init__(self, folder: Path, keeps_inputs: bool, with_passes: bool) -> None:
        self.kept = KeptFiles(folder)
        self.keeps_inputs = keeps_inputs
        """The user has asked for the inputs, also of models that are profiled in place."""
        self.with_passes = with_passes
        self.lock = threading.RLock()
        self.thread = _ThreadState()
        self._folder = folder
        self._models: dict[str, Model] = {}
        self._notes: set[str] = set()
        self._log: ProcessLog | None = None
        self._parents_logs: list[ProcessLog | None] = []
        """These stay mapped: closing one would close a descriptor that the child may have reused."""
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_anew)

    def _start_anew(self) -> None:
        self.lock = threading.RLock()
        self._parents_logs.append(self._log)
        self._log = None
        for model in self._models.values():
            model.bins = {}
            model.known_shapes = {}

    @property
    def log(self) -> ProcessLog:
        """Gives this process's log."""
        if self._log is None:
            self._log = ProcessLog(self._folder)
        return self._log

    def count(self, counter: int, amount: int) -> None:
        """Adds to a number in the log's header."""
        with self.lock:
            self.log.words[counter] += amount

    def add_hook_time(self, nanoseconds: int) -> None:
        """Counts time that the hook took apart from any call."""
        self.count(layout.HOOK_NS, nanoseconds)
        self.thread.logged_ns += nanoseconds

    def note(self, text: str, is_alarm: bool = False) -> None:
        """Has the answer say something, once. An alarm says that work was not measured."""
        with self.lock:
            if text not in self._notes and len(self._notes) < _MAX_NOTES:
                self._notes.add(text)
                self.log.append("note", text=text, is_alarm=is_alarm)

    def report(self, error: Exception) -> None:
        """Makes a note of a failure of our own. Its text is left out, since that may quote an input."""
        if _comes_from_signal_handler(error):
            raise error
        frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        file, line = frames[-1] if frames else ("", 0)
        cause = error.strerror if isinstance(error, OSError) else type(error).__name__
        try:
            self.note(f"the hook failed, so it may have missed calls: {cause} at {Path(file).name}:{line}")
        except (OSError, ValueError):
            return

    def attempt(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls our own code, and returns None if that fails. No error of ours may reach the program."""
        try:
            return function(*args, **kwargs)
        except Exception as error:
            self.report(error)
            return None

    def model(self, runtime: Any, identity: object, describe: Callable[[str], dict[str, Any]]) -> Model:
        """Returns the model that has this `identity`. For a new one, `describe` is given its key.

        It returns the model's `backend` and `name`; and for a replay its `files` and `options`, or else the
        `problem` that forbids one.
        """
        key = digest(runtime.__name__, sys.executable, identity)
        if key not in self._models:
            if len(self._models) < _MAX_MODELS:
                description = describe(key)
            else:
                key = OTHER_MODELS
                description = {"backend": "", "name": key, "problem": "the program has too many models"}
            self._models.setdefault(key, Model(key, {**_environment_of(runtime), **description}))
        return self._models[key]

    def begin(self, model: Model, shapes: CallShapes) -> Call:
        """Returns a call that is about to be made."""
        return Call(self, model, shapes)

    def bin_of(self, model: Model, shapes: CallShapes) -> tuple[Bin, int]:
        """Returns the bin and the size of a call that is about to be made."""
        with self.lock:
            self.log.words[layout.STARTED_CALLS] += 1
            known = model.known_shapes.get(shapes)
            if known is None:
                if len(model.known_shapes) >= _MAX_REMEMBERED_SHAPES:
                    model.known_shapes.clear()
                known = model.known_shapes[shapes] = self._find_bin(model, shapes), shapes.size
                known[0].widen(shapes)
            return known

    def _find_bin(self, model: Model, shapes: CallShapes) -> Bin:
        """Returns the finest bin for which there is room. Each model can always have one of its own."""
        key = shapes.bin_key()
        if key in model.bins:
            return model.bins[key]
        has_room = self.log.slot_count < layout.MAX_SLOTS - _MAX_MODELS - 1
        is_fine = has_room and len(model.bins) < _MAX_FINE_BINS
        if not is_fine:
            key = shapes.coarse_key()
            if key not in model.bins and not has_room:
                key = None
        if key not in model.bins:
            if not model.bins:
                self.log.append("model", key=model.key, **model.description)
            name = digest(model.key, key)
            ranks = [(input_name, len(shape)) for input_name, shape in shapes.inputs] if is_fine else None
            numbers = self.log.new_slot(
                name=name, model=model.key, phase=shapes.phase if key else "", ranks=ranks
            )
            model.bins[key] = Bin(name, numbers, has_dimensions=is_fine)
        return model.bins[key]


def _environment_of(runtime: Any) -> dict[str, Any]:
    """Returns what a worker needs to load the same runtime in the same way."""
    variables = {name: value for name, value in os.environ.items() if _TUNING_VARIABLE.fullmatch(name)}
    packages = str(Path(runtime.__file__).parents[1])
    if Path(packages).name not in ("site-packages", "dist-packages"):
        variables["PYTHONPATH"] = packages
    return {"python": sys.executable, "variables": variables, "files": [], "options": [], "problem": ""}
