"""Writes the folder of a winner: its model, if that was changed, how to run it, and the whole answer."""

import json
import shutil
from pathlib import Path

from opblame.analysis.results.tuning import RESULT_FILE, Best, Tuned
from opblame.io.folders import scratch_folder
from opblame.io.output_folder import README, TUNING, publish
from opblame.io.outputs import Guard
from opblame.model.text import printable


def _readme(best: Best, notes: list[str]) -> str:
    """All that comes from the user's model stands in a block of code, where it stays text."""
    state = "confirmed on fresh rounds" if best["confirmed"] else "NOT CONFIRMED"
    summary = [f"{best['setup']} takes {best['ratio']:.3g} of the time; {state}"]
    if best["cosine"] is not None:
        summary.append(f"lowest cosine of an output: {best['cosine']:.6f}")
    for change in best["changes"]:
        summary.append(f"{change['name']} {change['does']}")
        summary += [f"  left as it was: {node}" for node in change["kept"]]
    sections = {"What changed": [*summary, *notes], "How to run it": best["recipe"]}
    text = "# The result of opblame tune\n"
    for title, lines in sections.items():
        text += f"\n## {title}\n\n" + "".join(f"    {printable(line)}\n" for line in lines)
    return text


def write_folder(folder: Path, result: Tuned, model: Path | None, guard: Guard) -> None:
    """`model` is the rewritten one, whose own folder has nothing but its files."""
    assert result["best"]
    with scratch_folder() as draft:
        for file in list(model.parent.iterdir()) if model else ():
            shutil.move(file, draft)
        (draft / README).write_text(_readme(result["best"], result["notes"]), encoding="utf-8")
        (draft / RESULT_FILE).write_text(json.dumps(result, indent=1), encoding="utf-8")
        publish(draft, folder, TUNING, guard)
