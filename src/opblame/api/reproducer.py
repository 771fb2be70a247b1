"""Cuts a piece out of a model, with the tensors that really reach it, and writes it as a folder."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opblame.analysis.pieces import Planner
from opblame.api.jobs import Request
from opblame.backends.inputs import Array
from opblame.backends.protocol import Session
from opblame.formats.seeded import seeded_like
from opblame.model.capture import Discard
from opblame.model.errors import OpblameError, RunError
from opblame.views.reproducer import MARK, README


class Cut(NamedTuple):
    model: Path
    inputs: Path
    nodes: list[str]


class Slicer:
    """The pieces of one prepared model."""

    def __init__(self, request: Request, session: Session) -> None:
        self._request, self._cutter = request, session.cutter()
        self.planner = Planner(self._cutter)
        self.graph = self._cutter.graph
        self._inputs = dict(zip(self.graph.inputs, session.inputs.values(), strict=True))

    def tensors(self, names: Sequence[str], on: str | None = None) -> dict[str, Array]:
        """Their values on the model's own inputs. `on` is the model's own setup unless it is given."""
        piece = self.planner.up_to(names)
        if not piece.outputs:
            return dict(self._inputs)
        with tempfile.TemporaryDirectory(prefix="opblame-") as folder:
            path = Path(folder, f"{self._request.model.stem[:60]}{self._cutter.suffix}")
            fed = self._cutter.write(piece, self._inputs, path)
            request = self._request.on_file(path, dict(zip(fed, self._inputs.values(), strict=True)), on)
            with request.prepared(Discard(request.about), profiled=False) as session:
                session.run(1)
                arrays = session.outputs()
        if len(arrays) != len(piece.outputs):
            raise RunError(
                f"{self._request.model} cannot be cut at a sequence or a map", "choose another node"
            )
        return self._inputs | dict(zip(piece.outputs, arrays, strict=True))

    def cut(self, names: Collection[str], folder: Path, stem: str, seeded: bool) -> Cut:
        piece = self.planner.piece(names)
        if not piece.outputs:
            raise OpblameError(
                f"{', '.join(sorted(names)[:3])} is constant, unused, or inside a called function",
                "choose a node that `opblame top` lists, or the call",
            )
        self._request.progress("computing the tensors that reach it")
        needed = [*piece.inputs, *piece.fixed, *piece.outputs]
        try:
            values = self.tensors(needed, self._request.reference())
        except RunError:
            values = self.tensors(needed)
        seed = self._request.inputs.seed if seeded else None
        if seeded:  # They were computed from the weights.
            random = np.random.default_rng(seed)
            values |= {name: seeded_like(values[name], random) for name in piece.inputs}
        model, inputs = (
            folder / f"{stem}{self._cutter.suffix}",
            folder / f"{stem.replace('model', 'inputs')}.npz",
        )
        fed = self._cutter.write(piece, values, model, seed)
        arrays = (values[name] for name in (*piece.inputs, *piece.fixed))
        np.savez_compressed(inputs, **dict(zip(fed, arrays, strict=False)))  # type: ignore[arg-type]
        return Cut(model, inputs, self.planner.names_of(piece.ops))


def write_script(path: Path, cut: Cut, request: Request, session: Session) -> None:
    """`request` and `session` are those of the piece."""
    script = session.script(path.parent, cut.model.name)
    path.write_text(
        script.text(cut.inputs.name, list(session.inputs), request.setup.environment), encoding="utf-8"
    )


def _earlier_files(folder: Path) -> list[Path] | None:
    """Those that an earlier reproducer lists as its own; None if the folder holds anything else."""
    found = [path for path in folder.iterdir() if path.name != "__pycache__"] if folder.exists() else []
    text = (
        (folder / README).read_text(encoding="utf-8", errors="replace") if (folder / README).is_file() else ""
    )
    ours = MARK in text and all(path.name == README or f"`{path.name}`" in text for path in found)
    return found if ours or not found else None


def check_folder(folder: Path) -> None:
    if (folder.exists() and not folder.is_dir()) or _earlier_files(folder) is None:
        raise OpblameError(f"{folder} exists, and is no earlier reproducer", "name a new or an empty folder")
    parent = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise OpblameError(f"cannot write into {parent}", "choose another place")


@contextmanager
def drafting() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="opblame-") as folder:
        yield Path(folder)


def publish(draft: Path, folder: Path) -> None:
    """An earlier reproducer is replaced only when the new one has been copied whole."""
    check_folder(folder)
    earlier = _earlier_files(folder) or []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".opblame-", dir=folder) as staging:
            copies = [Path(shutil.copyfile(path, Path(staging, path.name))) for path in draft.iterdir()]
            for path in earlier:
                path.unlink()
            for path in copies:
                path.rename(folder / path.name)
    except OSError as error:
        raise OpblameError(f"cannot write {folder}: {error.strerror}", "choose another place") from error
