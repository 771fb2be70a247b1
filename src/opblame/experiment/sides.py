"""Compiles and records the sides of an experiment. Each side is one model on one setup."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

from opblame.analysis.accuracy.agreement import compare_outputs, outputs_agree, outputs_verdict
from opblame.analysis.accuracy.mismatch import random_ops
from opblame.analysis.accuracy.tolerances import Tolerance, probabilities_in
from opblame.analysis.results.runs import OutputRow, Outputs
from opblame.build.builder import CaptureBuilder
from opblame.experiment.recording import Budget, record_session
from opblame.experiment.recording_notes import Sampling
from opblame.experiment.request import Request
from opblame.experiment.variation import varying_outputs
from opblame.formats.model_parts import weight_files
from opblame.io.folders import scratch_folder
from opblame.model.compilation import SOURCE
from opblame.model.errors import OpblameError
from opblame.model.graph import Graph
from opblame.runtime.inputs import Array
from opblame.runtime.runner import Runner
from opblame.runtime.sampler import choose_sampler
from opblame.store.reader import CaptureFile
from opblame.store.writer import CaptureWriter
from opblame.tools.base.session import Session

SAMPLED_MS = 1200.0
"""A side's recording lasts this long if its machine code is wanted."""
_UNSAMPLED_MS = 200.0
"""Any other side's recording lasts this long."""


@dataclass(eq=False, kw_only=True)
class Side:
    """One model on one setup, compiled and recorded once. The times of that recording decide no verdict."""

    label: str
    """It is `A`, `B` and so on, or empty for a side that stands alone."""
    request: Request
    session: Session
    path: Path
    """This is the capture's file."""
    capture: CaptureFile
    outputs: dict[str, Array]
    is_repeatable: bool
    """This says whether another inference gives the same outputs."""
    notes: list[str]
    """These say how the model ran. Notes on the quality of the recording's times are left out."""

    def named_in_errors(self, failure: str) -> AbstractContextManager[None]:
        """Makes an error in the block begin with this side and with `failure`, such as `does not load`."""
        return _side_named_in_errors(self.label, self.request, failure)

    def named(self, arrays: Sequence[Array]) -> dict[str, Array]:
        """Gives another run's outputs the names of its own, or numbers if their counts differ."""
        if len(arrays) == len(self.outputs):
            return dict(zip(self.outputs, arrays, strict=True))
        return {str(index): array for index, array in enumerate(arrays)}

    def tolerance(self, rtol: float | None = None, atol: float | None = None) -> Tolerance:
        """Returns the tolerance for its outputs, which knows those of them that are probabilities."""
        graph = self.capture.graph(SOURCE) or Graph()
        probability_tensors = probabilities_in(graph)
        named_tensors = zip(self.outputs, graph.outputs, strict=False)
        return Tolerance(
            rtol, atol, [name for name, tensor in named_tensors if tensor in probability_tensors]
        )


class _CompiledSide:
    """A side that is yet to be recorded. Its processes and its files last as long as `stack`."""

    def __init__(self, label: str, request: Request, folder: Path, stack: ExitStack, passes: bool) -> None:
        self._label = label
        self._request = request
        self._stack = stack
        self._path = folder / f"{label or 'run'}.opb"
        self._writer = stack.enter_context(CaptureWriter(self._path, request.about))
        with _side_named_in_errors(label, request, "does not load"):
            self.session = stack.enter_context(request.compiled(CaptureBuilder(self._writer), passes=passes))

    def record(self, sampled_ms: float = 0.0, runs: int | None = None) -> Side:
        """Runs the model to learn its launches and its outputs, and with samples its machine code."""
        about = self._request.about
        with _side_named_in_errors(self._label, self._request, "failed in its first run"):
            sampling = Sampling(*choose_sampler("auto" if sampled_ms else "none"))
            recorded = record_session(self.session, sampling, runs, Budget(sampled_ms or _UNSAMPLED_MS))
            notes = [note for note in about.notes if note not in recorded.timing_notes]
            self._writer.finish(self._path)
            capture = self._stack.enter_context(closing(CaptureFile.open(self._path)))
            capture.about = about  # Rounds may add notes.

            graph = capture.graph(SOURCE) or Graph()
            outputs = _named_outputs(recorded.runner, self.session.output_names or graph.outputs)
            is_repeatable = _repeats_outputs(recorded.runner, graph, outputs)
            self.session.close()
        return Side(
            label=self._label,
            request=self._request,
            session=self.session,
            path=self._path,
            capture=capture,
            outputs=outputs,
            is_repeatable=is_repeatable,
            notes=notes,
        )


