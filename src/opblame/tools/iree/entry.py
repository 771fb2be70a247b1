"""What the front ends hand to the runner."""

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
    result_types: list[str]
    cutter: Callable[[], Cutter]
    parameters: Path | None = None

    @property
    def tensors(self) -> list[bool]:
        """Whether each input is a tensor, and no scalar."""
        return ["tensor<" in text for text in self.input_types]
