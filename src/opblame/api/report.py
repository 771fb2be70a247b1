"""Defines `opblame.report` and `opblame.Report`: one offline page of a run, of two, or of a tuning."""

import html
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from opblame.analysis.changes.gate import NO_GATE
from opblame.analysis.programs.diff import WorkloadDiff
from opblame.analysis.programs.top import BY_WORKLOAD, program_top
from opblame.analysis.results.changes import Comparison
from opblame.analysis.results.common_keys import new_result
from opblame.analysis.results.exports import Reported
from opblame.analysis.results.tuning import Tuned
from opblame.api.diff import diff, diff_captures
from opblame.api.program_diff import captures_of, diff_program_files
from opblame.api.rank_diff import rank_capture
from opblame.api.run import Run, file_of
from opblame.api.run_file import ProgramFile, guard_of
from opblame.api.tuning_file import read_tuning, tuning_file
from opblame.io.files import StrPath, write_whole
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused
from opblame.store.comparison_file import SIDES, is_comparison, read_result
from opblame.views.comparison import comparison_page
from opblame.views.diff import diff_page
from opblame.views.page.changes import changes_part
from opblame.views.page.html_file import PAGE, Document
from opblame.views.page.run import run_part
from opblame.views.page.summary import ranks_part
from opblame.views.page.tuning import tuning_part
from opblame.views.page.workloads import program_part, programs_part

_PASS_LINES = 480_000
"""A page holds at most this many lines of passes. They take about 4 MB and 4 s."""


class Report:
    """Comes from `opblame.report`. A notebook shows it as it is."""

    def __init__(self, text: str, data: Reported, guard: Guard) -> None:
        self._text = text
        self._guard = guard
        self.data = data
        """This is the object that `report --json` prints."""

    def __repr__(self) -> str:
        return f"<opblame.Report of {self.data['title']}>"

    def _repr_html_(self) -> str:
        """Puts the page in a frame, which keeps its style and its keys apart from the notebook's."""
        style = "width: 100%; height: 720px; border: 1px solid #8884; border-radius: 6px"
        attributes = f'title="opblame" sandbox="allow-scripts" style="{style}"'
        return f'<iframe {attributes} srcdoc="{html.escape(self._text)}"></iframe>'

    def html(self) -> str:
        """Returns the text of the page."""
        return self._text

    def save(self, path: StrPath, *, force: bool = False) -> None:
        """Writes the page. With `force`, it replaces a file that is no page of opblame's."""
        target = replace(self._guard, force=force).check(Path(path), PAGE)
        write_whole(target, self._text)


def report(
    run: Run | StrPath | Tuned,
    run_b: Run | StrPath | None = None,
    *,
    progress: Callable[[str], None] | None = None,
) -> Report:
    """Makes the page of one run; of two, with what `diff` finds; or of a comparison that `compare` kept.

    It also takes the answer of `tune`, or the folder or the JSON file that has it.
    """
    if isinstance(run, dict):
        return _tuning_report(run, run_b, Guard(()))
    if not isinstance(run, Run) and (file := tuning_file(Path(run))):
        return _tuning_report(read_tuning(file), run_b, Guard((file,)))
    progress = progress or (lambda step: None)
    sources = [run] if run_b is None else [run, run_b]
    first_path = run.path if isinstance(run, Run) else Path(run)
    comparison = None
    if is_comparison(first_path):
        if run_b is not None:
            raise OpblameError(f"{first_path} is a comparison, which has both sides", "leave the second out")
        comparison = read_result(first_path)
        sources = [f"{first_path}:{side}" for side in SIDES]

    with ExitStack() as stack, collector_paused(), Document() as document:
        runs = [source if isinstance(source, Run) else stack.enter_context(Run(source)) for source in sources]
        files = [file_of(opened) for opened in runs]
        programs = [file.program for file in files if file.program]
        if len(programs) == len(files):
            contents = _add_programs(document, programs, progress)
        else:
            contents = _add_runs(document, runs, comparison, progress)
        return _finished(document, contents, guard_of(files))


class _Contents(NamedTuple):
    title: str
    notes: list[str]
    views: list[str]


def _finished(document: Document, contents: _Contents, guard: Guard) -> Report:
    text = document.text(f"{contents.title} - opblame")
    data: Reported = {
        **new_result(contents.notes),
        "title": contents.title,
        "views": contents.views,
        "bytes": len(text.encode()),
    }
    return Report(text, data, guard)


