"""Draws the parts of `top` that only a run on a device has."""

from collections.abc import Iterator
from statistics import fmean

from opblame.analysis.device.steps import device_pace_ms
from opblame.analysis.results.device import Ranks
from opblame.model.device import NOTABLE_HOST_ONLY_SHARE, DeviceSummary, has_unexplained_idle
from opblame.model.text import milliseconds, plural, share
from opblame.views.screen import Column, Screen

_MAX_PROMPT_DELAY_MS = 0.1
_MAX_GAPS = 6
_MIN_GAP_SHARE = 0.01
_MIN_IDLE_SHARE = 0.02
"""The causes of the idle time are listed if it is this share of the span."""


def _delay_text(ms: float) -> str:
    return f"{ms * 1000:.0f} µs" if ms < 1 else f"{milliseconds(ms)} ms"


def _idle_evidence(device: DeviceSummary, subject: str) -> str:
    span_ms = device["span_ms"] or 0.0
    idle_share = (device["idle_ms"] or 0.0) / (span_ms * len(device["devices"]) or 1)
    return f"{subject} idle for {idle_share:.0%} of {milliseconds(span_ms)} ms"


def _host_only_sentence(device: DeviceSummary) -> str:
    host_only_ms = device["host_only_ms"] or 0.0
    if host_only_ms <= NOTABLE_HOST_ONLY_SHARE * (device["span_ms"] or 0.0):
        return ""
    where = f" (mostly: {device['host_only_in']})" if device["host_only_in"] else ""
    return f" Before and after those, the host works alone for {milliseconds(host_only_ms)} ms{where}."


def _further_evidence(device: DeviceSummary) -> str:
    """A kernel that starts right after its launch found the device idle, and a late one found a queue."""
    delay_ms = device["launch_delay_ms"]
    idle_ms = device["idle_ms"] or 0.0
    main_gap = next((gap for gap in device["gaps"] if 2 * gap["ms"] > idle_ms), None)
    is_prompt = delay_ms is not None and 0 <= delay_ms < _MAX_PROMPT_DELAY_MS
    if device["bound"] == "host" and not is_prompt:
        return f" (mostly: {main_gap['what']})" if main_gap and main_gap["kind"] != "queued" else ""
    if main_gap and main_gap["kind"] == "queued" and has_unexplained_idle(device):
        return ", but mostly with its next work already queued"
    if delay_ms is None or delay_ms < 0:
        return ""
    return f", and a typical kernel starts {_delay_text(delay_ms)} after its launch"


def bound_sentence(device: DeviceSummary) -> str:
    """Returns which side bounds the run, with the evidence."""
    bound = device["bound"]
    if bound is None:
        return (
            "The profile has no time stamps, so it does not tell whether the GPU or the host bounds the run."
        )
    idle = _idle_evidence(device, "the GPU is" if len(device["devices"]) == 1 else "the GPUs are")
    if bound == "communication":
        exposed = milliseconds(device["exposed_communication_ms"] or 0.0)
        compute = milliseconds(sum(each["compute_ms"] for each in device["devices"]))
        return (
            f"Bound by communication: collectives run alone for {exposed} ms, and other kernels for "
            f"{compute} ms; {idle}.{_host_only_sentence(device)}"
        )
    if (busy_share := device["plain_busy_share"]) is not None:
        evidence = f"the GPU is busy for {busy_share:.0%} of an inference without the profiler"
        return f"Bound by the {bound}: {evidence}."
    return f"Bound by the {bound}: {idle}{_further_evidence(device)}.{_host_only_sentence(device)}"


def _step_sentence(device: DeviceSummary) -> str:
    steps = [step for step in device["steps"] if step["kernel_ms"]]
    host_ms = fmean(step["ms"] for step in steps)
    kernel_ms = fmean(step["kernel_ms"] for step in steps)
    text = f"{plural(len(steps), 'step')} of {milliseconds(host_ms)} ms on the host"
    text += f", each with {milliseconds(kernel_ms)} ms of kernels" if len(steps) > 1 else ""
    if pace_ms := device_pace_ms(steps):
        text += f"; the GPU lags, and finishes one every {milliseconds(pace_ms)} ms"
    if device["no_step_kernel_ms"]:
        text += f". {milliseconds(device['no_step_kernel_ms'])} ms of kernels belong to no step"
    return f"{text}."


