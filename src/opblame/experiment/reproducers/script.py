"""Writes the script that runs a reproducer's piece."""

from pathlib import Path

from opblame.experiment.cutting.slicer import Cut
from opblame.experiment.sides import Side
from opblame.model.privacy import shareable_value
from opblame.model.setup import Setup

SCRIPT = "run.py"
"""A reproducer of one setup has a script of this name."""
_OPTIONS_NOT_IN_A_SCRIPT = ("python", "compiler")
"""These name programs on this machine, so a script does not lack them."""


def write_script(path: Path, cut: Cut, piece: Side, expected: str = "") -> list[str]:
    """Writes a script that runs `cut` as `piece` did, and returns notes on the settings that it lacks.

    `expected` names a file with the right results.
    """
    setup = piece.request.setup
    script = piece.session.script(path.parent, cut.model.name)
    text = script.text(cut.inputs.name, list(piece.session.inputs), setup.environment, expected)
    path.write_text(text, encoding="utf-8")
    if withheld := _withheld_options(setup):
        return [
            f"{path.name} leaves out the secret or the folder in {', '.join(withheld)}; "
            "put it back before you run the script"
        ]
    return []


def _withheld_options(setup: Setup) -> list[str]:
    """Returns the keys of the options that hold a secret or a folder."""
    private_keys = [key for key, value in setup.options if shareable_value(key, value) != value]
    return [key for key in dict.fromkeys(private_keys) if key not in _OPTIONS_NOT_IN_A_SCRIPT]