def _tuning_report(result: Tuned, run_b: Run | StrPath | None, guard: Guard) -> Report:
    if "min_cosine" not in result:
        raise OpblameError("of all answers, only that of tune makes a page", "give a run, or a file")
    if run_b is not None:
        raise OpblameError("the answer of tune makes a page by itself", "leave the second out")
    with Document() as document:
        part = tuning_part(result)
        document.add({"tuning": part})
        return _finished(document, _Contents(f"Tuning {result['model']}", part["alarms"], ["tuning"]), guard)


def _add_runs(
    document: Document, runs: list[Run], comparison: Comparison | None, progress: Callable[[str], None]
) -> _Contents:
    result = diff(runs[0], runs[1]) if len(runs) > 1 and not comparison else None
    compared_rank = result["device"]["rank"] if result and result["device"] else None
    files = [file_of(run) for run in runs]
    with ExitStack() as stack:
        # Of several ranks, the page shows the one whose changes it lists.
        sides = [
            file.contents if compared_rank is None else rank_capture(file, compared_rank, stack)
            for file in files
        ]
        changes = None
        if comparison:
            changes = changes_part(
                comparison_page(comparison), comparison["rows"], comparison["pooled"], sides
            )
        elif result:
            changes = changes_part(diff_page(result), result["rows"], result["pooled"], sides)
        latencies = (
            [comparison["a"]["latency_ms"], comparison["b"]["latency_ms"]] if comparison else [None] * 2
        )
        run_parts = [
            run_part(document, side, _PASS_LINES // len(runs), progress, rounds_ms)
            for side, rounds_ms in zip(sides, latencies, strict=False)
        ]
    for file, part in zip(files, run_parts, strict=True):
        if file.ranks:
            shown = file.ranks.comparison["shown"] if compared_rank is None else compared_rank
            part["ranks"] = ranks_part(file.ranks.comparison, shown)
    document.add({"runs": run_parts, "changes": changes})
    title = " against ".join(part["title"] for part in run_parts)
    return _Contents(title, _notes(run_parts, changes), _views_with_content(run_parts, changes))


def _add_programs(document: Document, files: list[ProgramFile], progress: Callable[[str], None]) -> _Contents:
    """Adds the table of workloads, and for each all that a page of its own would have."""
    if len(files) == 1:
        program = files[0].program
        table = program_part(program_top(program, files[0].captures, BY_WORKLOAD))
        workloads = [WorkloadDiff(workload.id, [workload], None) for workload in program.workloads]
    else:
        result, workloads = diff_program_files(files[:1], files[1:], diff_captures, NO_GATE)
        table = programs_part(result)
    budget = _PASS_LINES // max(1, sum(len(file.captures) for file in files))
    parts: list[dict[str, Any]] = []
    for name, matched, ops in workloads:
        captures = list(filter(None, captures_of(files, matched)))
        changes = ops and changes_part(diff_page(ops), ops["rows"], ops["pooled"], captures)
        runs = [run_part(document, capture, budget, progress) for capture in captures]
        if runs:
            parts.append({"id": name, "runs": runs, "changes": changes})
    if not parts:
        raise files[0].needs_workload_error()
    document.add({"program": {**table, "workloads": parts}})
    title = " against ".join(file.program.name for file in files)
    notes = [*(note for part in parts for run in part["runs"] for note in run["left_out"]), *table["alarms"]]
    views = [view for part in parts for view in _views_with_content(part["runs"], part["changes"])]
    return _Contents(title, notes, list(dict.fromkeys(["workloads", *views])))


def _notes(run_parts: list[dict[str, Any]], changes: dict[str, Any] | None) -> list[str]:
    """Returns what the page leaves out, and then its alarms."""
    left_out = [note for part in run_parts for note in part["left_out"]]
    if changes:
        return [*left_out, *changes["left_out"], *changes["alarms"]]
    return [*left_out, *run_parts[0]["alarms"]]


def _views_with_content(run_parts: list[dict[str, Any]], changes: dict[str, Any] | None) -> list[str]:
    views = ["changes"] if changes else []
    if changes and changes["has_accuracy"]:
        views.append("accuracy")
    return list(dict.fromkeys([*views, *(view for run in run_parts for view in run["views"])]))