def device_sentences(device: DeviceSummary) -> Iterator[str]:
    """Yields the figures of the whole profile and of its steps."""
    if device["busy_ms"] is None:
        return
    parts = [f"{milliseconds(device['kernel_ms'])} ms in {plural(device['kernels'], 'kernel')}"]
    if device["copies"]:
        parts.append(f"{milliseconds(device['copy_ms'])} ms in copies")
    parts.append(f"busy for {milliseconds(device['busy_ms'])} ms")
    if device["communication_ms"]:
        exposed = milliseconds(device["exposed_communication_ms"] or 0.0)
        parts.append(f"{exposed} of {milliseconds(device['communication_ms'])} ms of collectives exposed")
    if device["waiting_ms"]:
        parts.append(f"the host waits for {milliseconds(device['waiting_ms'])} ms")
    yield f"The whole profile: {', '.join(parts)}."
    if any(step["kernel_ms"] for step in device["steps"]):
        yield _step_sentence(device)


def notable_gaps(device: DeviceSummary) -> list[tuple[str, float]]:
    """Returns the main causes of the idle time, or none if there is little of that."""
    idle_ms = device["idle_ms"] or 0.0
    if idle_ms <= _MIN_IDLE_SHARE * (device["span_ms"] or 0.0):
        return []
    gaps = [gap for gap in device["gaps"] if gap["kind"] != "other" and gap["ms"] >= _MIN_GAP_SHARE * idle_ms]
    return [(gap["what"], gap["ms"]) for gap in gaps[:_MAX_GAPS]]


def draw_gaps(screen: Screen, device: DeviceSummary) -> None:
    """Draws what the host was doing while a device was idle."""
    gaps = notable_gaps(device)
    if not gaps:
        return
    idle_ms = device["idle_ms"] or 0.0
    screen.heading(f"What the host did in the GPU's {milliseconds(idle_ms)} ms of idle time")
    rest_ms = idle_ms - sum(ms for _, ms in gaps)
    if rest_ms >= _MIN_GAP_SHARE * idle_ms:
        gaps.append(("all else", rest_ms))
    columns = [Column("", right=True), Column("", right=True), Column("", shrink="end")]
    screen.table(columns, [[milliseconds(ms), share(ms, idle_ms), what] for what, ms in gaps])


def draw_devices(screen: Screen, device: DeviceSummary) -> None:
    """Draws the devices of one profile side by side, if there are several."""
    if len(device["devices"]) < 2:
        return
    titles = ("busy ms", "compute ms", "exposed communication ms")
    rows = [
        [
            each["name"],
            *map(milliseconds, (each["busy_ms"], each["compute_ms"], each["exposed_communication_ms"])),
        ]
        for each in device["devices"]
    ]
    screen.line()
    screen.table([Column("device"), *(Column(title, right=True) for title in titles)], rows)


def waiting_sentence(ranks: Ranks) -> str:
    """Returns which rank the others wait for, and how much of the job was seen."""
    count = len(ranks["rows"])
    world_size = ranks["world_size"] or count
    seen = (
        f"Of these {count:,} of the job's {world_size:,} ranks"
        if world_size > count
        else f"Of {count:,} ranks"
    )
    if ranks["waited_for"] is None:
        return f"{seen}, none is known to hold the others up: {ranks['evidence']}."
    return f"{seen}, the others wait for rank {ranks['waited_for']}: {ranks['evidence']}."


def rank_table(ranks: Ranks) -> tuple[list[Column], list[list[str]]]:
    """Returns the columns and the rows that set the ranks side by side."""
    has_steps = all(row["steps"] for row in ranks["rows"])
    titles = ("step ms" if has_steps else "span ms", "compute ms", "communication ms", "exposed ms")
    rows = []
    for row in ranks["rows"]:
        times = (row["step_ms"], row["compute_ms"], row["communication_ms"], row["exposed_communication_ms"])
        rows.append([row["id"], *map(milliseconds, times), row["device"]["bound"] or ""])
    return [Column("id"), *(Column(title, right=True) for title in titles), Column("bound by")], rows


def draw_ranks(screen: Screen, ranks: Ranks) -> None:
    """Draws the ranks side by side."""
    screen.paragraph(waiting_sentence(ranks), "bold")
    screen.line()
    screen.table(*rank_table(ranks))
    screen.heading(f"Rank {ranks['shown']}")
