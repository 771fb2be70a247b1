"""The answer of `compare`, as the page that `views/changes.py` draws."""

from collections.abc import Iterator

from opblame.analysis.changes.cause_text import cause_text
from opblame.analysis.results.changes import Change, ComparedRow, Comparison, DiffSide
from opblame.analysis.results.runs import Outputs, not_compared
from opblame.model.notes import Alarm
from opblame.model.text import milliseconds, plural, some
from opblame.views.changes import Page, common_summary, counts_text, tables
from opblame.views.reproducer import summary
from opblame.views.shared_parts import overhead

CSV_KEYS = (
    *("name", "type", "nodes", "a_ms", "b_ms", "ratio", "verdict"),
    *("paired_ratio", "interval", "detectable", "why"),
)
_PATTERNS = ("implementation", "layout", "precision", "fusion", "inserted", "vector width", "type")


def _percent(ratio: float) -> str:
    return f"{ratio - 1:+.1%}" if abs(ratio - 1) < 0.0995 else f"{ratio - 1:+,.0%}"


def _headline(result: Comparison) -> str:
    whole, verdict = result["end_to_end"], result["end_to_end"]["verdict"]
    ratio, (low, high) = whole["ratio"], whole["interval"] or (None, None)
    span = f" ({_percent(low)} to {_percent(high)})" if low and high else ""
    if verdict == "same":
        return f"B is as fast as A: {_percent(ratio)}{span}"
    if verdict == "inconclusive":
        return f"Whether B is slower is inconclusive: {_percent(ratio)}{span}"
    factor = f", {max(ratio, 1 / ratio):.2f} times" * (max(ratio, 1 / ratio) >= 1.5)
    return f"B is {verdict}{factor}: {_percent(ratio)}{span}"


def _side(side: DiffSide) -> str:
    latency = f"{milliseconds(side['latency_ms'] or 0)} ms per inference{overhead(side['call_overhead_ms'])}"
    return f"{side['names'][0]} on {side['setup']}: {latency}"


def _outputs(outputs: Outputs) -> Iterator[str]:
    reasons = not_compared(outputs["rows"])
    if reasons and len(reasons) == len(outputs["rows"]):
        yield Alarm(f"NOTHING WAS COMPARED of the outputs: {some(reasons)} on these inputs. Give --inputs.")
    else:
        yield _outputs_verdict(outputs)
        yield from (f"Not compared: {reason} on these inputs." for reason in reasons)
    if shared := outputs.get("shared_weights"):
        yield Alarm(
            f"BOTH MODELS READ THE SAME WEIGHTS, in {some(shared)}, so a change of those is not seen. "
            "Give each model a folder with its own."
        )


def _outputs_verdict(outputs: Outputs) -> str:
    if outputs["agree"]:
        error = max((row["max_error"] or 0.0 for row in outputs["rows"]), default=0.0)
        return f"The outputs agree, to within {error:.1e}." if error else "The outputs are equal."
    if outputs["agree"] is None:
        return "The outputs vary between runs of one side, so they cannot be compared."
    row = next(row for row in outputs["rows"] if not row["ok"])
    size = f", by up to {row['max_error']:.2g}" if row["max_error"] else ""
    return Alarm(f"THE OUTPUTS DIFFER. In '{row['name']}', {row['problem']}{size}.")


def _patterns(result: Comparison) -> Iterator[str]:
    """One change of a setting often acts on many rows in the same way."""
    for verdict, word in (("slower", "lose"), ("faster", "gain")):
        shared: dict[str, list[float]] = {}
        for row in (row for row in result["rows"] if row["verdict"] == verdict):
            for cause in (cause for cause in row["causes"] if cause["kind"] in _PATTERNS):
                shared.setdefault(cause_text(cause), []).append(abs(row["b_ms"] - row["a_ms"]))
        for text, ms in sorted(shared.items(), key=lambda item: -sum(item[1]))[:2]:
            if len(ms) > 2:
                yield f"{len(ms)} {verdict} rows {word} {milliseconds(sum(ms))} ms with {text}"


def _closing(result: Comparison) -> Iterator[str]:
    a, b = result["a"]["total_ms"], result["b"]["total_ms"]
    yield (
        f"Rows: {counts_text(result)}. They add up to profiled inferences of {milliseconds(a)} and "
        f"{milliseconds(b)} ms; {result['aligned']:.1%} of the launches' time is aligned."
    )
    if first := result["first_pass"]:
        stages = [f"{stage} of {side}" for side, stage in zip("AB", (first["a"], first["b"]), strict=True)]
        changed = " and ".join(stage for stage in stages if not stage.startswith("no change"))
        yield f"The IR first differs after pass {changed}."
    whole, typical = result["end_to_end"]["detectable"], result["detectable"]
    if whole is not None:
        in_row = f", and {typical:+.0%} in a typical row" if typical is not None else ""
        yield f"These {plural(result['rounds'], 'round')} could have seen {whole:+.0%} in the whole{in_row}."
    if repro := result["repro"]:
        yield from (*summary(repro), *(f"{note[0].upper()}{note[1:]}." for note in repro["notes"]))


def comparison_page(result: Comparison, everything: bool = False) -> Page:
    rows: dict[int, ComparedRow] = {id(row): row for row in (*result["rows"], *result["pooled"])}

    def ratio(change: Change) -> list[str]:
        row = rows[id(change)]
        shown, interval = row["paired_ratio"] or row["ratio"], row["interval"]
        span = "" if not interval else "any" if interval[1] > 999 else "{:.2f}-{:.2f}".format(*interval)
        return ["" if shown is None else f"{shown:.2f}x", span]

    stopped = [f"It stopped after {plural(result['rounds'], 'round')}: {result['stopped']}"] * bool(
        result["stopped"]
    )
    lines = [*stopped, *common_summary(result, _side), *_patterns(result), *_outputs(result["outputs"])]
    found = list(tables(result, result["rows"], result["pooled"], everything))
    return Page(result, _headline(result), lines, found, list(_closing(result)), ("ratio", "interval"), ratio)
