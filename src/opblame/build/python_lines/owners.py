"""Tells from a Python file's path whose it is. The path may be of another machine, so no file is opened."""

import posixpath
import re
from collections.abc import Collection
from typing import NamedTuple

from opblame.model.python_lines import Owner

_FRAMEWORKS = ("torch", "functorch", "jax", "jaxlib", "flax", "tensorflow", "keras", "tf_keras")

_GENERATED = re.compile(
    r"^<(?!ipython-input)|(^|/)(<eval_with_key>|torchinductor_[^/]*/|__autograph_generated)"
)
_BEFORE_PACKAGE = re.compile(
    r"(?:.*/)?(?:(?:site|dist)-packages/(?:[^/]+\.(?:egg|zip)/)?|(?=transformers_modules/)|\.cache/torch/hub/)"
)
"""This matches all that stands before an installed package, or before code from a hub's cache."""
_BEFORE_STANDARD_LIBRARY = re.compile(
    r"(?:.*/)?(?:lib(?:64)?/(?:python|pypy)\d\.\d+t?|(?:(?i:python|\w*conda|miniforge)[^/]*|envs/[^/]+)/Lib)/"
)
_FRAMEWORK_LANDMARK = re.compile(
    r"(?<![^/])(?:"
    r"torch/(?:nn/modules/(?:module|container|linear|conv|activation|normalization|batchnorm|sparse|pooling"
    r"|dropout|transformer|rnn|flatten|padding|upsampling)\.py|nn/functional\.py|_ops\.py|_tensor\.py"
    r"|_dynamo/|_inductor/|jit/_trace\.py)"
    r"|jax/_src/|flax/(?:linen|nnx|core)/|tensorflow/python/|(?:tf_)?keras/src/)"
)
"""These files show that a folder is a framework, even where it is not installed. Its name does not."""


class Origin(NamedTuple):
    """This says whose a file is."""

    owner: Owner
    name: str = ""
    """This is its path from its package on. It is empty for a file of the user's."""
    is_standard: bool = False
    """It is a part of Python's standard library."""


def normalised(path: str) -> str:
    """Returns a path with forward slashes, and without `.` or an inner `..`."""
    return posixpath.normpath(path.replace("\\", "/"))


def is_generated(path: str) -> bool:
    """Says whether a tool made up the code, as with `<eval_with_key>.3`. Nobody can look its lines up."""
    return bool(_GENERATED.search(path))


def _framework_folders(paths: Collection[str]) -> set[str]:
    """Returns the folders that hold a framework's landmark, each with its closing slash."""
    folders = set()
    for path in paths:
        if landmark := _FRAMEWORK_LANDMARK.search(path):
            package = landmark[0].partition("/")[0]
            folders.add(f"{path[: landmark.start()]}{package}/")
    return folders


def _origin(path: str, framework_folders: set[str]) -> Origin:
    if before := _BEFORE_PACKAGE.match(path):
        name = path[before.end() :]
        return Origin("framework" if name.partition("/")[0] in _FRAMEWORKS else "library", name)
    for folder in sorted(framework_folders):
        if path.startswith(folder):
            package = posixpath.basename(folder.rstrip("/"))
            return Origin("framework", f"{package}/{path.removeprefix(folder)}")
    if before := _BEFORE_STANDARD_LIBRARY.match(path):
        return Origin("library", path[before.end() :], is_standard=True)
    return Origin("user")


def origins_of(paths: Collection[str]) -> dict[str, Origin]:
    """Returns the origin of each of these normalised paths."""
    framework_folders = _framework_folders(paths)
    return {path: _origin(path, framework_folders) for path in paths}
