"""The .npz files of inputs and outputs: ours, and the user's."""

import io
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opblame.io.limits import unpacks_too_far
from opblame.model.dtypes import as_sequence, is_sequence
from opblame.model.errors import OpblameError, unreadable
from opblame.runtime.arrays import load_values, save_values, untagged

Array = NDArray[Any]

_HOW_TO_WRITE = "write it with numpy.savez(FILE, NAME=array, ...)"
_HEADER_BYTES = 128


def write_values(path: Path, values: Mapping[str, Array], *, compressed: bool = False) -> None:
    listed = {name: list(array) if is_sequence(array) else array for name, array in values.items()}
    save_values(path, listed, compressed)


def read_values(path: Path) -> dict[str, Array]:
    return {
        name: as_sequence(list(map(untagged, value))) if isinstance(value, list) else untagged(value)
        for name, value in load_values(path).items()
    }


def _member(archive: zipfile.ZipFile, name: str, path: Path) -> Array:
    with archive.open(name) as file:
        header = file.read(_HEADER_BYTES)
    if re.search(rb"'descr': '\|O'", header):
        raise OpblameError(
            f"{path} is not an .npz file of numbers or text: '{name.removesuffix('.npy')}' is pickled",
            "save text as numpy.array(texts, dtype=str), and a sequence x as x[0], x[1] and so on",
        )
    with archive.open(name) as file:
        if b"'<f1'" in header:  # numpy writes float8_e5m2 under a name that it cannot read.
            return np.lib.format.read_array(io.BytesIO(file.read().replace(b"'<f1'", b"'|V1'", 1)))
        return np.lib.format.read_array(file)


def read_user_arrays(path: Path) -> dict[str, Array]:
    """By their keys. A narrow type may come as raw bytes."""
    try:
        with path.open("rb") as file:
            if file.read(6) == b"\x93NUMPY":
                raise OpblameError(f"{path} holds one array without a name", _HOW_TO_WRITE)
            archive = zipfile.ZipFile(file)
            if unpacks_too_far(path.stat().st_size, sum(each.file_size for each in archive.infolist())):
                raise OpblameError(
                    f"{path} unpacks to more than the limit", "write it with numpy.savez, not compressed"
                )
            return {name.removesuffix(".npy"): _member(archive, name, path) for name in archive.namelist()}
    except OSError as error:
        raise unreadable(path, error) from error
    except (ValueError, MemoryError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise OpblameError(f"{path} is not an .npz file of numbers, or is cut off", _HOW_TO_WRITE) from error
