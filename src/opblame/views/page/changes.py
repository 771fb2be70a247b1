"""Builds the data of a comparison's part of the HTML page."""

from collections.abc import Iterator, Sequence
from typing import Any

from opblame.analysis.changes.cause_text import cause_text
from opblame.analysis.page.kernels import Kernels
from opblame.analysis.page.overview import MAX_ROWS
from opblame.analysis.results.changes import DECIDED, Change, Changes
from opblame.model.capture import Capture
from opblame.model.library_log import Log
from opblame.model.notes import alarms_in, plain_notes
from opblame.model.text import milliseconds
from opblame.views.changes import Page, notability

_ROWS_WITH_LOOPS = 12
"""Only this many rows get their hot loops, since finding one takes a tenth of a second."""
_COPIED_KEYS = ("name", "a_ms", "b_ms", "verdict", "interval", "why")


def _side_entry(kernels: Kernels | None, nodes: list[str], with_loop: bool) -> object:
    """Returns what one side ran for a row. A log has no kernels, and so has nothing to show."""
    if kernels is None:
        return {"nodes": [], "launches": [], "loop": None}
    return kernels.describe(nodes, with_loop)


def _row_entry(
    row: Change, result: Changes, kernels: Sequence[Kernels | None], *, is_pool: bool, with_loop: bool
) -> dict[str, Any]:
    """Returns the page's data for a row or a pool, of either `diff` or `compare`."""
    fields: dict[str, Any] = dict(row)
    a_kernels, b_kernels = kernels
    return {
        **{key: fields[key] for key in _COPIED_KEYS},
        "ratio": fields.get("paired_ratio") or fields.get("fastest_ratio") or row["ratio"],
        "causes": [cause_text(cause) for cause in row["causes"] if cause not in result["causes"]],
        "pooled": is_pool,
        "sides": [
            _side_entry(a_kernels, fields.get("a_nodes", row["nodes"]), with_loop),
            _side_entry(b_kernels, fields.get("b_nodes", row["nodes"]), with_loop),
        ],
    }


def _omissions(row_count: int, sides: Sequence[Capture | Log]) -> Iterator[str]:
    """Yields a sentence for each thing that the page leaves out."""
    if row_count > MAX_ROWS:
        yield f"Only the {MAX_ROWS:,} largest changes are listed."
    if row_count > _ROWS_WITH_LOOPS and any(not isinstance(side, Log) and side.code for side in sides):
        yield (
            f"Only the {_ROWS_WITH_LOOPS} largest changes have their hot loops here; "
            "Lineage has all instructions."
        )


def _ratio_basis(result: Changes) -> str:
    if "rounds" in result:
        return "paired rounds"
    return "typical calls" if result.get("device") else "fastest calls"


def _figure_lines(page: Page) -> list[str]:
    """Returns the figures of two runs on a device, which the terminal has as its first table."""
    if not page.result.get("device"):
        return []
    lines = []
    for row in page.tables[0].rows:
        times = f"{milliseconds(row['a_ms'])} => {milliseconds(row['b_ms'])} ms"
        lines.append(f"{row['name'].capitalize()}: {times}, {row['verdict']}")
    return lines


def changes_part(
    page: Page, rows: Sequence[Change], pooled: Sequence[Change], sides: Sequence[Capture | Log]
) -> dict[str, Any]:
    """Returns the data that the page's script needs to show a comparison of two sides."""
    result = page.result
    kernels = [None if isinstance(side, Log) else Kernels(side) for side in sides]
    ranked = sorted(rows, key=notability)
    listed_ids = {id(row) for row in ranked[:MAX_ROWS]}
    ids_with_loops = {id(row) for row in ranked[:_ROWS_WITH_LOOPS]}

    entries = []
    for row in rows:
        if id(row) in listed_ids:
            entries.append(
                _row_entry(row, result, kernels, is_pool=False, with_loop=id(row) in ids_with_loops)
            )
    for pool in pooled:
        if pool["verdict"] in DECIDED:
            entries.append(_row_entry(pool, result, kernels, is_pool=True, with_loop=False))
    return {
        "headline": page.headline,
        "alarms": alarms_in([*page.summary, *result["notes"]]),
        "summary": [*plain_notes(page.summary), *_figure_lines(page)],
        "notes": [*page.closing, *plain_notes(result["notes"])],
        "left_out": list(_omissions(len(rows), sides)),
        "ratio_of": _ratio_basis(result),
        "rows": entries,
    }
