"""Compares the outputs of two sides over any number of inputs."""

from collections.abc import Mapping

from opblame.analysis.accuracy.agreement import compare_outputs, severity
from opblame.analysis.accuracy.similarity import Similarity
from opblame.analysis.accuracy.tolerances import Array, Tolerance
from opblame.analysis.results.runs import OutputRow
from opblame.model.tensors import paired_names


class OutputTally:
    """Keeps the worst row of each output, and its similarity over all inputs."""

    def __init__(self, tolerance: Tolerance) -> None:
        self.tolerance = tolerance
        self._rows: dict[str, OutputRow] = {}
        self._similarities: dict[str, Similarity] = {}

    def add(
        self, expected: Mapping[str, Array], actual: Mapping[str, Array], file: str | None = None
    ) -> None:
        """Adds the outputs of one inference of each side. `file` names its inputs, if there are several."""
        for row in compare_outputs(expected, actual, self.tolerance):
            row["inputs"] = file
            earlier = self._rows.get(row["name"])
            if earlier is None or severity(row) > severity(earlier):
                self._rows[row["name"]] = row
        for name, other_name in paired_names(expected, actual).items():
            self._similarities.setdefault(name, Similarity()).add(expected[name], actual[other_name])

    def rows(self) -> list[OutputRow]:
        """Returns a row for each output."""
        for name, row in self._rows.items():
            similarity = self._similarities.get(name, Similarity())
            row["cosine"] = similarity.cosine
            row["sqnr_db"] = similarity.sqnr_db
        return list(self._rows.values())
