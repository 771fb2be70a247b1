"""Writes benchdnn's batch files, and says what they hold."""

import shlex
from pathlib import Path

from opblame.analysis.onednn.batches import FILE_PREFIX, BatchFiles
from opblame.analysis.results.exports import Batches, LeftOut
from opblame.io.files import write_whole
from opblame.io.outputs import Guard, OutputKind
from opblame.model.errors import OpblameError
from opblame.model.text import milliseconds, plural
from opblame.views.screen import Column, Screen


def _is_our_batch_file(path: Path) -> bool:
    """Says whether every line of a file has the form that opblame writes."""
    with path.open("rb") as file:
        return all(line.startswith(b"--reset ") and b" --engine=" in line for line in file)


_BATCH_FILE = OutputKind("batch file", _is_our_batch_file)


def write_batches(files: BatchFiles, folder: Path, guard: Guard) -> Batches:
    """Writes the files to a folder, and returns the answer that describes them.

    A file of an earlier run, for a driver that this run lacks, is left alone and named in a note.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        existing_names = [path.name for path in folder.glob(f"{FILE_PREFIX}*")]
    except OSError as error:
        raise OpblameError(f"cannot write to {folder}: {error.strerror}", "name another folder") from error

    # Every target is checked before any is written.
    targets = {guard.check(folder / name, _BATCH_FILE): text for name, text in files.texts.items()}
    for target, text in targets.items():
        write_whole(target, text)
    stale_names = sorted(name for name in existing_names if name not in files.texts)
    if stale_names:
        files.result["notes"].append(f"these files are of an earlier run: {', '.join(stale_names)}")
    return files.result


def left_out_lines(result: Batches) -> list[str]:
    """Returns a line for each reason why operations were left out, which names the slowest of them."""
    rows_by_reason: dict[str, list[LeftOut]] = {}
    for row in result["left_out"]:
        rows_by_reason.setdefault(row["why"], []).append(row)
    lines = []
    for reason, rows in rows_by_reason.items():
        *others, slowest = sorted(rows, key=lambda row: row["ms"])
        more = f" and {len(others):,} more" if others else ""
        lines.append(f"left out {slowest['name']}{more}: {reason}")
    return lines


def draw_batches(screen: Screen, result: Batches, folder: Path) -> None:
    """Draws the files that were written, and the command that runs the slowest of them."""
    rows = result["rows"]
    problems = plural(sum(row["problems"] for row in rows), "problem")
    screen.paragraph(f"Wrote {problems} for benchdnn {result['version']} to {folder}", "bold")
    if rows:
        columns = [Column("ms", right=True), Column("problems", right=True), Column("file")]
        cells = [[milliseconds(row["ms"]), f"{row['problems']:,}", row["file"]] for row in rows]
        screen.table(columns, cells)
        slowest = max(rows, key=lambda row: row["ms"])
        command = ["benchdnn", "--mode=P", f"--{slowest['driver']}", f"--batch={folder / slowest['file']}"]
        screen.line(f"Run one with: {shlex.join(command)}", whole=True)
    for line in left_out_lines(result):
        screen.paragraph(line, "hot")
    screen.notes(result["notes"])
