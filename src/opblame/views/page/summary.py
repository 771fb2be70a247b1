"""Builds the top of the page's overview: a run's figures, how they are known, and its setup."""

from typing import Any

from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.device import Ranks
from opblame.analysis.results.top import Top
from opblame.model.capture import About, Capture
from opblame.model.library_log import Log
from opblame.model.text import milliseconds, share
from opblame.views.device import bound_sentence, device_sentences, notable_gaps, rank_table, waiting_sentence
from opblame.views.shared_parts import MIN_PRINTED_SHARE

_HASH_DIGITS = 16

Figure = tuple[str, str]
"""This is a value, and what it is."""


def facts(about: About) -> list[tuple[str, str]]:
    """Returns what was run, where and how, as labels and values. Empty values are left out."""
    inputs = [f"{name}: {tensor_type}" for name, tensor_type in about.inputs.items()]
    if about.inputs_from:
        inputs.append(about.inputs_from)
    pairs = [
        ("model", about.model),
        ("setup", about.setup),
        ("SHA-256", about.model_sha256[:_HASH_DIGITS]),
        ("inputs", ", ".join(inputs)),
        *about.settings.items(),
        ("versions", ", ".join(f"{name} {version}" for name, version in about.versions.items())),
        *about.machine.items(),
        ("sampler", about.sampler or ""),
        ("made", about.created),
    ]
    return [(label, value) for label, value in pairs if value]


def device_part(about: About) -> dict[str, Any] | None:
    """Returns what bounds a run on a device, its figures, and what the host did in its gaps."""
    if not about.device:
        return None
    return {
        "headline": bound_sentence(about.device),
        "sentences": list(device_sentences(about.device)),
        "gaps": [(what, f"{milliseconds(ms)} ms") for what, ms in notable_gaps(about.device)],
    }


def ranks_part(ranks: Ranks, shown: int) -> dict[str, Any]:
    """Returns the table of a job's ranks, for a page whose other views are of the rank `shown`."""
    columns, rows = rank_table(ranks)
    return {
        "headline": waiting_sentence(ranks),
        "columns": [(column.title, column.right) for column in columns],
        "rows": [(cells[0], cells) for cells in rows],
        "shown": shown,
    }


def _time_figures(result: Top, rounds_ms: float | None) -> list[Figure]:
    of_timeline = f"of {result['timeline']} time" if result["device"] else ""
    total = f"{milliseconds(work_ms(result))} ms"
    if result["latency_ms"] is None:
        return [(total, f"{of_timeline} in all".strip())]
    latency = (f"{milliseconds(result['latency_ms'])} ms", "per inference")
    profiled = "profiled"
    if rounds_ms is not None:
        latency = (f"{milliseconds(rounds_ms)} ms", "per inference, in the rounds")
        profiled = "as recorded before them"
    what = of_timeline or f"{profiled}, less the profiler's {milliseconds(result['profiler_ms'])} ms"
    return [latency, (total, f"{what}; shares are of this")]


def figures(contents: Capture | Log, result: Top, rounds_ms: float | None) -> list[Figure]:
    """Returns the headline figures. A comparison's rounds measure an inference better than its recording."""
    if isinstance(contents, Log):
        operations = sum(1 for operation in contents.operations if operation.calls)
        return [*_time_figures(result, rounds_ms), (f"{operations:,}", "operations")]
    if not result["total_ms"]:
        counts = [(f"{len(contents.nodes):,}", "nodes"), (f"{len(contents.stages):,}", "stages")]
        return [*counts, ("No times", "these files have no profile")]
    launches = sum(1 for time in contents.launch_times if time.calls)
    return [
        *_time_figures(result, rounds_ms),
        (share(result["attributed_ms"], work_ms(result)), "reaches a node"),
        (f"{launches:,}", f"launches, for {len(contents.nodes):,} nodes"),
    ]


def balance(result: Top) -> list[tuple[str, float]]:
    """Divides the time as the terminal's last line does. A log has no such line."""
    total = work_ms(result)
    if result["log"] or not total:
        return []
    known = {"waiting": result["device_wait_ms"], "Python": result["python_ms"] or 0.0}
    unattributed_ms = max(0.0, result["unattributed_ms"] - result["profiler_ms"] - sum(known.values()))
    parts = [*result["basis_ms"].items(), ("elsewhere", result["elsewhere_ms"]), *known.items()]
    parts.append(("no node", total - unattributed_ms - sum(ms for _, ms in parts)))
    parts.append(("unattributed", unattributed_ms))
    return [(name, ms) for name, ms in parts if ms >= MIN_PRINTED_SHARE * total]
