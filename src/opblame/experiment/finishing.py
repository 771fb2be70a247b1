"""Takes the last step of every capture that has times, recorded or imported."""

from collections.abc import Sequence

from opblame.analysis.time.demands import Demand
from opblame.analysis.time.efficiency import efficiency
from opblame.analysis.time.headroom import beaten_launches, find_far_from_limit, launch_limits
from opblame.analysis.totals import total_ms
from opblame.build.builder import CaptureBuilder
from opblame.model.capture import Capture
from opblame.model.errors import OpblameError
from opblame.model.machine_limits import LaunchLimit, MachineLimits
from opblame.model.profile import Profile
from opblame.runtime.machine import processor_features

_MIN_BEATING_SHARE = 0.02
_MAX_SPEED = 1.05
"""The machine is measured again if it now is this much faster, or if that share beats the limits."""
_MIN_ARITHMETIC_MS = 0.5
"""For a model with less, the machine's present speed says too little to be worth a process."""


def measured_limits(threads: int | None, *, again: bool = False) -> MachineLimits | None:
    """Returns this machine's limits, or None if they cannot be measured here."""
    from opblame.runtime.peaks.kept import limits_here  # An import does not wait for the assembler.

    try:
        return limits_here(threads, again=again)
    except OpblameError:
        return None


def _present_speed(machine: MachineLimits) -> float | None:
    from opblame.runtime.peaks.measuring import present_speed

    try:
        return present_speed(processor_features(), machine)
    except OpblameError:
        return None


def _launch_limits(capture: Capture, demands: Sequence[Demand]) -> list[LaunchLimit]:
    """Returns the limits. A recording may show that the machine's were measured while it was slow."""
    about = capture.about
    machine = about.limits
    if machine is None:
        return []
    limits = launch_limits(capture, demands, machine)
    if about.is_imported:
        return limits
    if sum(limit.compute_ms for limit in limits) >= _MIN_ARITHMETIC_MS:
        about.machine_speed = _present_speed(machine)
    is_beaten = total_ms(capture, beaten_launches(capture, limits)) > _MIN_BEATING_SHARE * about.total_ms
    if not is_beaten and (about.machine_speed or 0.0) <= _MAX_SPEED:
        return limits
    about.limits = measured_limits(machine["threads"], again=True) or machine
    if about.machine_speed:
        about.machine_speed *= machine["gflop_s"]["f32"] / about.limits["gflop_s"]["f32"]
    return launch_limits(capture, demands, about.limits)


def finish_capture(builder: CaptureBuilder, profile: Profile) -> None:
    """Adds the times, and then the rates, limits and findings that analysis draws from them."""
    builder.finish(profile)
    capture = builder.capture()
    work, demands, findings = efficiency(capture, profile.counted_work)
    limits = _launch_limits(capture, demands)
    findings += [*find_far_from_limit(capture, limits, findings), *profile.findings]
    builder.add_efficiency(work, sorted(findings, key=lambda finding: -finding.ms), limits)
