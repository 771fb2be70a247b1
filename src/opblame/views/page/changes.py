"""Builds the data of a comparison's part of the HTML page, with the terminal's cells for its figures."""

from collections.abc import Sequence
from typing import Any, cast

from opblame.analysis.changes.cause_text import cause_text
from opblame.analysis.page.overview import MAX_ROWS
from opblame.analysis.page.sides import RowsOfSide
from opblame.analysis.results.changes import DECIDED, Change, Changes, ComparedRow
from opblame.model.capture import Capture
from opblame.model.library_log import Log
from opblame.model.notes import alarms_in, plain_notes
from opblame.model.text import milliseconds
from opblame.views.changes import MAX_TELLING_RATIO, Page, figure_cells, interval_text, notability
from opblame.views.comparison import MAX_LOSSY_DB
from opblame.views.layers import cosine_text, decibel_text

_FIRST_OF_EACH = 10
"""The table opens on this many slower rows, as many faster ones, and as many that moved most."""
_DRAWN_TITLES = ("interval", "own dB", "cosine")
"""The page draws these columns of the terminal's, or has them in the view of accuracy."""
_LISTS_OF_NODES = ("B adds ", "B lacks ")


def _moved_ms(row: Change) -> float:
    return abs(row["b_ms"] - row["a_ms"])


def _in_order_of_interest(rows: Sequence[Change]) -> list[Change]:
    """Puts first what no reader should miss. However many rows are faster, some slower ones come before."""
    by_movement = sorted(rows, key=lambda row: -_moved_ms(row))
    slower, faster = ([row for row in by_movement if row["verdict"] == verdict] for verdict in DECIDED)
    others = {id(row) for row in (*faster[:_FIRST_OF_EACH], *by_movement[:_FIRST_OF_EACH])}
    in_order = [
        *slower[:_FIRST_OF_EACH],
        *(row for row in by_movement if id(row) in others),
        *sorted(rows, key=notability),
    ]
    return list({id(row): row for row in in_order}.values())


def _judged_ratio(row: Change) -> float | None:
    """Returns the ratio that the verdict and the interval are about."""
    fields: dict[str, Any] = dict(row)
    ratio: float | None = fields.get("paired_ratio") or fields.get("fastest_ratio") or row["ratio"]
    return ratio


def _accuracy(row: Change) -> dict[str, Any] | None:
    accuracy = cast(ComparedRow, row).get("accuracy")
    if not accuracy:
        return None
    own_db = accuracy["own_sqnr_db"]
    return {
        "own_db": own_db,
        "is_lossy": own_db is not None and own_db < MAX_LOSSY_DB,
        "cosine": accuracy["cosine"],
        "cells": [decibel_text(own_db), decibel_text(accuracy["sqnr_db"]), cosine_text(accuracy["cosine"])],
    }


def _row_entry(row: Change, page: Page, sides: Sequence[RowsOfSide], is_pool: bool) -> dict[str, Any]:
    """Returns the page's data for a row or a pool, of either `diff` or `compare`."""
    cells = zip(page.figure_titles, figure_cells(row, page), strict=True)
    values = {"lost ms": row["b_ms"] - row["a_ms"], "A ms": row["a_ms"], "B ms": row["b_ms"]}
    values["per call"] = values["B/A"] = row["ratio"] or 0.0
    judged = _judged_ratio(row)
    interval = row["interval"]
    return {
        "name": row["name"],
        "verdict": row["verdict"],
        "why": row["why"],
        "figures": [
            (cell, values.get(title, judged or 0.0)) for title, cell in cells if title not in _DRAWN_TITLES
        ],
        "ratio": judged,
        "interval": interval if interval and interval[1] <= MAX_TELLING_RATIO else None,
        "interval_text": interval_text(interval),
        "causes": [cause_text(cause) for cause in row["causes"] if cause not in page.result["causes"]],
        "pooled": is_pool,
        "accuracy": _accuracy(row),
        "sides": [side.describe(row) for side in sides],
    }


def _ratio_basis(result: Changes) -> str:
    if "rounds" in result:
        return "paired rounds"
    return "typical calls" if result.get("device") else "fastest calls"


def _figure_lines(page: Page) -> list[str]:
    """Returns the figures and the types of two runs on a device, which the terminal has as tables."""
    device = cast(dict[str, Any], page.result).get("device")
    lines = []
    for row in (*device["figures"], *device["types"]) if device else ():
        name = f"All of type {row['name']}" if row["type"] else row["name"].capitalize()
        lines.append(
            f"{name}: {milliseconds(row['a_ms'])} => {milliseconds(row['b_ms'])} ms, {row['verdict']}"
        )
    return lines


def changes_part(
    page: Page, rows: Sequence[Change], pooled: Sequence[Change], contents: Sequence[Capture | Log]
) -> dict[str, Any]:
    """Returns the data that the page's script needs to show a comparison of two sides."""
    result = page.result
    sides = [RowsOfSide(contents[0], "a"), RowsOfSide(contents[1], "b")]
    pools = [pool for pool in pooled if pool["verdict"] in DECIDED]
    pool_ids = {id(pool) for pool in pools}
    listed = _in_order_of_interest([*rows, *pools])[: MAX_ROWS + len(pools)]
    entries = [_row_entry(row, page, sides, id(row) in pool_ids) for row in listed]
    summary = [line for line in plain_notes(page.summary) if not line.startswith(_LISTS_OF_NODES)]
    return {
        "headline": page.headline,
        "alarms": alarms_in([*page.summary, *result["notes"]]),
        "summary": [*summary, *_figure_lines(page)],
        "added_nodes": result["added_nodes"],
        "removed_nodes": result["removed_nodes"],
        "notes": [*page.closing, *plain_notes(result["notes"])],
        "left_out": [f"Only the {MAX_ROWS:,} largest changes are listed."] if len(rows) > MAX_ROWS else [],
        "titles": [title for title in page.figure_titles if title not in _DRAWN_TITLES],
        "ratio_of": _ratio_basis(result),
        "rows": entries,
        "has_accuracy": "own dB" in page.figure_titles,
    }
