"""Saves each workload's real inputs for `--keep-inputs`, with the commands that use them."""

import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from opblame.analysis.targets import node_id
from opblame.experiment.programs.logged import Logged
from opblame.io.output_folder import README, publish
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError
from opblame.model.text import printable
from opblame.runtime.arrays import save_values
from opblame.runtime.program_log import ProgramLog
from opblame.store.reader import CaptureFile

INPUTS = "sample"
"""Messages call the folder this."""

_FUNCTION = "FILE.py:FUNCTION"
_INTRODUCTION = f"""\
# Real inputs of a program

Each file holds the inputs of one typical call of a workload, with the model's state if it keeps any. They are
real data, so share them with care. Run the commands in the folder in which you ran `opblame record`.

`compare` has the program's own setup on both sides: change the second. `repro` names the slowest node. For a
PyTorch model, put a function that builds it in the place of `{_FUNCTION}`. Only its tensors are here, and no
cache that is an object.
"""


class KeptInputs(NamedTuple):
    """The inputs of one workload."""

    id: str
    commands: list[str]
    """These are the lines of `compare`, `check` and `repro` that use them."""


def _slowest_node(capture_path: Path | None) -> str:
    if capture_path is None:
        return "NODE"
    with closing(CaptureFile.open(capture_path)) as capture:
        timed = zip(capture.launches, capture.launch_times, strict=True)
        on_nodes = [(time.ms, launch.nodes[0]) for launch, time in timed if launch.nodes]
        return node_id(capture.nodes[max(on_nodes)[1]].name) if on_nodes else "NODE"


class _Saver:
    """Writes the files into a draft of the folder."""

    def __init__(self, draft: Path, folder: Path) -> None:
        self._draft = draft
        self._folder = folder
        self._copies: dict[Path, Path] = {}

    def _model(self, logged: Logged) -> str:
        """Returns the model's file. One that the program had only in its memory is saved too."""
        if not logged.model.description["files"]:
            return _FUNCTION
        if own := logged.own_files():
            return str(own[0])
        files = logged.files()
        if files[0] not in self._copies:
            self._copies[files[0]] = self._folder / f"{logged.workload.id}{files[0].suffix}"
            for file in files:
                shutil.copyfile(file, self._draft / f"{logged.workload.id}{file.suffix}")
        return str(self._copies[files[0]])

    def save(self, logged: Logged, log: ProgramLog, capture: Path | None) -> KeptInputs | None:
        """Saves a workload's typical call, if one was kept."""
        call = logged.typical_call(log)
        if call is None:
            return None
        workload = logged.workload
        file = self._folder / f"{workload.id}.npz"
        save_values(self._draft / file.name, call.arrays())
        try:
            model = self._model(logged)
        except OpblameError:
            model = "MODEL"
        setup = str(logged.setup(call)).replace(logged.model.description["backend"], workload.runtime, 1)
        options = ["--on", setup, "--inputs", str(file)]
        commands = [
            ["compare", model, "--on", setup, *options],
            ["check", model, *options],
            ["repro", model, _slowest_node(capture), *options, "-o", f"repro-{workload.id}"],
        ]
        return KeptInputs(workload.id, [shlex.join(["opblame", *words]) for words in commands])


def save_inputs(
    logged: Sequence[Logged],
    log: ProgramLog,
    captures: Mapping[str, Path],
    scratch: Path,
    folder: Path,
    guard: Guard,
) -> list[KeptInputs]:
    """Writes `folder`, with a file for each workload and a README with the commands."""
    draft = scratch / "inputs"
    draft.mkdir()
    saver = _Saver(draft, folder)
    kept = list(filter(None, (saver.save(each, log, captures.get(each.workload.id)) for each in logged)))
    lines = [_INTRODUCTION]
    for inputs in kept:
        lines += [f"## {inputs.id}", "", *(f"    {printable(line)}" for line in inputs.commands), ""]
    (draft / README).write_text("\n".join(lines), encoding="utf-8")
    publish(draft, folder, INPUTS, guard)
    return kept
