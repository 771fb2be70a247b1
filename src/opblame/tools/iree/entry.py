"""The entry point of a module, as a front end hands it to the session."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from opblame.model.piece import Cutter
from opblame.runtime.inputs import Array


class Entry(NamedTuple):
    """The function to run, and what to run it on."""

    function: str
    inputs: dict[str, Array]
    input_types: list[str]
    """The types are spelled as in MLIR, such as `tensor<2xf32>`."""
    result_types: list[str]
    make_cutter: Callable[[], Cutter]
    parameters: Path | None = None
    """The parameter archive with the weights. The file is missing if the importer wrote none."""

    @property
    def input_is_tensor(self) -> list[bool]:
        """Says of each input whether it is a tensor, and not a scalar."""
        return ["tensor<" in type_text for type_text in self.input_types]
