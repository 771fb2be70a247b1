"""Turns the answer of `compare` into the page that `views/changes.py` lays out."""

from collections.abc import Iterator
from typing import cast

from opblame.analysis.changes.cause_text import cause_text
from opblame.analysis.results.changes import (
    DECIDED,
    ENOUGH_ROUNDS,
    NO_CHANGE,
    Cause,
    Change,
    ComparedRow,
    Comparison,
    DiffSide,
    EndToEnd,
    Verdict,
)
from opblame.analysis.results.layers import Accuracy
from opblame.analysis.results.runs import Outputs, not_compared
from opblame.experiment.reproducers.readme import verdict_text
from opblame.model.notes import Alarm
from opblame.model.text import list_some, milliseconds, percent_text, plural
from opblame.views.changes import (
    MAX_TELLING_RATIO,
    Page,
    Table,
    as_csv,
    choose_tables,
    common_summary,
    counts_text,
    interval_text,
    ratio_text,
    side_name,
    slower_rows_text,
    small_rows_lines,
)
from opblame.views.layers import cosine_text, decibel_text, similarity_text
from opblame.views.reproducer import repro_headline
from opblame.views.shared_parts import overhead_phrase

_CSV_KEYS = (
    *("name", "type", "nodes", "a_ms", "b_ms", "ratio", "verdict"),
    *("paired_ratio", "interval", "detectable", "why"),
)
_NO_ACCURACY = dict.fromkeys(Accuracy.__annotations__)
_LEAST_ACCURATE_ROWS = 10
MAX_LOSSY_DB = 80.0
"""Above this ratio, a layer loses nothing but the rounding of floats."""

_PATTERN_KINDS = ("implementation", "layout", "precision", "fusion", "inserted", "vector width", "type")
"""A change of one setting often gives many rows the same cause of one of these kinds."""
_MIN_PATTERN_ROWS = 3
"""A cause is a pattern if this many rows share it."""
_MAX_PATTERNS = 2
"""At most this many patterns are given for the slower rows, and as many for the faster."""
_MIN_NOTABLE_FACTOR = 1.5
"""From this factor on, the headline gives the factor as well as the percentage."""
_MAX_TELLING_DETECTABLE = 1.0
"""If few rounds could not even detect a doubling, the advice to run more says more than the figure."""
_ROUND_COUNTS = {1: "One round is", 2: "Two rounds are", 3: "Three rounds are", 4: "Four rounds are"}


def _signed_percent(ratio: float) -> str:
    sign = "-" if ratio < 1 else "+"
    return sign + percent_text(ratio - 1)


def _too_few_rounds(rounds: int, what: str) -> str:
    subject = _ROUND_COUNTS.get(rounds, f"{rounds} rounds are")
    return f"{subject} too few for {what}. Use --rounds {ENOUGH_ROUNDS} or more."


def _interval_remarks(end_to_end: EndToEnd) -> list[str]:
    """Returns the interval of the whole inference as a remark, unless it says nothing."""
    if not end_to_end["interval"]:
        return []
    low, high = end_to_end["interval"]
    if high > MAX_TELLING_RATIO:
        return []
    return [f"interval {_signed_percent(low)} to {_signed_percent(high)}"]


def _has_verdict_on_a_row(result: Comparison) -> bool:
    return any(verdict in result["counts"] for verdict in DECIDED)


def _overall_text(result: Comparison) -> str:
    """Returns the verdict on the whole inference."""
    end_to_end = result["end_to_end"]
    verdict = end_to_end["verdict"]
    ratio = end_to_end["ratio"]
    if verdict == "inconclusive" and result["rounds"] < ENOUGH_ROUNDS and not _has_verdict_on_a_row(result):
        return f"B's time is {_signed_percent(ratio)}. {_too_few_rounds(result['rounds'], 'a verdict')}"

    remarks = []
    if verdict in DECIDED:
        claim = f"B is {percent_text(ratio - 1)} {verdict} overall"
        factor = max(ratio, 1 / ratio)
        if factor >= _MIN_NOTABLE_FACTOR:
            remarks.append(f"a factor of {factor:.2f}")
    else:
        claim = "B is as fast as A overall" if verdict == "same" else "The overall result is inconclusive"
        remarks.append(f"B's time is {_signed_percent(ratio)}")
    remarks += _interval_remarks(end_to_end)
    return f"{claim} ({', '.join(remarks)})." if remarks else f"{claim}."


