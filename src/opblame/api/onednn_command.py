"""Does the job of oneDNN's verbose log reproducer script, with its files in the working folder."""

import math
from pathlib import Path

from opblame.analysis.onednn.batches import batch_files
from opblame.analysis.onednn.regression_table import script_table
from opblame.api.run import Run, file_of
from opblame.api.run_file import guard_of
from opblame.io.files import write_whole
from opblame.model.errors import OpblameError
from opblame.views.onednn.batch_files import left_out_lines, write_batches
from opblame.views.onednn.regression_table import CSV_FILE, CSV_KIND, script_csv, script_text


def run_script(
    log1: Path,
    log2: Path,
    *,
    primitive: str,
    threshold: str,
    max_rows: int,
    generate: bool,
    impl: bool,
    onednn_version: str | None,
    force: bool,
) -> tuple[str, list[str]]:
    """Writes the script's files, and returns the text that it prints, and our notes.

    `threshold` is text, since the footer repeats it as it was typed. A negative `max_rows` is no limit.
    """
    percentage = _parse_threshold(threshold)
    with Run(log1) as run_a, Run(log2) as run_b:
        files = [file_of(run_a), file_of(run_b)]
        log_a, log_b = (file.require_log("`onednn`") for file in files)
    table = script_table(log_a, log_b, primitive, percentage, None if max_rows < 0 else max_rows)
    if table.rows:
        batches = None
        if generate:
            operations_b = [operation for row in table.rows for operation in row.pair.operations[1]]
            batches = batch_files(log_b, operations_b, onednn_version, fixed_times=True)
        guard = guard_of(files, force)
        csv_path = guard.check(Path(CSV_FILE), CSV_KIND)
        if batches:
            written = write_batches(batches, Path(), guard)
            table.notes.extend([*left_out_lines(written), *written["notes"]])
        write_whole(csv_path, script_csv(table.rows, impl))
    return script_text(table, threshold, impl), table.notes


def _parse_threshold(threshold: str) -> float:
    try:
        percentage = float(threshold)
    except ValueError:
        percentage = math.nan
    if math.isnan(percentage):
        raise OpblameError(
            f"--threshold {threshold} is no number", "give a percentage, negative for slower: -t -20"
        )
    return percentage
