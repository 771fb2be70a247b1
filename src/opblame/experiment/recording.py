"""Records a compiled model: plain inferences give its latency, and profiled and sampled ones the rest."""

import math
import time
from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from statistics import fmean, median
from typing import NamedTuple

from opblame.build.launch_times import JoinedSamples, join_samples, launch_times, undisturbed, with_waiting
from opblame.build.profiler_cost import measured_cost, without_cost
from opblame.build.sample_fitting import fit_samples
from opblame.build.sampler_cost import sampler_share
from opblame.experiment.device_recording import finish_on_device
from opblame.experiment.finishing import finish_capture, measured_limits
from opblame.experiment.profiled_outputs import output_notes
from opblame.experiment.recording_notes import Sampling, sampling_notes, timing_notes
from opblame.model.profile import Profile
from opblame.model.timing import Inference, Sample
from opblame.runtime.inputs import Array
from opblame.runtime.runner import ProfiledRunner, Runner
from opblame.runtime.sampler import Sampler
from opblame.runtime.sampler.waiting import waiting_hits
from opblame.tools.base.session import Session

_MIN_RUNS = 5
_MAX_RUNS = 5000
_MAX_TURNS = 16
_MIN_RUNS_IN_A_TURN = 3
_RESUME_MS = 10
_MAX_RUNS_TO_RESUME = 200
"""A worker that was paused needs some milliseconds to reach its speed, however short an inference is."""
_MIN_LATENCY_MS = 1e-3


class Budget(NamedTuple):
    """A recording that is given no number of runs profiles until it reaches one of these."""

    ms: float = 3000.0
    """This is enough for about 3,000 samples of each thread."""
    spans: int = 50_000


USUAL_BUDGET = Budget()


class Recorded(NamedTuple):
    """What a recording leaves beside its capture."""

    runner: Runner
    """This is the plain runner, which can still be used."""
    timing_notes: list[str]
    """These of the capture's notes are only about how well the times and the samples are known."""
    device_profile: Profile | None = None


class _Measured(NamedTuple):
    """The inferences of one recording."""

    plain_ms: list[float]
    profiled: list[Inference]


def _usual_warm_up(runs: int) -> int:
    return 1 + runs // 10


