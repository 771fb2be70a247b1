"""The sides of an experiment: each is one model on one setup, compiled and recorded."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase

from opblame.analysis.accuracy.agreement import outputs_agree, outputs_verdict
from opblame.analysis.accuracy.mismatch import random_ops
from opblame.analysis.accuracy.tolerances import Tolerance, probabilities_in
from opblame.analysis.results.runs import Outputs
from opblame.build.builder import CaptureBuilder
from opblame.experiment.recording import record_session
from opblame.experiment.recording_notes import Sampling
from opblame.experiment.request import Request
from opblame.experiment.variation import varying_outputs
from opblame.formats.model_parts import weight_files
from opblame.model.compilation import SOURCE
from opblame.model.errors import OpblameError
from opblame.model.graph import Graph
from opblame.runtime.inputs import Array
from opblame.runtime.runner import Runner
from opblame.runtime.sampler import choose_sampler
from opblame.store.reader import CaptureFile
from opblame.store.writer import CaptureWriter

SAMPLED_MS = 1200.0
"""A side's recording lasts this long, if its machine code is wanted."""
_UNSAMPLED_MS = 200.0


class Side:
    """One model on one setup, compiled. Its processes and its files last as long as `stack`."""

    capture: CaptureFile
    outputs: dict[str, Array]
    is_repeatable: bool
    """Whether another inference gives the same outputs. `record` sets these three."""

    def __init__(self, label: str, request: Request, folder: Path, stack: ExitStack, passes: bool) -> None:
        self.label = label
        """`A`, `B` and so on; empty for a side that stands alone."""
        self.request = request
        self.path = folder / f"{label or 'run'}.opb"
        self.notes: list[str] = []
        """After `record`: what its backend says of how the model ran."""
        self._stack = stack
        self._writer = stack.enter_context(CaptureWriter(self.path, request.about))
        with self.blamed("does not load"):
            self.session = stack.enter_context(request.compiled(CaptureBuilder(self._writer), passes=passes))

    def blamed(self, what: str) -> AbstractContextManager[None]:
        """Makes an error in the block say that this side did `what`."""
        about = self.request.about
        return blamed(self.label and f"side {self.label}", f"{about.model} on {about.setup}", what)

    def record(self, sampled_ms: float = 0.0, *, runs: int | None = None) -> None:
        """Learns its launches and outputs, and with samples its code. These times decide no verdict."""
        with self.blamed("failed in its first run"):
            sampling = Sampling(*choose_sampler("auto" if sampled_ms else "none"))
            recorded = record_session(self.session, sampling, runs, sampled_ms or _UNSAMPLED_MS)
            self.notes = [note for note in self.request.about.notes if note not in recorded.timing_notes]
            self._writer.finish(self.path)
            self.capture = self._stack.enter_context(closing(CaptureFile.open(self.path)))
            self.capture.about = self.request.about  # Rounds may add notes.
            self.outputs = self._named_outputs(recorded.runner)
            self.is_repeatable = self._repeats(recorded.runner)
            self.session.close()

    def _repeats(self, runner: Runner) -> bool:
        if random_ops(self.capture.graph(SOURCE) or Graph()):
            return not varying_outputs(runner, self.outputs)
        runner.run(1)
        return outputs_agree(self.outputs, self._named_outputs(runner))

    def tolerance(self, rtol: float | None = None, atol: float | None = None) -> Tolerance:
        """For its outputs."""
        graph = self.capture.graph(SOURCE) or Graph()
        made = probabilities_in(graph)
        names = [name for name, tensor in zip(self.outputs, graph.outputs, strict=False) if tensor in made]
        return Tolerance(rtol, atol, names)

    def _named_outputs(self, runner: Runner) -> dict[str, Array]:
        arrays, graph = runner.outputs(), self.capture.graph(SOURCE)
        names = [name for name in dict.fromkeys(graph.outputs) if name[0] != "%"] if graph else []
        names = names if len(names) == len(arrays) else [f"result{i}" for i in range(len(arrays))]
        return dict(zip(names, arrays, strict=True))


@contextmanager
def blamed(label: str, run: str, what: str) -> Iterator[None]:
    """Makes an error say which side it is of."""
    try:
        yield
    except OpblameError as error:
        if label:
            error.message = f"{label} ({run}) {what}: {error.message}"
        raise


def recorded_sides(
    requests: Sequence[Request], folder: Path, stack: ExitStack, sampled_ms: float = 0.0, passes: bool = False
) -> list[Side]:
    """Returns a side for each request, labelled from A on.

    All are compiled before any is run, so that one that fails does so early. Each gets the inputs of the
    first, unless it has a file of its own.
    """
    sides: list[Side] = []
    for index, request in enumerate(requests):
        if sides and request.inputs.file == requests[0].inputs.file:
            request.inputs = replace(request.inputs, shared=sides[0].session.inputs)
        sides.append(Side(_label(index), request, folder, stack, passes))
    for side in sides:
        side.record(sampled_ms)
    return sides


def _label(index: int) -> str:
    """Counts as a spreadsheet's columns do: A to Z, then AA."""
    before, letter = divmod(index, len(ascii_uppercase))
    return (_label(before - 1) if before else "") + ascii_uppercase[letter]


def outputs_of(a: Side, b: Side) -> Outputs:
    outputs = outputs_verdict(a.outputs, b.outputs, a.is_repeatable and b.is_repeatable, a.tolerance())
    if not a.request.model.samefile(b.request.model):
        first, second = ([p for p in weight_files(side.request.model) if p.exists()] for side in (a, b))
        outputs["shared_weights"] = [path.name for path in first if any(map(path.samefile, second))]
    return outputs
