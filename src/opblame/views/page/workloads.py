"""Builds the page's table of workloads, for one program or for two, in the terminal's words."""

from typing import Any

from opblame.analysis.results.changes import Diff
from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.top import Top
from opblame.model.notes import plain_notes
from opblame.model.text import milliseconds
from opblame.views.changes import explanation, figure_cells
from opblame.views.diff import diff_page
from opblame.views.program import WORKLOAD_COLUMNS, program_balance, program_headline, workload_cells


def program_part(result: Top) -> dict[str, Any]:
    """Returns the table of one program."""
    findings = [f"{milliseconds(finding['ms'])} ms: {finding['text']}" for finding in result["findings"]]
    return {
        "headline": program_headline(result),
        "summary": [program_balance(result), *findings],
        "alarms": result["alarms"],
        "notes": plain_notes(result["notes"]),
        "columns": [(column.title, column.right) for column in WORKLOAD_COLUMNS],
        "rows": [(row["id"], workload_cells(row, work_ms(result))) for row in result["rows"]],
    }


def programs_part(result: Diff) -> dict[str, Any]:
    """Returns the table that compares two programs."""
    assert result["program"]
    page = diff_page(result)
    return {
        "headline": page.headline,
        "summary": plain_notes(page.summary),
        "alarms": result["alarms"],
        "notes": [*page.closing, *plain_notes(result["notes"])],
        "columns": [
            *((title, True) for title in page.figure_titles),
            *((title, False) for title in ("verdict", "id", "cause")),
        ],
        "rows": [
            (row["name"], [*figure_cells(row, page), row["verdict"], row["name"], explanation(row, result)])
            for row in result["program"]["workloads"]
        ],
    }