class _Recorder:
    """Makes the inferences of one recording."""

    def __init__(self, session: Session, sampler: Sampler | None) -> None:
        self._session = session
        self._sampler = sampler
        self._latency_ms = math.inf

    @cached_property
    def plain(self) -> Runner:
        """Gives the plain runner, which is started when it is first needed."""
        return self._session.start()

    def record(self, runs: int | None, budget: Budget) -> _Measured:
        """Makes `runs` plain and as many profiled inferences; by default, as many as `budget` allows."""
        if self._session.has_one_runner_at_a_time:
            return self._profile_before_plain(runs, budget)
        if runs is None:
            self._probe_latency()
            runs = self._runs_within(budget)
        self._session.job.progress(f"timing {runs} inferences")
        return self._in_turns(runs) if self._session.takes_turns else self._plain_around_profile(runs)

    def _runs_within(self, budget: Budget) -> int:
        """Returns how many inferences use the budget up, within the limits of a recording."""
        max_runs = min(_MAX_RUNS, budget.spans // max(1, self._session.expected_launches()))
        return max(_MIN_RUNS, min(max_runs, math.ceil(budget.ms / self._latency_ms)))

    def _in_turns(self, runs: int) -> _Measured:
        """Alternates the runners, so that both meet the same machine and differ only by the profiler."""
        self._probe_latency()
        expected = self.plain.outputs()
        profiled = self._start_profiled(runs)
        # The first inference starts the runtime's threads, which the sampler must find when it attaches.
        for runner in (self.plain, profiled):
            runner.run(0, warm_up=1)
            runner.pause()

        turns = max(1, min(_MAX_TURNS, runs // max(_MIN_RUNS_IN_A_TURN, self._runs_to_resume())))
        warm_up = max(_usual_warm_up(runs), self._runs_to_resume()) - 1
        plain_ms = []
        for turn in range(turns):
            count = (runs + turn) // turns
            self._session.before_turn()
            plain_ms += self.plain.run(count, warm_up=warm_up)
            self.plain.pause()
            profiled.run(count, warm_up=warm_up, sampler=self._sampler)
            profiled.pause()
            warm_up = 0
        return _Measured(plain_ms, self._end_profile(profiled, expected))

    def _plain_around_profile(self, runs: int) -> _Measured:
        """Times half before and half after, so that the machine's drift is not taken for profiler cost."""
        before = runs - runs // 2
        after = max(1, runs // 2)
        plain_ms = self.plain.run(before, warm_up=_usual_warm_up(before))
        expected = self.plain.outputs()

        profiled = self._start_profiled(runs)
        profiled.run(0, warm_up=1)  # It starts the threads, as above.
        count = min(runs, self._session.max_profiled_runs or runs)
        profiled.run(count, warm_up=_usual_warm_up(runs), sampler=self._sampler)
        inferences = self._end_profile(profiled, expected)

        plain_ms += self.plain.run(after, warm_up=_usual_warm_up(after))
        return _Measured(plain_ms, inferences)

    def _profile_before_plain(self, runs: int | None, budget: Budget) -> _Measured:
        """Profiles, and only then has the model loaded for the plain inferences."""
        profiled = self._session.start_profiled()
        profiled.run(0, warm_up=1)  # It starts the threads, as above.
        start = time.perf_counter()
        profiled.run(0, warm_up=1)
        self._latency_ms = (time.perf_counter() - start) * 1e3
        runs = runs or self._runs_within(budget)

        self._session.job.progress(f"profiling {runs} inferences")
        self._session.before_turn()
        profiled.run(runs, warm_up=_usual_warm_up(runs), sampler=self._sampler)
        inferences = profiled.profile()
        actual = profiled.outputs()

        self._session.job.progress(f"loading again, and timing {runs} inferences")
        plain_ms = self.plain.run(runs, warm_up=1 + _usual_warm_up(runs))
        self._session.builder.about.notes += output_notes(self.plain.outputs(), actual, self.plain)
        return _Measured(plain_ms, inferences)

    def _start_profiled(self, runs: int) -> ProfiledRunner:
        self._session.job.progress(f"profiling {runs} inferences")
        return self._session.start_profiled()

    def _probe_latency(self) -> None:
        warm_up = self._runs_to_resume()
        self._latency_ms = max(self.plain.run(1, warm_up=warm_up)[0], _MIN_LATENCY_MS)

    def _runs_to_resume(self) -> int:
        return max(1, min(_MAX_RUNS_TO_RESUME, int(_RESUME_MS / self._latency_ms)))

    def _end_profile(self, profiled: ProfiledRunner, expected: list[Array]) -> list[Inference]:
        inferences = profiled.profile()
        actual = profiled.outputs()
        self._session.builder.about.notes += output_notes(expected, actual, self.plain)
        return inferences


def _samples(session: Session, sampler: Sampler | None, profiled: Sequence[Inference]) -> JoinedSamples:
    """Completes the session with what the sampler saw, and gives each sample its address and its launch."""
    hits = list(sampler.hits()) if sampler else []
    waiting = waiting_hits(hits)
    session.complete([hit for hit in hits if hit not in waiting])
    samples = (
        Sample(hit.time, hit.thread, None, is_waiting=True)
        if hit in waiting
        else Sample(hit.time, hit.thread, session.address_of(hit))
        for hit in hits
    )
    code = session.builder.capture().code
    # Disturbed inferences keep their samples: one interrupt is enough to make a short one look disturbed.
    if session.timeline == "exact":
        return join_samples(samples, profiled, session.builder.launches, code)
    return JoinedSamples(fit_samples(samples, profiled, code), astray=0)


def _add_times(session: Session, measured: _Measured, sampling: Sampling) -> list[str]:
    """Takes the profiler's cost out of the launches, and finishes the capture. Returns notes."""
    builder = session.builder
    about = builder.about
    sampler = sampling.sampler
    plain_ms, profiled = measured
    is_undisturbed = undisturbed([inference.ms for inference in profiled])
    kept = list(compress(profiled, is_undisturbed))
    about.latency_ms = median(plain_ms)
    about.total_ms = fmean(inference.ms for inference in kept)
    about.sampler = f"{sampler.name} at {sampler.rate} Hz" if sampler else None
    samples, astray = _samples(session, sampler, profiled)

    times = launch_times(kept, builder.launches, samples)
    plain_mean_ms = fmean(compress(plain_ms, undisturbed(plain_ms)))
    cost = measured_cost(
        times,
        about.total_ms,
        plain_mean_ms,
        about.call_overhead_ms or 0.0,
        about.empty_launch_ms,
        session.profiler_limits,
        sampler_share(kept, samples) if session.timeline == "exact" else 0.0,
    )
    times = with_waiting(without_cost(times, cost), samples)
    about.profiler_ms = cost.outside_ms + sum(each.profiler_ms for each in times)

    profile = Profile(
        total_ms=about.total_ms,
        totals=times,
        inferences=profiled,
        disturbed={index for index, is_kept in enumerate(is_undisturbed) if not is_kept},
        plain_inferences=[Inference(ms, []) for ms in plain_ms],
        samples=samples,
        timeline=session.timeline,
        counted_work=session.counted_work(),
        findings=session.findings(kept),
    )
    if session.computes_on_host:
        about.limits = measured_limits(about.threads)
    finish_capture(builder, profile)
    return [
        *sampling_notes(sampling, samples, astray),
        *timing_notes(about, times, len(profile.disturbed), len(profiled)),
    ]


def record_session(
    session: Session, sampling: Sampling, runs: int | None = None, budget: Budget = USUAL_BUDGET
) -> Recorded:
    """Makes `runs` plain and as many profiled inferences; by default, as many as `budget` allows."""
    progress = session.job.progress
    progress("warming up")
    if sampling.sampler:
        sampling.sampler.calling_files = session.calling_files
    recorder = _Recorder(session, sampling.sampler)
    measured = recorder.record(runs, budget)
    progress("attributing time to lines")
    if on_device := session.device_profile():
        finish_on_device(session.builder, on_device, measured.plain_ms)
        return Recorded(recorder.plain, [], on_device)
    notes = _add_times(session, measured, sampling)
    session.builder.about.notes += notes
    return Recorded(recorder.plain, notes)
