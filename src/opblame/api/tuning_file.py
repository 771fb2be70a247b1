"""Reads the answer of `tune` back: from the folder that it wrote, or from what `tune --json` printed."""

from pathlib import Path

from opblame.analysis.results.tuning import RESULT_FILE, Tuned
from opblame.io.plain_text import clean_text
from opblame.io.streams import InputFile
from opblame.model.errors import OpblameError
from opblame.store.own_files import is_capture

_OWN_KEYS = ('"min_cosine"', '"input_count"')
"""No other answer has both."""
_MAX_BYTES = 1 << 22
"""A larger file is a profile, which must not be unpacked just to find that out."""


def tuning_file(path: Path) -> Path | None:
    """Returns the file with an answer of `tune` that the path stands for, or None if there is none."""
    file = path / RESULT_FILE if path.is_dir() else path
    if not file.is_file() or file.stat().st_size > _MAX_BYTES or is_capture(file):
        return None
    start = clean_text(InputFile(file).start)
    return file if all(key in start for key in _OWN_KEYS) else None


def read_tuning(file: Path) -> Tuned:
    """Returns the answer in a file that `tuning_file` found."""
    import msgspec  # A page of a capture does not wait for it.

    try:
        return msgspec.json.decode("".join(InputFile(file).pieces()), type=Tuned)
    except msgspec.DecodeError as error:
        raise OpblameError(
            f"{file} is an answer of tune that is cut short or damaged: {error}",
            "save it again with: opblame tune MODEL --json > FILE",
        ) from error