def _headline(result: Comparison) -> str:
    return f"{_overall_text(result)} {slower_rows_text(result)}".rstrip()


def _describe_side(side: DiffSide) -> str:
    latency = (
        f"{milliseconds(side['latency_ms'] or 0)} ms per inference{overhead_phrase(side['call_overhead_ms'])}"
    )
    return f"{side_name(side)} on {side['setup']}: {latency}"


def _outputs_verdict(outputs: Outputs) -> str:
    if outputs["agree"]:
        max_error = max((row["max_error"] or 0.0 for row in outputs["rows"]), default=0.0)
        return f"The outputs agree, to within {max_error:.1e}." if max_error else "The outputs are equal."
    if outputs["agree"] is None:
        return "The outputs vary between runs of one side, so they cannot be compared."
    wrong_row = next(row for row in outputs["rows"] if not row["ok"])
    amount = f", by up to {wrong_row['max_error']:.2g}" if wrong_row["max_error"] else ""
    text = f"THE OUTPUTS DIFFER. In '{wrong_row['name']}', {wrong_row['problem']}{amount}."
    return Alarm(f"{text} {similarity_text(wrong_row)}".rstrip())


def _output_lines(outputs: Outputs) -> Iterator[str]:
    """Yields whether the sides' outputs agree, and what that leaves unseen."""
    reasons = not_compared(outputs["rows"])
    if reasons and len(reasons) == len(outputs["rows"]):
        yield Alarm(
            f"NOTHING WAS COMPARED of the outputs: {list_some(reasons)} on these inputs. Give --inputs."
        )
    else:
        yield _outputs_verdict(outputs)
        for reason in reasons:
            yield f"Not compared: {reason} on these inputs."
    shared_files = outputs.get("shared_weights")
    if shared_files:
        yield Alarm(
            f"BOTH MODELS READ THE SAME WEIGHTS, in {list_some(shared_files)}, "
            "so a change of those is not seen. "
            "Give each model a folder with its own."
        )


def _pattern_lines(result: Comparison, verdict: Verdict) -> Iterator[str]:
    """Yields the causes that many rows with this verdict share, those with most time first."""
    changes_by_cause: dict[str, list[float]] = {}
    for row in result["rows"]:
        if row["verdict"] != verdict:
            continue
        for cause in row["causes"]:
            if cause["kind"] in _PATTERN_KINDS:
                changes_by_cause.setdefault(cause_text(cause), []).append(abs(row["b_ms"] - row["a_ms"]))

    verb = "lose" if verdict == "slower" else "gain"
    largest_first = sorted(changes_by_cause, key=lambda text: -sum(changes_by_cause[text]))
    for text in largest_first[:_MAX_PATTERNS]:
        changes_ms = changes_by_cause[text]
        if len(changes_ms) >= _MIN_PATTERN_ROWS:
            yield f"{len(changes_ms)} {verdict} rows {verb} {milliseconds(sum(changes_ms))} ms with {text}"


def _summary(result: Comparison) -> Iterator[str]:
    if result["stopped"]:
        yield f"It stopped after {plural(result['rounds'], 'round')}: {result['stopped']}"
    yield from common_summary(result, _describe_side)
    yield from _pattern_lines(result, "slower")
    yield from _pattern_lines(result, "faster")
    yield from _output_lines(result["outputs"])


def _first_pass_text(cause: Cause) -> str:
    stages = {"A": cause["a"], "B": cause["b"]}
    passes = [f"{stage} of {side}" for side, stage in stages.items() if stage != NO_CHANGE]
    return f"The IR first differs after pass {' and '.join(passes)}."