def record_alone(
    request: Request, stack: ExitStack, runs: int | None = None, sampled_ms: float = 0.0
) -> Side:
    """Returns a side that stands alone, without passes. It lasts as long as `stack`."""
    folder = stack.enter_context(scratch_folder())
    return _CompiledSide("", request, folder, stack, passes=False).record(sampled_ms, runs)


def record_sides(
    requests: Sequence[Request],
    stack: ExitStack,
    sampled_ms: float = 0.0,
    passes: bool = False,
    runs: int | None = None,
) -> list[Side]:
    """Returns a side for each request, labelled from A on. They last as long as `stack`.

    All are compiled before any is run, so that one that fails does so early. Each gets the inputs of the
    first, unless it has a file of its own.
    """
    folder = stack.enter_context(scratch_folder())
    compiled: list[_CompiledSide] = []
    for index, request in enumerate(requests):
        if compiled and request.inputs.file == requests[0].inputs.file:
            request.share_inputs(compiled[0].session.inputs)
        compiled.append(_CompiledSide(_label(index), request, folder, stack, passes))
    return [side.record(sampled_ms, runs) for side in compiled]


def compare_side_outputs(a: Side, b: Side, rows: list[OutputRow] | None = None) -> Outputs:
    """Says whether two sides compute the same, and from which files two models both read weights.

    `rows` compare their outputs, by default those of the recordings.
    """
    is_repeatable = a.is_repeatable and b.is_repeatable
    if a.request.model == b.request.model and a.session.weights_digest != b.session.weights_digest:
        is_repeatable = False  # The model's code makes other weights in each process.
    verdict = outputs_verdict(rows or compare_outputs(a.outputs, b.outputs, a.tolerance()), is_repeatable)
    verdict["shared_weights"] = shared_weights(a, b)
    return verdict


def shared_weights(a: Side, b: Side) -> list[str]:
    """Returns the files from which two different models both read weights."""
    model_a = a.request.model
    model_b = b.request.model
    are_files = model_a.exists() and model_b.exists()  # A function of Python is none.
    if not are_files or model_a.samefile(model_b):
        return []
    files_a = [path for path in weight_files(model_a) if path.exists()]
    files_b = [path for path in weight_files(model_b) if path.exists()] if files_a else []
    return [path.name for path in files_a if any(path.samefile(other) for other in files_b)]


def input_notes(a: Side, b: Side) -> list[str]:
    """Says how the inputs were shared, if the sides do not have the same."""
    only_a = ", ".join(name for name in a.session.inputs if name not in b.session.inputs)
    only_b = ", ".join(name for name in b.session.inputs if name not in a.session.inputs)
    if only_a and only_b:
        return [f"B's inputs {only_b} get the values of A's {only_a}, by position"]
    if only_a:
        return [f"only A has the input {only_a}"]
    if only_b:
        return [f"only B has the input {only_b}"]
    return []


@contextmanager
def named_in_errors(role: str, run: str, failure: str) -> Iterator[None]:
    """Makes an error in the block begin like `side B (model.onnx on ort) does not load`."""
    try:
        yield
    except OpblameError as error:
        if role:
            error.message = f"{role} ({run}) {failure}: {error.message}"
        raise


def _side_named_in_errors(label: str, request: Request, failure: str) -> AbstractContextManager[None]:
    """The errors of a side that stands alone stay as they are."""
    role = f"side {label}" if label else ""
    return named_in_errors(role, f"{request.about.model} on {request.about.setup}", failure)


def _label(index: int) -> str:
    """Counts as a spreadsheet's columns do: A to Z, then AA."""
    cycles, letter = divmod(index, len(ascii_uppercase))
    prefix = _label(cycles - 1) if cycles else ""
    return prefix + ascii_uppercase[letter]


def _named_outputs(runner: Runner, tensors: Sequence[str]) -> dict[str, Array]:
    """Returns the last outputs under the model's names, or by number if it has only SSA names like `%3`."""
    arrays = runner.outputs()
    names = [name for name in dict.fromkeys(tensors) if not name.startswith("%")]
    if len(names) != len(arrays):
        names = [f"result{index}" for index in range(len(arrays))]
    return dict(zip(names, arrays, strict=True))


def _repeats_outputs(runner: Runner, graph: Graph, outputs: dict[str, Array]) -> bool:
    """Says whether further inferences give the same outputs. One is enough unless an op may be random."""
    if random_ops(graph):
        return not varying_outputs(runner, outputs)
    runner.run(1)
    return outputs_agree(outputs, _named_outputs(runner, list(outputs)))
