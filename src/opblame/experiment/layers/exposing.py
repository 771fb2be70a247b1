"""Computes the inner tensors of one model, a batch at a time."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from opblame.analysis.rewrites.dataflow import Dataflow
from opblame.analysis.rewrites.values import Sample, sample_of
from opblame.experiment.cutting.batching import batches
from opblame.experiment.cutting.slicer import RunPiece, Slicer
from opblame.experiment.sides import Side
from opblame.formats.model_parts import parts_of_model
from opblame.model.compilation import SOURCE
from opblame.model.dtypes import is_integral
from opblame.model.errors import OpblameError
from opblame.model.graph import UNKNOWN, Graph
from opblame.model.privacy import without_file_folders
from opblame.model.text import size
from opblame.runtime.inputs import Array

MAX_BATCH_BYTES = 1 << 29
"""One run exposes about this many bytes at most. Three runs' results are in memory at once."""

_COPIES_IN_MEMORY = 4
"""While a piece is written and run, about this many copies of a model's weights are in memory."""


def _refuse_too_large(model: Path) -> None:
    needed = _COPIES_IN_MEMORY * sum(part.stat().st_size for part in parts_of_model(model) if part.exists())
    available = psutil.virtual_memory().available
    if needed > available:
        raise OpblameError(
            f"{model.name} would need {size(needed)} of memory, and {size(available)} are free"
        )


class ExposedModel:
    """One side's model, on the setup that is to compute its tensors."""

    def __init__(self, side: Side, setup: str) -> None:
        _refuse_too_large(side.request.model)
        self.side = side
        self.setup = setup
        self.slicer = Slicer(side.request, side.session)
        # A capture has its nodes' names without any folders in them.
        names = [tuple(map(without_file_folders, nodes)) for nodes in self.slicer.nodes_by_op]
        self.flow = Dataflow(self.slicer.graph, names)
        self.dtypes: dict[str, np.dtype] = {}
        self.bytes: dict[str, int] = {}
        """`samples` fills these two in for each root."""

    def samples(self) -> dict[str, Sample]:
        """Returns a sample of each root, on the side's own inputs."""
        roots = [root for root in self.flow.roots if self.slicer.is_tensor(root)]
        typed = (self.side.capture.graph(SOURCE) or Graph()).tensors
        sizes = {root: typed.get(root, UNKNOWN).bytes for root in roots}
        usual_size = int(median(list(filter(None, sizes.values())) or [0]))
        samples = {}
        for batch in batches(roots, lambda root: sizes[root] or usual_size, MAX_BATCH_BYTES):
            self.side.request.progress(f"looking at {len(batch):,} tensors")
            with self.exposing(batch, is_flexible=False) as run:
                tensors = run(self.slicer.inputs)
            for root in batch:
                array = tensors[self.flow.visible_form(root)]
                self.dtypes[root] = array.dtype
                self.bytes[root] = array.nbytes
                samples[root] = sample_of(self.numbers_of(root, tensors))
        return samples

    def exposing(self, roots: Sequence[str], *, is_flexible: bool) -> AbstractContextManager[RunPiece]:
        """Returns a function that computes these roots, as later ops see them, from the model's inputs."""
        piece = self.slicer.planner.up_to(map(self.flow.visible_form, roots))
        return self.slicer.rerunnable(piece._replace(is_flexible=is_flexible), self.setup)

    def named_inputs(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Returns a session's inputs under the names that they have in the graph."""
        return dict(zip(self.flow.graph.inputs, inputs.values(), strict=True))

    def numbers_of(self, root: str, tensors: Mapping[str, Array]) -> Array:
        """Picks a root out of a run's results. Quantised integers become the numbers that they stand for."""
        array = tensors[self.flow.visible_form(root)]
        levels = self.flow.levels_of(root) if is_integral(array.dtype) else None
        if levels is None:
            return array
        return (array.astype(np.float32) - np.float32(levels.zero_point)) * np.float32(levels.scale)

    def has_unknown_scale(self, root: str) -> bool:
        """Says whether a root holds bytes, and nothing states the numbers that they stand for."""
        return self.dtypes[root].name in ("int8", "uint8") and self.flow.levels_of(root) is None

    def stored_as(self, root: str, numbers: Array) -> Array:
        """Does the opposite of `numbers_of`, for a tensor that is to be fed to this model."""
        dtype = self.dtypes[root]
        levels = self.flow.levels_of(root) if is_integral(dtype) else None
        with np.errstate(all="ignore"):
            if levels:
                limits = np.iinfo(dtype)
                numbers = np.clip(np.rint(numbers / levels.scale) + levels.zero_point, limits.min, limits.max)
            return np.asarray(numbers).astype(dtype, copy=False)
