"""A paired experiment: two recorded sides, then rounds in which fresh processes of each take turns."""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from opblame.analysis.accuracy.agreement import outputs_agree, outputs_verdict
from opblame.analysis.accuracy.mismatch import random_ops
from opblame.analysis.accuracy.tolerances import Tolerance, probabilities_in
from opblame.analysis.changes.comparison import Round, turns_of
from opblame.analysis.results.runs import Outputs
from opblame.build.builder import CaptureBuilder
from opblame.experiment.measure import Sampling, default_runs, measure
from opblame.experiment.request import Request
from opblame.experiment.variation import varying_outputs
from opblame.formats.model_parts import weight_files
from opblame.model.compilation import SOURCE
from opblame.model.errors import OpblameError
from opblame.model.graph import Graph
from opblame.runtime.host import Host
from opblame.runtime.inputs import Array
from opblame.runtime.sampler import choose_sampler
from opblame.runtime.trial import HostedTrial
from opblame.store.reader import CaptureFile
from opblame.store.writer import CaptureWriter
from opblame.tools.base.tool import Progress

ROUNDS, FEWEST_ROUNDS, _MOST_ROUNDS = 10, 2, 1000

SAMPLED_MS, _GLANCE_MS = 1200.0, 200.0
_TURNS, _PLAIN_TURNS, _FEWEST_TURNS = 20, 14, 2
_LONGEST_TURN, _MOST_SPANS = 50, 5000
_SLOW_MS = 200


class Side:
    """One model on one setup, prepared. It lasts as long as `stack`."""

    def __init__(self, label: str, request: Request, folder: Path, stack: ExitStack, passes: bool) -> None:
        self.label, self.request, self.path = label, request, folder / f"{label or 'run'}.opb"
        self._stack = stack
        self.notes: list[str] = []
        """After `record`: what its backend says of how the model ran."""
        self._writer = stack.enter_context(CaptureWriter(self.path, request.about))
        self._builder = CaptureBuilder(self._writer)
        with self.blamed("does not load"):
            self.session = stack.enter_context(request.prepared(self._builder, passes=passes))

    @contextmanager
    def blamed(self, what: str) -> Iterator[None]:
        with blamed(
            self.label and f"side {self.label}",
            f"{self.request.about.model} on {self.request.about.setup}",
            what,
        ):
            yield

    def record(self, sampled_ms: float = 0.0, *, runs: int | None = None) -> None:
        """For its launches and outputs, and with samples for its code. These times decide no verdict."""
        with self.blamed("failed in its first run"):
            sampling = Sampling(*choose_sampler("auto" if sampled_ms else "none"))
            runs = runs or default_runs(self.session, sampled_ms or _GLANCE_MS)
            of_times = measure(self.session, self._builder, runs, sampling, self.request.progress)
            self.notes = [note for note in self.request.about.notes if note not in of_times]
            self._writer.finish(self.path)
            self.capture = self._stack.enter_context(closing(CaptureFile.open(self.path)))
            self.capture.about = self.request.about  # Rounds may add notes.
            self.outputs = self._outputs()
            self.is_repeatable = self._repeats()
            self.session.close()

    def _repeats(self) -> bool:
        if random_ops(self.capture.graph(SOURCE) or Graph()):
            return not varying_outputs(self.session, self.outputs)
        self.session.run(1)
        return outputs_agree(self.outputs, self._outputs())

    def tolerance(self, rtol: float | None = None, atol: float | None = None) -> Tolerance:
        """For its outputs."""
        graph = self.capture.graph(SOURCE) or Graph()
        made = probabilities_in(graph)
        names = [name for name, tensor in zip(self.outputs, graph.outputs, strict=False) if tensor in made]
        return Tolerance(rtol, atol, names)

    def _outputs(self) -> dict[str, Array]:
        arrays, graph = self.session.outputs(), self.capture.graph(SOURCE)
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
) -> tuple[Side, Side]:
    """Both are loaded before either is run, so that a side that fails does so early.

    B gets the inputs of A, unless it has a file of its own.
    """
    a = Side("A", requests[0], folder, stack, passes)
    if requests[1].inputs.file == requests[0].inputs.file:
        requests[1].inputs = replace(requests[1].inputs, shared=a.session.inputs)
    b = Side("B", requests[1], folder, stack, passes)
    for side in (a, b):
        side.record(sampled_ms)
    return a, b


