"""The README of a reproducer, and that of a folder of dumped tensors."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from opblame.analysis.changes.cause_text import cause_text
from opblame.analysis.results.changes import Cause
from opblame.analysis.results.runs import Dumped, Repro
from opblame.formats.markdown import escaped
from opblame.io.output_folder import README
from opblame.model.capture import About
from opblame.model.text import milliseconds, plural, some

SEEDED_NOTE = (
    "its weights and inputs are made up. Node names, shapes, single numbers, up to 16 integers, "
    "the range of longer ones, and each tensor's rough size are still the model's"
)

Runs = Mapping[str, tuple[About, list[str]]]
"""By script: what it was run on, and the packages that it needs."""


def verdict_text(result: Repro) -> str:
    start = {True: "It reproduces", False: "It does NOT reproduce", None: "Not checked"}[result["reproduces"]]
    return f"{start}: {result['why']}."


def write_readme(folder: Path, result: Repro, runs: Runs, causes: Sequence[Cause] = ()) -> None:
    """Also fills in the result's `files`."""
    files = sorted(path.name for path in folder.iterdir())
    result["files"] = [README, *files]
    machine = next(iter(runs.values()))[0].machine
    lines = [
        f"# {escaped(result['name'])}",
        "",
        f"A piece of a model, with {plural(len(result['nodes']), 'node')}.",
    ]
    lines += [
        escaped(verdict_text(result)),
        "",
        "| Script | Setup | Needs | Median ms |",
        "|---|---|---|--:|",
    ]
    for script, (about, needs) in runs.items():
        # A compiler without a package goes by the backend's name.
        compiler = (
            f" and {about.backend} {escaped(own)}"
            if (own := about.versions.get(about.backend)) and len(needs) == 1
            else ""
        )
        cells = f"`python {script}`", escaped(about.setup), f"`pip install {' '.join(needs)}`" + compiler
        lines.append(f"| {' | '.join(cells)} | {milliseconds(about.latency_ms or 0)} |")
    lines += [
        "",
        escaped("Measured on {processor}, {cpus} CPUs, {system} {architecture}.".format(**machine)),
        "",
    ]
    lines += [f"- {escaped(text)}" for text in (*map(cause_text, causes), *result["notes"])]
    lines += [f"- Nodes: {escaped(some(result['nodes'], 30))}"]
    lines += [f"- Files: {', '.join(f'`{name}`' for name in files)}", ""]
    (folder / README).write_text("\n".join(lines), encoding="utf-8")


def write_dump_index(folder: Path, dumped: Sequence[Dumped]) -> None:
    lines = ["| Node | Tensor | Tested | Reference | Largest error |", "|---|---|---|---|--:|"]
    for row in dumped:
        error = row["problem"] if row["max_error"] is None else f"{row['max_error']:.2g}"
        files = f"`{row['file']}` | `{row['reference_file']}`"
        lines.append(
            f"| {escaped(row['node'])} | {escaped(row['name'])} | {files} | {escaped(error or '')} |"
        )
    (folder / README).write_text("\n".join([*lines, ""]), encoding="utf-8")
