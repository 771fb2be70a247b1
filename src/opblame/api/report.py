"""One offline page of a run, or of two."""

import html
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from opblame.analysis.results.base import new_result
from opblame.analysis.results.exports import Reported
from opblame.api.diff import diff
from opblame.api.run import Run, contents, guard_of
from opblame.io.files import StrPath, write_whole
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused
from opblame.store.comparison_file import SIDES, is_comparison, read_result
from opblame.views.changes import diff_page
from opblame.views.comparison import comparison_page
from opblame.views.page.changes import changes_part
from opblame.views.page.html_file import PAGE, Document
from opblame.views.page.run import run_part

_PASS_LINES = 480_000
"""They take about 4 MB and 4 s."""


class Report:
    """Comes from `opblame.report`. A notebook shows it as it is."""

    def __init__(self, text: str, data: Reported, guard: Guard) -> None:
        self._text, self._guard = text, guard
        self.data = data
        """The object that `report --json` prints."""

    def __repr__(self) -> str:
        return f"<opblame.Report of {self.data['title']}>"

    def _repr_html_(self) -> str:
        """In a frame, which keeps the page's style and keys apart from the notebook's."""
        style = "width: 100%; height: 720px; border: 1px solid #8884; border-radius: 6px"
        frame = f'title="opblame" sandbox="allow-scripts" style="{style}"'
        return f'<iframe {frame} srcdoc="{html.escape(self._text)}"></iframe>'

    def html(self) -> str:
        return self._text

    def save(self, path: StrPath, *, force: bool = False) -> None:
        write_whole(replace(self._guard, force=force).check(Path(path), PAGE), self._text)


def _views(runs: list[dict[str, Any]]) -> list[str]:
    present = {
        "changes": len(runs) > 1,
        "overview": True,
        "graph": any(run["graphs"] for run in runs),
        "lineage": any(stage["part"] is not None for run in runs for stage in run["stages"]),
        "memory": any(run["memory"] is not None for run in runs),
    }
    return [view for view, is_there in present.items() if is_there]


def report(
    run: Run | StrPath, run_b: Run | StrPath | None = None, *, progress: Callable[[str], None] | None = None
) -> Report:
    """The page of one run; of two, with what `diff` finds; or of a comparison that `compare` kept."""
    given = [run] if run_b is None else [run, run_b]
    paths = [each.path if isinstance(each, Run) else Path(each) for each in given]
    kept = None
    if is_comparison(paths[0]):
        if run_b is not None:
            raise OpblameError(f"{paths[0]} is a comparison, which has both sides", "leave the second out")
        kept, given = read_result(paths[0]), [f"{paths[0]}:{side}" for side in SIDES]
    with ExitStack() as stack, collector_paused(), Document() as document:
        runs = [each if isinstance(each, Run) else stack.enter_context(Run(each)) for each in given]
        sides, changes = list(map(contents, runs)), None
        if len(runs) > 1:
            result = kept or diff(runs[0], runs[1])
            page = comparison_page(kept) if kept else diff_page(result)
            changes = changes_part(page, result["rows"], result["pooled"], sides)
        say = progress or (lambda step: None)
        parts = [run_part(document, side, _PASS_LINES // len(sides), say) for side in sides]
        title = " against ".join(part["title"] for part in parts)
        document.add({"runs": parts, "changes": changes})
        text = document.text(f"{title} - opblame")
    notes = [note for part in (*parts, changes) if part for note in part["left_out"]]
    notes += changes["alarms"] if changes else parts[0]["alarms"]
    data: Reported = {
        **new_result(notes),
        "title": title,
        "views": _views(parts),
        "bytes": len(text.encode()),
    }
    return Report(text, data, guard_of(runs))
