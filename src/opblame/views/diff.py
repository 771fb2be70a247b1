"""Turns the answer of `diff` into the page that `views/changes.py` lays out."""

from collections.abc import Iterator
from typing import cast

from opblame.analysis.results.changes import (
    Change,
    ChangeRow,
    DeviceChanges,
    Diff,
    DiffSide,
    ProgramChanges,
)
from opblame.model.text import list_some, milliseconds, percent_text
from opblame.views.changes import (
    Page,
    Table,
    choose_tables,
    common_summary,
    counts_text,
    ratio_text,
    side_name,
    slower_rows_text,
    small_rows_lines,
)
from opblame.views.device_changes import gaps_sentence, headline_sentences

DIFF_CSV_KEYS = (
    *("name", "type", "nodes", "a_ms", "b_ms", "a_calls", "b_calls"),
    *("ratio", "verdict", "fastest_ratio", "why"),
)


_MIN_CONFIRMED_SHARE = 0.0005
"""The sum of the changes beyond noise is given from this share of A's time, which prints as 0.1%."""
_MAX_UNCONFIRMED_SHARE = 0.25
"""B is only called slower or faster overall if at most this share of the change in total may be noise."""


def _describe_diff_side(side: DiffSide) -> str:
    names = side_name(side)
    if side["latency_ms"]:  # Only a recording has one.
        latency = f"{milliseconds(side['latency_ms'])} ms per inference"
        return (
            f"{names} on {side['setup']}: {latency}, and {milliseconds(side['total_ms'])} with the profiler"
        )
    return f"{names}: {milliseconds(side['total_ms'])} ms"


def _confirmed_share(result: Diff) -> float:
    """Returns the sum of the changes beyond noise as a share of A's time, or 0 if it is tiny."""
    a_ms = result["a"]["total_ms"]
    share = result["confirmed_ms"] / a_ms if a_ms else 0.0
    return share if abs(share) > _MIN_CONFIRMED_SHARE else 0.0


def _total_change(result: Diff) -> float:
    """Returns how far B's total time is above A's, as a fraction."""
    a_ms = result["a"]["total_ms"]
    return result["b"]["total_ms"] / a_ms - 1 if a_ms else 0.0


def _overall_text(result: Diff) -> str:
    """Returns the sentence that calls B slower or faster overall, or nothing if that is not known.

    The totals also differ by noise and by the lengths of the runs. So the changes beyond noise must bear
    their difference out.
    """
    confirmed = _confirmed_share(result)
    measured = _total_change(result)
    if not confirmed or abs(measured - confirmed) > _MAX_UNCONFIRMED_SHARE * abs(measured):
        return ""
    return f"B is {percent_text(measured)} {'slower' if measured > 0 else 'faster'} overall."


def _total_text(result: Diff) -> str:
    """Returns the sentence that gives the difference of the totals, without a verdict on it."""
    change = _total_change(result)
    if abs(change) < _MIN_CONFIRMED_SHARE:
        return "B's total time equals A's."
    return f"B's total time is {percent_text(change)} {'above' if change > 0 else 'below'} A's."


def _slower_workloads_text(result: Diff) -> str:
    workloads = result["program"]["workloads"] if result["program"] else []
    slower = [row["name"] for row in workloads if row["verdict"] == "slower"]
    return f"The calls of {list_some(slower)} are slower." if slower else ""


def _program_summary(program: ProgramChanges) -> str:
    wall = f"{milliseconds(program['a_wall_ms'])} to {milliseconds(program['b_wall_ms'])} ms"
    outside = f"{milliseconds(program['a_outside_ms'])} to {milliseconds(program['b_outside_ms'])} ms"
    return (
        f"Only the models' calls are judged. The wall time goes from {wall}, and outside them from {outside}"
    )


def _device_rows_text(result: Diff) -> str:
    if any(pool["verdict"] == "slower" for pool in result["pooled"]) and not slower_rows_text(result):
        return "Small rows are slower when they are pooled by type."
    return slower_rows_text(result) or "No op is slower beyond noise."


