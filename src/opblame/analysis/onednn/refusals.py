"""Refuses a question that only oneDNN's log can answer."""

from pathlib import Path

from opblame.model.errors import OpblameError
from opblame.tools.onednn.summary import HOW_TO_LOG


def not_a_log(path: Path, purpose: str) -> OpblameError:
    """Returns the error for a recording that was given where `purpose` needs a log."""
    return OpblameError(f"{path} is the recording of a model, and {purpose} needs a oneDNN log", HOW_TO_LOG)
