"""What the front ends hand to the runner."""

from pathlib import Path
from typing import NamedTuple

from opblame.backends.inputs import Array


class Entry(NamedTuple):
    """The function to run, and what to run it on."""

    function: str
    inputs: dict[str, Array]
    input_types: list[str]
    result_types: list[str]
    parameters: Path | None = None
