"""Writes benchdnn's batch files, and says what they hold."""

import shlex
from collections import Counter
from pathlib import Path

from opblame.analysis.onednn.batches import FILE_PREFIX, BatchFiles
from opblame.analysis.results.exports import Batches
from opblame.io.files import write_whole
from opblame.io.outputs import Guard, OutputKind
from opblame.model.errors import OpblameError
from opblame.model.text import milliseconds, plural
from opblame.views.screen import Column, Screen


def _is_our_batch(path: Path) -> bool:
    with path.open("rb") as file:
        return all(line.startswith(b"--reset ") and b" --engine=" in line for line in file)


_BATCH = OutputKind("batch file", _is_our_batch)


def write_batches(files: BatchFiles, folder: Path, guard: Guard) -> Batches:
    """A file of an earlier run, for a driver that this one lacks, is left alone and named."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = sorted(path.name for path in folder.glob(f"{FILE_PREFIX}*") if path.name not in files.texts)
    except OSError as error:
        raise OpblameError(f"cannot write to {folder}: {error.strerror}", "name another folder") from error
    targets = {guard.check(folder / name, _BATCH): text for name, text in files.texts.items()}
    for target, text in targets.items():
        write_whole(target, text)
    if earlier:
        files.result["notes"].append(f"these files are of an earlier run: {', '.join(earlier)}")
    return files.result


def left_out_lines(result: Batches) -> list[str]:
    counts = Counter(row["why"] for row in result["left_out"])
    slowest = {row["why"]: row["name"] for row in sorted(result["left_out"], key=lambda row: row["ms"])}
    return [
        f"left out {slowest[why]}{f' and {count - 1:,} more' * (count > 1)}: {why}"
        for why, count in counts.items()
    ]


def draw_batches(screen: Screen, result: Batches, folder: Path) -> None:
    rows = result["rows"]
    problems = plural(sum(row["problems"] for row in rows), "problem")
    screen.paragraph(f"Wrote {problems} for benchdnn {result['version']} to {folder}", "bold")
    if rows:
        columns = [Column("ms", right=True), Column("problems", right=True), Column("file")]
        screen.table(
            columns, [[milliseconds(row["ms"]), f"{row['problems']:,}", row["file"]] for row in rows]
        )
        slowest = max(rows, key=lambda row: row["ms"])
        words = ["benchdnn", "--mode=P", f"--{slowest['driver']}", f"--batch={folder / slowest['file']}"]
        screen.line(f"Run one with: {shlex.join(words)}", whole=True)
    for line in left_out_lines(result):
        screen.paragraph(line, "hot")
    screen.notes(result["notes"])