def _detectable_lines(result: Comparison) -> Iterator[str]:
    """Yields how small a slow-down the rounds could have found, or that they were too few to find one."""
    rounds = result["rounds"]
    scopes = {
        "the whole inference": result["end_to_end"]["detectable"],
        "a typical row": result["detectable"],
    }
    figures = []
    needs_more_rounds = False
    for scope, detectable in scopes.items():
        if detectable is None:
            continue
        if rounds < ENOUGH_ROUNDS and detectable > _MAX_TELLING_DETECTABLE:
            needs_more_rounds = True
        else:
            figures.append(f"{detectable:,.0%} in {scope}")
    if figures:
        yield f"These {plural(rounds, 'round')} could detect a slow-down of {', and of '.join(figures)}."
    is_advice_in_headline = result["end_to_end"]["verdict"] == "inconclusive"
    if needs_more_rounds and not is_advice_in_headline:
        yield _too_few_rounds(rounds, "a verdict on smaller changes")


def _closing(result: Comparison) -> Iterator[str]:
    a_ms = milliseconds(result["a"]["total_ms"])
    b_ms = milliseconds(result["b"]["total_ms"])
    yield (
        f"Rows: {counts_text(result)}. They add up to a profiled inference: {a_ms} ms in A, {b_ms} ms in B. "
        f"{result['aligned']:.1%} of the launches' time is aligned between the sides."
    )
    yield from small_rows_lines(result, result["rows"])
    if _has_means(result):
        yield "Times are means, and rank the rows. A verdict is on the ratio of paired inferences."
    if _least_accurate(result):
        yield "Own dB is a row's signal-to-noise ratio on equal inputs; its cosine has earlier errors too."
    if result["first_pass"]:
        yield _first_pass_text(result["first_pass"])
    yield from _detectable_lines(result)
    repro = result["repro"]
    if repro:
        yield repro_headline(repro)
        yield verdict_text(repro)
        for note in repro["notes"]:
            yield f"{note[0].upper()}{note[1:]}."


def _has_means(result: Comparison) -> bool:
    """Says whether the rows are those that an earlier release stored, with two statistics in each."""
    return any(row["paired_ratio"] not in (None, row["ratio"]) for row in result["rows"])


def _own_db(row: ComparedRow) -> float:
    ratio = row["accuracy"]["own_sqnr_db"] if row["accuracy"] else None
    return MAX_LOSSY_DB if ratio is None else ratio


def _least_accurate(result: Comparison) -> list[ComparedRow]:
    """Returns the rows whose own layers lose most, which are the ones to keep in float."""
    lossy = [row for row in result["rows"] if _own_db(row) < MAX_LOSSY_DB]
    return sorted(lossy, key=_own_db)[:_LEAST_ACCURATE_ROWS]


def comparison_csv(result: Comparison) -> str:
    """Returns the rows as CSV."""
    rows = [{**row, **(row["accuracy"] or _NO_ACCURACY)} for row in result["rows"]]
    return as_csv(rows, _CSV_KEYS, ("a_mean_ms", "b_mean_ms", *_NO_ACCURACY))


def comparison_page(result: Comparison, everything: bool = False) -> Page:
    """Returns the page for an answer of `compare`. With `everything`, its tables have all rows."""
    tables = choose_tables(result, result["rows"], result["pooled"], everything)
    titles = ["paired" if _has_means(result) else "ratio", "interval"]
    if lossy_rows := _least_accurate(result):
        tables.append(Table("The rows that lose most accuracy", list(lossy_rows), hidden=0, has_causes=False))
        titles += ["own dB", "cosine"]

    def ratio_cells(change: Change) -> list[str]:
        row = cast(ComparedRow, change)
        cells = [ratio_text(row["paired_ratio"] or row["ratio"]), interval_text(row["interval"])]
        if lossy_rows and (accuracy := row["accuracy"]):
            cells += [decibel_text(accuracy["own_sqnr_db"]), cosine_text(accuracy["cosine"])]
        return cells + [""] * (len(titles) - len(cells))

    return Page(
        result,
        headline=_headline(result),
        summary=list(_summary(result)),
        tables=tables,
        closing=list(_closing(result)),
        ratio_titles=tuple(titles),
        ratio_cells=ratio_cells,
    )
