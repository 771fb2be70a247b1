"""Knows a model that is given as `FILE.py:FUNCTION`, and refuses PyTorch's own files, which are pickled."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from opblame.model.errors import OpblameError

_CONTRACT = "the function takes no arguments, and returns the model and a tuple or dict of its inputs"
_MAX_FUNCTIONS_IN_HINT = 5
_DEFINITION = re.compile(rb"^def (\w+)\(", re.MULTILINE)

_ZIP_MEMBER = rb"PK\x03\x04.{26}[^/\0]*/"
_EXPORTED = re.compile(
    _ZIP_MEMBER + rb"(data/(weights|constants|sample_inputs)/|models/|archive_format)", re.DOTALL
)
_SCRIPTED = re.compile(_ZIP_MEMBER + rb"(data/0|code/|extra/)", re.DOTALL)
_PICKLED = re.compile(_ZIP_MEMBER + rb"data\.pkl|\x80[\x02-\x05]\x8a\x0a\x6c\xfc\x9c", re.DOTALL)
"""`torch.save` writes a zip archive, or in its old format a pickle of this magic number first."""


class PythonFunction(NamedTuple):
    """A function that builds a PyTorch model and its inputs."""

    file: Path
    name: str


def python_function(path: Path) -> PythonFunction | None:
    """Returns the function that a path such as `net.py:build` names, and None for any other path."""
    file_name, colon, name = path.name.rpartition(":")
    if not colon or not file_name.endswith(".py") or os.path.lexists(path):
        return None
    if not name.isidentifier():
        raise OpblameError(f"{path}: '{name}' is not the name of a function", f"write {file_name}:FUNCTION")
    return PythonFunction(path.with_name(file_name), name)


def refuse_pytorch_file(start: bytes, shown: Path) -> None:
    """Raises if these are the first bytes of a file that PyTorch saved, and shows how to load it."""
    if _EXPORTED.match(start):
        what = "an exported PyTorch program"
        loading = f"program = torch.export.load({str(shown)!r})\n        return program.module(), INPUTS"
        loading = loading.replace("INPUTS", "program.example_inputs[0]")
    elif _SCRIPTED.match(start):
        what = "a TorchScript module"
        loading = f"model = torch.jit.load({str(shown)!r})\n        return model.eval(), (torch.randn(1, 8),)"
    elif _PICKLED.match(start):
        what = "a PyTorch checkpoint"
        loading = (
            f"model = torch.load({str(shown)!r}, weights_only=False)  # or Net() and its load_state_dict\n"
            "        return model.eval(), (torch.randn(1, 8),)"
        )
    else:
        return
    raise OpblameError(
        f"{shown} is {what}. Loading one runs the pickled code in it, so opblame does not",
        "if you trust it, put this after `import torch` in net.py, with your inputs, and give net.py:build:\n"
        f"    def build():\n        {loading}",
    )


def refuse_python_file(start: bytes, shown: Path) -> None:
    """Raises if the file is Python, since it was then named without its function."""
    if shown.suffix != ".py":
        return
    names = [name.decode() for name in _DEFINITION.findall(start)][:_MAX_FUNCTIONS_IN_HINT]
    choices = " or ".join(f"{shown}:{name}" for name in names or ["FUNCTION"])
    raise OpblameError(f"{shown} is Python, and no function in it is named", f"write {choices}; {_CONTRACT}")
