"""Cuts a piece out of a model, with the tensors that really reach it, and writes it as a folder."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opblame.experiment.cutting.planner import Planner
from opblame.experiment.request import Request
from opblame.experiment.variation import varying_outputs
from opblame.formats.seeded_values import seeded_like
from opblame.io.folders import scratch_folder
from opblame.model.errors import OpblameError, RunError
from opblame.model.piece import Piece
from opblame.model.privacy import shareable_value
from opblame.runtime.inputs import Array
from opblame.runtime.runner import Runner
from opblame.runtime.value_files import write_values
from opblame.tools.base.session import Session

GROWTH = (0, 1, 2, 5)
"""How many layers of neighbours each attempt at a reproducer adds."""


class Cut(NamedTuple):
    model: Path
    inputs: Path
    nodes: list[str]
    expected: list[Array]


class Slicer:
    """The pieces of one prepared model."""

    def __init__(self, request: Request, session: Session) -> None:
        self._request, self._cutter = request, session.cutter()
        self.planner = Planner(self._cutter)
        self.graph = self._cutter.graph
        self.inputs = dict(zip(self.graph.inputs, session.inputs.values(), strict=True))

    def is_tensor(self, name: str) -> bool:
        return name not in self._cutter.opaque

    @contextmanager
    def written(self, piece: Piece, values: Mapping[str, Array], on: str | None = None) -> Iterator[Request]:
        """The piece as a temporary model, on the model's own setup unless `on` is given."""
        with scratch_folder() as folder:
            path = folder / f"{self._request.model.stem[:60]}{self._cutter.suffix}"
            fed = self._cutter.write(piece, values, path)
            arrays = (values[name] for name in (*piece.inputs, *piece.fixed))
            yield self._request.on_file(path, dict(zip(fed, arrays, strict=False)), on)

    def named(self, piece: Piece, arrays: list[Array]) -> dict[str, Array]:
        if len(arrays) != len(piece.outputs):
            raise RunError(
                f"{self._request.model} cannot be cut at a sequence or a map", "choose another node"
            )
        return dict(zip(piece.outputs, arrays, strict=True))

    @contextmanager
    def _started(self, piece: Piece, values: Mapping[str, Array], on: str | None) -> Iterator[Runner]:
        with (
            self.written(piece, values, on) as request,
            request.compiled_for_results() as session,
        ):
            yield session.start()

    def run(self, piece: Piece, values: Mapping[str, Array], on: str | None = None) -> dict[str, Array]:
        with self._started(piece, values, on) as runner:
            runner.run(1)
            return self.named(piece, runner.outputs())

    def varying(self, piece: Piece, values: Mapping[str, Array], on: str) -> set[str]:
        """The piece's outputs in which further runs do not repeat `values`."""
        with self._started(piece, values, on) as runner:
            return varying_outputs(runner, {name: values[name] for name in piece.outputs})

    def tensors(
        self, names: Sequence[str], on: str | None = None, like: Mapping[str, Array] | None = None
    ) -> dict[str, Array]:
        """Their values on the model's own inputs. `like` gives their types, which a compiler may need."""
        piece = self.planner.up_to(names)
        return self.inputs | (self.run(piece, {**(like or {}), **self.inputs}, on) if piece.outputs else {})

    def cut(
        self, names: Collection[str], folder: Path, stem: str, seeded: bool, on: str | None = None
    ) -> Cut:
        """`on` computes the tensors that reach it; by default the plainest setup that can."""
        piece = self.planner.piece(names)
        if not piece.outputs:
            shown = ", ".join(sorted(names)[:3])
            made = (name for op in self.graph.ops if op.name in names for name in op.outputs)
            if not all(map(self.is_tensor, made)):
                raise OpblameError(
                    f"{self._request.model} cannot be cut at {shown}, whose result is no tensor",
                    "choose the node that takes a tensor out of it, or one before it",
                )
            raise OpblameError(
                f"{shown} is constant, unused, or inside a called function",
                "choose a node that `opblame top` lists, or the call",
            )
        self._request.progress("computing the tensors that reach it")
        needed = [*piece.inputs, *piece.fixed, *piece.outputs]
        try:
            values = self.tensors(needed, on or self._request.reference())
        except RunError:
            if on:
                raise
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
        write_values(inputs, dict(zip(fed, arrays, strict=False)), compressed=True)
        return Cut(model, inputs, self.planner.names_of(piece.ops), [values[name] for name in piece.outputs])


def write_script(path: Path, cut: Cut, request: Request, session: Session, expected: str = "") -> list[str]:
    """`request` and `session` are those of the piece. `expected` names a file with its right results.

    Returns notes on the settings that the script lacks.
    """
    script = session.script(path.parent, cut.model.name)
    text = script.text(cut.inputs.name, list(session.inputs), request.setup.environment, expected)
    path.write_text(text, encoding="utf-8")
    withheld = [key for key, value in request.setup.options if shareable_value(key, value) != value]
    if withheld := [key for key in dict.fromkeys(withheld) if key not in ("python", "compiler")]:
        return [f"{path.name} lacks the secret or the folder in {', '.join(withheld)}; set that before a run"]
    return []
