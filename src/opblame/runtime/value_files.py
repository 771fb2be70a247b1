"""Reads and writes .npz files of inputs and outputs: those of our workers, and those of the user."""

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
_NPY_MAGIC = b"\x93NUMPY"
_HEADER_BYTES = 128
"""This much of an .npy file is read to learn its dtype, which comes first in the header."""
_OBJECT_DTYPE = re.compile(rb"'descr': '\|O'")
_FLOAT8_E5M2 = b"'<f1'"
"""numpy writes float8_e5m2 under this name, which it cannot read."""
_ONE_RAW_BYTE = b"'|V1'"


def write_values(path: Path, values: Mapping[str, Array], *, compressed: bool = False) -> None:
    """Writes tensors and sequences for a worker or for a reproducer's script."""
    listed = {name: list(array) if is_sequence(array) else array for name, array in values.items()}
    save_values(path, listed, compressed)


def read_values(path: Path) -> dict[str, Array]:
    """Reads the tensors and sequences that a worker saved."""
    values = {}
    for name, value in load_values(path).items():
        if isinstance(value, list):
            values[name] = as_sequence([untagged(element) for element in value])
        else:
            values[name] = untagged(value)
    return values


def input_files(path: Path) -> list[Path]:
    """Returns the .npz files of a folder in the order of their names, or else the path itself."""
    if not path.is_dir():
        return [path]
    try:
        # macOS puts a hidden file of its own beside each that it copies to another kind of disk.
        files = [file for file in path.iterdir() if file.suffix.lower() == ".npz" and file.name[0] != "."]
    except OSError as error:
        raise unreadable(path, error) from error
    if not files:
        raise OpblameError(f"the folder {path} has no .npz file", _HOW_TO_WRITE)
    return sorted(files)


def read_user_arrays(path: Path) -> dict[str, Array]:
    """Returns the arrays of the user's file by their keys. A narrow type may come as raw bytes."""
    try:
        with path.open("rb") as file:
            if file.read(len(_NPY_MAGIC)) == _NPY_MAGIC:
                raise OpblameError(f"{path} holds one array without a name", _HOW_TO_WRITE)
            return _read_archive(zipfile.ZipFile(file), path)
    except OSError as error:
        raise unreadable(path, error) from error
    except (ValueError, MemoryError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise OpblameError(f"{path} is not an .npz file of numbers, or is cut off", _HOW_TO_WRITE) from error


def _read_archive(archive: zipfile.ZipFile, path: Path) -> dict[str, Array]:
    unpacked_bytes = sum(member.file_size for member in archive.infolist())
    if unpacks_too_far(path.stat().st_size, unpacked_bytes):
        raise OpblameError(
            f"{path} unpacks to more than the limit", "write it with numpy.savez, not compressed"
        )
    return {name.removesuffix(".npy"): _read_member(archive, name, path) for name in archive.namelist()}


def _read_member(archive: zipfile.ZipFile, name: str, path: Path) -> Array:
    with archive.open(name) as file:
        header = file.read(_HEADER_BYTES)
    if _OBJECT_DTYPE.search(header):
        raise OpblameError(
            f"{path} is not an .npz file of numbers or text: '{name.removesuffix('.npy')}' is pickled",
            "save text as numpy.array(texts, dtype=str), and a sequence x as x[0], x[1] and so on",
        )
    with archive.open(name) as file:
        if _FLOAT8_E5M2 in header:
            as_raw_bytes = file.read().replace(_FLOAT8_E5M2, _ONE_RAW_BYTE, 1)
            return np.lib.format.read_array(io.BytesIO(as_raw_bytes))
        return np.lib.format.read_array(file)
