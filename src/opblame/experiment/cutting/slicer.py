"""Cuts a piece out of a model, with the tensors that really reach it, and runs or saves that piece."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opblame.experiment.cutting.planner import Planner
from opblame.experiment.request import Request
from opblame.experiment.reruns import Reruns
from opblame.experiment.variation import varying_outputs
from opblame.formats.seeded_values import seeded_like
from opblame.io.folders import scratch_folder
from opblame.model.errors import OpblameError, RunError
from opblame.model.piece import Piece
from opblame.runtime.inputs import Array, InputRequest
from opblame.runtime.runner import Runner
from opblame.runtime.value_files import write_values
from opblame.tools.base.session import Session

_MAX_STEM_CHARACTERS = 60
_NODES_NAMED_IN_AN_ERROR = 3

RunPiece = Callable[[Mapping[str, Array]], dict[str, Array]]
"""Runs a piece on the tensors that it is fed, and returns its outputs."""


class Cut(NamedTuple):
    """A piece that was saved as a model, with a file of its inputs."""

    model: Path
    inputs: Path
    nodes: list[str]
    expected: list[Array]
    """The piece's outputs had these values in the whole model."""


def tensors_fed_to(piece: Piece) -> list[str]:
    """Returns the tensors whose values a piece needs: its inputs, and those that become constants."""
    return [*piece.inputs, *piece.fixed]


