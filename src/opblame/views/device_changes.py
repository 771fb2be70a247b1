"""Words what changed between two runs on a device."""

from collections.abc import Iterator

from opblame.analysis.results.changes import DECIDED, ChangeRow, DeviceChanges
from opblame.model.text import milliseconds, percent_text

_MIN_EXPLAINED_SHARE = 0.5
"""A change of the step is put down to what accounts for this share of it."""
_MIN_TYPE_SHARE = 0.02
"""The headline names a type of op that moved by this share of the kernels' time."""
_MIN_PRINTED_CHANGE = 0.0005
_MIN_FACTOR = 1.95
"""From this ratio on, a change is given as a factor."""


def _figure(changes: DeviceChanges, name: str) -> ChangeRow | None:
    return next((row for row in changes["figures"] if row["name"] == name), None)


def _moved_ms(row: ChangeRow | None) -> float:
    return row["b_ms"] - row["a_ms"] if row else 0.0


def _amount(row: ChangeRow) -> str:
    """Returns words such as `20% less time` or `3.0 times as long`."""
    ratio = row["ratio"]
    if ratio is None:
        return "more time"
    if ratio >= _MIN_FACTOR:
        return f"{ratio:.1f} times as long"
    return f"{percent_text(ratio - 1)} {'more' if ratio > 1 else 'less'} time"


def _reason_for_step(changes: DeviceChanges, moved_ms: float) -> str:
    for name, words in (
        ("idle", "idle time"),
        ("exposed communication", "communication"),
        ("busy", "the GPU's own work"),
    ):
        part_ms = _moved_ms(_figure(changes, name))
        if part_ms / moved_ms < _MIN_EXPLAINED_SHARE:
            continue
        for gap in changes["gaps"][:1] if name == "idle" else ():
            if (gap["b_ms"] - gap["a_ms"]) / part_ms >= _MIN_EXPLAINED_SHARE:
                words = f"idle time in {gap['what']}"
        return (
            f", mostly from {'more' if moved_ms > 0 else 'less'} {words}"
            if name != "busy"
            else f", mostly from {words}"
        )
    return ""


def _undecided_text(whole: ChangeRow) -> str:
    remark = ", which may be noise" if whole["name"] == "step" else ""
    if whole["ratio"] is None or abs(whole["ratio"] - 1) < _MIN_PRINTED_CHANGE:
        return f"B's {whole['name']} takes as long as A's."
    return f"B's {whole['name']} takes {_amount(whole)}{remark}."


def headline_sentences(changes: DeviceChanges) -> Iterator[str]:
    """Yields what became of the step, of the kernels, and of the type of op that moved most."""
    step = _figure(changes, "step")
    if step and step["verdict"] in DECIDED and step["ratio"]:
        reason = _reason_for_step(changes, _moved_ms(step))
        yield f"B's step is {percent_text(step['ratio'] - 1)} {step['verdict']}{reason}."
    elif whole := step or _figure(changes, "span"):
        yield _undecided_text(whole)
    kernels = _figure(changes, "kernels")
    if kernels is None:
        return
    if kernels["verdict"] == "same":
        yield "The kernels' total time did not change."
    elif kernels["verdict"] in DECIDED:
        yield f"B's kernels take {_amount(kernels)}."
    main_type = max(changes["types"], key=lambda row: abs(_moved_ms(row)), default=None)
    if main_type and abs(_moved_ms(main_type)) >= _MIN_TYPE_SHARE * kernels["a_ms"]:
        yield f"{main_type['name']} takes {_amount(main_type)}."


def gaps_sentence(changes: DeviceChanges) -> str:
    """Returns the causes of idle time that changed most, or nothing if the idle time did not change."""
    idle = _figure(changes, "idle")
    if not idle or idle["verdict"] not in DECIDED or not changes["gaps"]:
        return ""
    parts = [
        f"{gap['what']} {milliseconds(gap['a_ms'])} => {milliseconds(gap['b_ms'])} ms"
        for gap in changes["gaps"][:3]
    ]
    return f"Idle time, by what the host did: {'; '.join(parts)}"
