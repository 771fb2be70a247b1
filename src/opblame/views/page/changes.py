"""A comparison's part of the page."""

from collections.abc import Sequence
from typing import Any

from opblame.analysis.changes.cause_text import cause_text
from opblame.analysis.page.kernels import Kernels
from opblame.analysis.page.overview import MOST_ROWS
from opblame.analysis.results.changes import Change
from opblame.model.capture import Capture
from opblame.model.library_log import Log
from opblame.model.notes import alarms_in, plain_notes
from opblame.views.changes import Page

_WITH_LOOPS = 12
"""Finding a hot loop takes a tenth of a second."""


def changes_part(
    page: Page, rows: Sequence[Change], pooled: Sequence[Change], sides: Sequence[Capture | Log]
) -> dict[str, Any]:
    result, kernels = page.result, [None if isinstance(side, Log) else Kernels(side) for side in sides]
    ranked = sorted(
        rows, key=lambda row: (row["verdict"] not in ("slower", "faster"), -abs(row["b_ms"] - row["a_ms"]))
    )
    listed, deep = ({id(row) for row in ranked[:count]} for count in (MOST_ROWS, _WITH_LOOPS))

    def entry(row: Change, is_pool: bool = False) -> dict[str, Any]:
        stated: dict[str, Any] = dict(row)
        own = [stated.get(f"{side}_nodes", row["nodes"]) for side in "ab"]
        return {
            **{key: stated[key] for key in ("name", "a_ms", "b_ms", "verdict", "interval", "why")},
            "ratio": stated.get("paired_ratio") or stated.get("fastest_ratio") or row["ratio"],
            "causes": [cause_text(cause) for cause in row["causes"] if cause not in result["causes"]],
            "pooled": is_pool,
            "sides": [
                side.of(nodes, id(row) in deep) if side else {"nodes": [], "launches": [], "loop": None}
                for side, nodes in zip(kernels, own, strict=True)
            ],
        }

    left_out = [f"Only the {MOST_ROWS:,} largest changes are listed."] * (len(rows) > MOST_ROWS)
    if len(rows) > _WITH_LOOPS and any(not isinstance(side, Log) and side.code for side in sides):
        left_out.append(
            f"Only the {_WITH_LOOPS} largest changes have their hot loops here; Lineage has all instructions."
        )
    lines = [*page.summary, *result["notes"]]
    return {
        "headline": page.headline,
        "alarms": alarms_in(lines),
        "summary": plain_notes(page.summary),
        "notes": [*page.closing, *plain_notes(result["notes"])],
        "left_out": left_out,
        "ratio_of": "paired rounds" if "rounds" in result else "fastest calls",
        "rows": [entry(row) for row in rows if id(row) in listed]
        + [entry(row, True) for row in pooled if row["verdict"] in ("slower", "faster")],
    }
