"""Writes the README of a reproducer."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from opblame.analysis.changes.cause_text import cause_text
from opblame.analysis.results.changes import Cause
from opblame.analysis.results.runs import Repro
from opblame.formats.markdown import escaped
from opblame.io.output_folder import README
from opblame.model.text import list_some, milliseconds, plural

if TYPE_CHECKING:  # Views import this module, and must not wait for numpy and the tools.
    from opblame.experiment.request import Request

SEEDED_NOTE = (
    "its weights and inputs are made up. Node names, shapes, single numbers, up to 16 integers, "
    "the range of longer ones, and each tensor's rough size are still the model's"
)
_MAX_NODES_LISTED = 30


def write_readme(
    folder: Path, result: Repro, scripts: Mapping[str, "Request"], causes: Sequence[Cause] = ()
) -> None:
    """Writes the README, and fills in the result's `files`. `scripts` has the run that each one repeats."""
    files = sorted(path.name for path in folder.iterdir())
    result["files"] = [README, *files]
    machine = next(iter(scripts.values())).about.machine
    remarks = [*map(cause_text, causes), *result["notes"]]
    quoted_files = ", ".join(f"`{name}`" for name in files)
    lines = [
        f"# {escaped(result['name'])}",
        "",
        f"A piece of a model, with {plural(len(result['nodes']), 'node')}.",
        escaped(verdict_text(result)),
        "",
        "| Script | Setup | Needs | Median ms |",
        "|---|---|---|--:|",
        *(_script_row(script, request) for script, request in scripts.items()),
        "",
        escaped("Measured on {processor}, {cpus} CPUs, {system} {architecture}.".format(**machine)),
        "",
        *(f"- {escaped(remark)}" for remark in remarks),
        f"- Nodes: {escaped(list_some(result['nodes'], _MAX_NODES_LISTED))}",
        f"- Files: {quoted_files}",
        "",
    ]
    (folder / README).write_text("\n".join(lines), encoding="utf-8")


def _script_row(script: str, request: "Request") -> str:
    about = request.about
    requirements = request.requirements()
    needs = f"`pip install {' '.join(requirements)}`"
    # A compiler without a package goes by the backend's name.
    compiler_version = about.versions.get(about.backend)
    if compiler_version and len(requirements) == 1:
        needs += f" and {about.backend} {escaped(compiler_version)}"
    return f"| `python {script}` | {escaped(about.setup)} | {needs} | {milliseconds(about.latency_ms or 0)} |"


def verdict_text(result: Repro) -> str:
    """Returns one sentence that says whether the piece shows the problem, and why."""
    if result["reproduces"] is None:
        verdict = "Not checked"
    elif result["reproduces"]:
        verdict = "It reproduces"
    else:
        verdict = "It does NOT reproduce"
    return f"{verdict}: {result['why']}."
