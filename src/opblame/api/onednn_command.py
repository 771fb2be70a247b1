"""Does the job of the verbose log reproducer script, with its files in the working folder."""

import math
from dataclasses import dataclass
from pathlib import Path

from opblame.analysis.onednn.batches import batch_files
from opblame.analysis.onednn.regression_table import script_table
from opblame.api.run import Run, guard_of, log_of
from opblame.io.files import write_whole
from opblame.model.errors import OpblameError
from opblame.views.onednn.batch_files import left_out_lines, write_batches
from opblame.views.onednn.regression_table import CSV_FILE, CSV_KIND, script_csv, script_text


@dataclass
class Script:
    log1: Path
    log2: Path
    primitive: str
    threshold: str
    """The footer repeats it as it was typed."""
    most: int
    generate: bool
    impl: bool
    onednn_version: str | None
    force: bool

    def _percentage(self) -> float:
        try:
            value = float(self.threshold)
        except ValueError:
            value = math.nan
        if math.isnan(value):
            raise OpblameError(
                f"--threshold {self.threshold} is no number", "give a percentage, negative for slower: -t -20"
            )
        return value

    def run(self) -> tuple[str, list[str]]:
        """The script's own output, and notes."""
        percentage = self._percentage()
        with Run(self.log1) as one, Run(self.log2) as two:
            first, second = log_of(one, "`onednn`"), log_of(two, "`onednn`")
        table = script_table(first, second, self.primitive, percentage, None if self.most < 0 else self.most)
        if table.rows:
            operations = (each for row in table.rows for each in row.pair.operations[1])
            files = self.generate and batch_files(second, operations, self.onednn_version, fixed_times=True)
            guard = guard_of([one, two], self.force)
            table_file = guard.check(Path(CSV_FILE), CSV_KIND)
            if files:
                written = write_batches(files, Path(), guard)
                table.notes.extend([*left_out_lines(written), *written["notes"]])
            write_whole(table_file, script_csv(table.rows, self.impl))
        return script_text(table, self.threshold, self.impl), table.notes