def _describe_device_side(side: DiffSide, per_step: bool) -> str:
    extent = "per step" if per_step else "in all"
    return f"{side_name(side)}: {milliseconds(side['total_ms'])} ms of device time {extent}"


def _device_tables(changes: DeviceChanges, op_tables: list[Table]) -> list[Table]:
    """Puts the figures of the whole and the types of op before the ops."""
    tables = [Table("", list(changes["figures"]), hidden=0)]
    if changes["types"]:
        tables.append(Table("Types of op that changed", list(changes["types"]), hidden=0))
    ops, *pools = op_tables
    return [*tables, ops._replace(title="Ops"), *pools]


def _diff_headline(result: Diff) -> str:
    has_times = result["a"]["total_ms"] and result["b"]["total_ms"]
    if not result["rows"] and not has_times:
        return "Only memory is compared, since a side has no times."
    if result["unmeasured"]:
        return "No verdict, since not all of the work was measured."

    if result["device"]:
        return " ".join([*headline_sentences(result["device"]), _device_rows_text(result)])

    overall = _overall_text(result)
    slower_rows = " ".join(filter(None, [_slower_workloads_text(result), slower_rows_text(result)]))
    sentences = [overall or _total_text(result), slower_rows]
    if result["outside_ms"]:
        sentences.insert(1, f"B spends {milliseconds(result['outside_ms'])} ms more outside its launches.")
    elif not slower_rows:
        if any(pool["verdict"] == "slower" for pool in result["pooled"]):
            sentences.append("Small rows are slower when they are pooled by type.")
        elif overall:
            sentences.append("No row is slower per call, beyond noise.")
        else:
            sentences.append("Nothing is slower beyond noise.")
    return " ".join(sentence for sentence in sentences if sentence)


def _diff_closing(result: Diff) -> Iterator[str]:
    if result["counts"]:
        yield f"Rows: {counts_text(result)}."
        judged = "typical" if result["device"] else "fastest"
        yield f"Times are means, and rank the rows. A verdict is on the ratio of the {judged} calls."
    yield from small_rows_lines(result, result["rows"])
    share = _confirmed_share(result)
    if share:
        verb = "add" if share > 0 else "save"
        ms = milliseconds(abs(result["confirmed_ms"]))
        yield f"Changes beyond noise {verb} {ms} ms, {abs(share):.1%} of A's time."
    drift = result["drift"]
    if drift:
        moved = f"{drift['ratio'] - 1:+.0%}, give or take {drift['spread'] - 1:.0%}"
        yield f"Noise: the fastest calls of {drift['unchanged']:,} unchanged rows moved by {moved}."


def diff_page(result: Diff, everything: bool = False) -> Page:
    """Returns the page for an answer of `diff`. With `everything`, its tables have all rows."""
    summary = list(common_summary(result, _describe_diff_side))
    tables = choose_tables(result, result["rows"], result["pooled"], everything)
    if device := result["device"]:
        summary = list(common_summary(result, lambda side: _describe_device_side(side, device["per_step"])))
        summary += filter(None, [gaps_sentence(device)])
        tables = _device_tables(device, tables)
    if program := result["program"]:
        summary.append(_program_summary(program))
        of_ops = tables[0]._replace(title="Their ops, as inferred from a few calls of each")
        tables[:1] = [Table("", list(program["workloads"]), hidden=0), *([of_ops] if of_ops.rows else [])]

    def ratio_cells(row: Change) -> list[str]:
        return [ratio_text(row["ratio"]), ratio_text(cast(ChangeRow, row)["fastest_ratio"])]

    return Page(
        result,
        headline=_diff_headline(result),
        summary=summary,
        tables=tables,
        closing=list(_diff_closing(result)),
        ratio_titles=(
            "B/A" if device and device["per_step"] else "per call",
            "typical" if device else "fastest",
        ),
        ratio_cells=ratio_cells,
    )