def outputs_of(a: Side, b: Side) -> Outputs:
    outputs = outputs_verdict(a.outputs, b.outputs, a.is_repeatable and b.is_repeatable, a.tolerance())
    if not a.request.model.samefile(b.request.model):
        first, second = ([p for p in weight_files(side.request.model) if p.exists()] for side in (a, b))
        outputs["shared_weights"] = [path.name for path in first if any(map(path.samefile, second))]
    return outputs


class Limit(NamedTuple):
    rounds: int | None = None
    deadline: float | None = None
    """On `time.monotonic`."""


def _take_turns(steps: Sequence[Callable[[], None]], most: int, seconds: float) -> None:
    """Who goes first is random, and changes with every other turn, so that each does about as often."""
    end, order = time.monotonic() + seconds, list(steps)
    for number in range(most):
        if number >= _FEWEST_TURNS and time.monotonic() > end:
            break
        order.reverse() if number % 2 else random.shuffle(order)
        for step in order:
            step()


def _round(sides: Sequence[Side], number: int, seconds: float) -> Round:
    sides = random.sample(sides, 2)
    latency = max(side.capture.about.latency_ms or 0 for side in sides) or 1e-3
    warm_up = 1 if latency > _SLOW_MS else 2

    def inferences_in(turn_ms: float) -> int:
        """A short one is repeated within its turn, or it would only ever run on the other's caches."""
        most = min(_LONGEST_TURN, _MOST_SPANS // max(len(side.capture.launches) + 1 for side in sides))
        return max(1, min(math.ceil(turn_ms / latency), most))

    def on(side: Side, action: Callable[[], object]) -> None:
        with side.blamed(f"failed in round {number}"):
            action()

    with ExitStack() as stack:
        trials = {}
        for side in sides:
            with side.blamed(f"failed in round {number}"):
                trials[side] = stack.enter_context(closing(side.session.trial()))
        count = inferences_in(max(trial.turn_ms for trial in trials.values()))
        for side, trial in trials.items():
            on(side, trial.load)
        for side, trial in trials.items():
            on(side, partial(trial.warm_up, warm_up))
        turns = [partial(on, side, partial(trial.turn, count)) for side, trial in trials.items()]
        _take_turns(turns, _TURNS, min(seconds, max(trial.round_seconds for trial in trials.values())))

        profiles, hosts = {}, {}
        for side, trial in trials.items():
            with side.blamed(f"failed in round {number}"):
                profiles[side], hosts[side] = trial.profile(), trial.unprofiled()
        plain: dict[Host, list[float]] = {host: [] for host in hosts.values()}

        def plain_turn(host: Host) -> None:
            plain[host] += [row.nanoseconds / 1e6 for row in host.turn(inferences_in(HostedTrial.turn_ms))]

        for side, host in hosts.items():
            on(side, partial(host.turn, warm_up))
        turns = [partial(on, side, partial(plain_turn, host)) for side, host in hosts.items()]
        _take_turns(turns, _PLAIN_TURNS, min(seconds, HostedTrial.round_seconds))
    a, b = (
        turns_of(profiles[side], plain[hosts[side]], side.capture.launches)
        for side in sorted(sides, key=lambda side: side.label)
    )
    return a, b


def run_rounds(a: Side, b: Side, limit: Limit, progress: Progress) -> Iterator[Round]:
    """Within a deadline, rounds get shorter before they get fewer: their number tells noise apart."""
    most, start = limit.rounds or (_MOST_ROUNDS if limit.deadline else ROUNDS), time.monotonic()
    seconds = ((limit.deadline or math.inf) - start) / (limit.rounds or ROUNDS) / 4
    for done in range(most):
        now = time.monotonic()
        usual = (now - start) / max(done, 1)
        if limit.deadline and done >= FEWEST_ROUNDS and now + usual > limit.deadline:
            return
        left = min(usual * (most - done), (limit.deadline or math.inf) - now)
        of = "" if most == _MOST_ROUNDS else f" of {most}"
        progress(f"round {done + 1}{of}" + f", about {max(left, 1):.0f} s to go" * (done > 0))
        yield _round([a, b], done + 1, seconds)