class Slicer:
    """Writes and runs pieces of one compiled model. Each `on` is a setup, by default the model's own."""

    def __init__(self, request: Request, session: Session) -> None:
        self._request = request
        self._cutter = session.cutter()
        self.planner = Planner(self._cutter)
        self.graph = self._cutter.graph
        self.nodes_by_op = self._cutter.nodes_by_op
        self.inputs = dict(zip(self.graph.inputs, session.inputs.values(), strict=True))

    def is_tensor(self, name: str) -> bool:
        """Says whether a value is a tensor, and so can be an input or an output of a piece."""
        return name not in self._cutter.opaque

    @contextmanager
    def temporary_model(
        self, piece: Piece, values: Mapping[str, Array], on: str | None = None
    ) -> Iterator[Request]:
        """Writes a piece as a model that lasts for the block, and yields a request to run it on `values`."""
        with scratch_folder() as folder:
            path = folder / f"{self._request.model.stem[:_MAX_STEM_CHARACTERS]}{self._cutter.suffix}"
            inputs = self._write_model(piece, values, path)
            request = self._request.for_piece(path, inputs, on)
            request.whole = self._request.model
            yield request

    def name_outputs(self, piece: Piece, arrays: list[Array]) -> dict[str, Array]:
        """Returns what a run of the piece gave, under the names of the model's tensors."""
        if len(arrays) != len(piece.outputs):
            raise RunError(
                f"{self._request.model} cannot be cut at a sequence or a map", "choose another node"
            )
        return dict(zip(piece.outputs, arrays, strict=True))

    def run(self, piece: Piece, values: Mapping[str, Array], on: str | None = None) -> dict[str, Array]:
        """Runs a piece once on `values`, and returns its outputs."""
        with self._started(piece, values, on) as runner:
            runner.run(1)
            return self.name_outputs(piece, runner.outputs())

    @contextmanager
    def rerunnable(self, piece: Piece, on: str) -> Iterator[RunPiece]:
        """Yields a function that runs a piece. Its first call writes the piece, and later ones reuse that."""
        with ExitStack() as stack:
            reruns: Reruns | None = None
            input_names: list[str] = []

            def run(values: Mapping[str, Array]) -> dict[str, Array]:
                nonlocal reruns
                fed = {tensor: values[tensor] for tensor in tensors_fed_to(piece)}
                if reruns is None:
                    request = stack.enter_context(self.temporary_model(piece, fed, on))
                    input_names.extend(request.inputs.shared or ())
                    reruns = stack.enter_context(closing(Reruns(request)))
                inputs = InputRequest(shared=dict(zip(input_names, fed.values(), strict=False)))
                return self.name_outputs(piece, reruns.run(inputs).outputs)

            yield run

    def varying_outputs(self, piece: Piece, values: Mapping[str, Array], on: str) -> set[str]:
        """Returns the piece's outputs in which further runs do not repeat `values`."""
        with self._started(piece, values, on) as runner:
            return varying_outputs(runner, {name: values[name] for name in piece.outputs})

    def compute_tensors(
        self, names: Sequence[str], on: str | None = None, like: Mapping[str, Array] | None = None
    ) -> dict[str, Array]:
        """Returns the model's inputs, and the values that these tensors have on them.

        `like` gives the tensors' types, which a compiler may need.
        """
        piece = self.planner.up_to(names)
        if not piece.outputs:
            return dict(self.inputs)
        return self.inputs | self.run(piece, {**(like or {}), **self.inputs}, on)

    def cut(
        self, names: Collection[str], folder: Path, *, seeded: bool, tag: str = "", on: str | None = None
    ) -> Cut:
        """Saves the piece of these nodes in `folder` as `model` and `inputs`, with `tag` after both names.

        `on` computes the tensors that reach the piece; by default the plainest setup that can.
        With `seeded`, the weights and the inputs are made up.
        """
        piece = self.planner.piece(names)
        if not piece.outputs:
            raise self._no_outputs_error(names)
        self._request.progress("computing the piece's inputs")
        values = self._values_at_boundary(piece, on)
        seed = None
        if seeded:
            seed = self._request.inputs.seed
            random = np.random.default_rng(seed)
            for name in piece.inputs:  # The real ones were computed from the weights.
                values[name] = seeded_like(values[name], random)

        model_path = folder / f"model{tag}{self._cutter.suffix}"
        inputs_path = folder / f"inputs{tag}.npz"
        inputs = self._write_model(piece, values, model_path, seed)
        write_values(inputs_path, inputs, compressed=True)
        return Cut(
            model=model_path,
            inputs=inputs_path,
            nodes=self.planner.names_of(piece.ops),
            expected=[values[name] for name in piece.outputs],
        )

    def _write_model(
        self, piece: Piece, values: Mapping[str, Array], path: Path, seed: int | None = None
    ) -> dict[str, Array]:
        """Writes a piece as a model, and returns its inputs under the names that they have there."""
        input_names = self._cutter.write(piece, values, path, seed)
        # A cutter may or may not keep the fixed tensors as inputs. They come last.
        pairs = zip(input_names, tensors_fed_to(piece), strict=False)
        return {input_name: values[tensor] for input_name, tensor in pairs}

    @contextmanager
    def _started(self, piece: Piece, values: Mapping[str, Array], on: str | None) -> Iterator[Runner]:
        with self.temporary_model(piece, values, on) as request, request.compiled_for_results() as session:
            yield session.start()

    def _values_at_boundary(self, piece: Piece, on: str | None) -> dict[str, Array]:
        """Computes what goes into and out of a piece: on `on`, or else on the reference if that can."""
        tensors = [*tensors_fed_to(piece), *piece.outputs]
        if on:
            return self.compute_tensors(tensors, on)
        try:
            return self.compute_tensors(tensors, self._request.reference_setup())
        except RunError:
            return self.compute_tensors(tensors)

    def _no_outputs_error(self, names: Collection[str]) -> OpblameError:
        shown = ", ".join(sorted(names)[:_NODES_NAMED_IN_AN_ERROR])
        results = [value for op in self.graph.ops if op.name in names for value in op.outputs]
        if not all(self.is_tensor(value) for value in results):
            return OpblameError(
                f"{self._request.model} cannot be cut at {shown}, whose result is no tensor",
                "choose the node that takes a tensor out of it, or one before it",
            )
        return OpblameError(
            f"{shown} is constant, unused, or inside a called function",
            "choose a node that `opblame top` lists, or the call",
        )
