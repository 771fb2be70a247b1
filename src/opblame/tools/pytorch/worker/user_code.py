"""Calls the user's function, and words what goes wrong in the user's code."""

from __future__ import annotations

import importlib.util
import inspect
import os
import random
import sys
import traceback
from collections.abc import Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

if TYPE_CHECKING:
    from collections.abc import Iterator

OWN_FOLDER = str(Path(__file__).parent)
"""A frame in this folder is none of the user's concern."""

_CONTRACT = "end it with: return model, (x,)   or: return model, {'x': x}"
_MAX_TRACEBACK_FRAMES = 12
_MAX_EXCEPTION_LINES = 12
_SEED_LIMIT = 1 << 32


class UserError(Exception):
    """The server passes an exception with a `hint` on as an error of opblame's."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.hint = hint


def users_traceback(error: BaseException) -> str:
    """Returns an exception as Python prints it, without the frames of opblame and of PyTorch."""
    hidden = (OWN_FOLDER, str(Path(torch.__file__).parent) + os.sep, "<frozen ")
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(hidden)
    ]
    lines = "".join(traceback.format_exception_only(type(error), error)).splitlines()[:_MAX_EXCEPTION_LINES]
    if frames:
        stack = "".join(traceback.format_list(frames[-_MAX_TRACEBACK_FRAMES:])).splitlines()
        lines = ["Traceback (most recent call last):", *stack, *lines]
    return "\n".join(f"  {line}" for line in lines)


@contextmanager
def reporting(what: str, hint: str) -> Iterator[None]:
    """Turns an exception of the user's code, or its exit, into an error with its traceback."""
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        raise UserError(f"{what}:\n{users_traceback(error)}", hint) from error


def _import_file(file: Path) -> Any:
    """Imports the file as a module of its package, if it is in one, so that its own imports work."""
    parts = [file.stem]
    root = file.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        parts.insert(0, root.name)
        root = root.parent
    sys.path[:0] = [str(file.parent), str(root), str(Path.cwd())]
    name = ".".join(parts)
    if name in sys.modules:  # The file has the name of a module that is in use, such as `random`.
        name = f"{file.stem}_of_user"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    # Cached bytecode would be taken for current after an edit within the same second.
    exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(module))
    return module


def _find_function(module: Any, name: str, shown: str) -> Any:
    function = getattr(module, name, None)
    if callable(function) and not isinstance(function, torch.nn.Module):
        return function
    if function is not None:
        raise UserError(
            f"{shown}:{name} is no function, but of the type {type(function).__name__}",
            f"add a function that builds the model and its inputs, and {_CONTRACT}",
        )
    own = [
        key
        for key, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__
    ]
    hint = f"its functions are: {', '.join(own)}" if own else f"write one, and {_CONTRACT}"
    raise UserError(f"{shown} has no function '{name}'", hint)


def _describe(value: Any) -> str:
    if isinstance(value, (tuple, list)):
        return f"({', '.join(type(item).__name__ for item in value)})"
    return "None" if value is None else f"one {type(value).__name__}"


def _is_model_with_inputs(result: Any) -> bool:
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        return False
    model, inputs = result
    return callable(model) and isinstance(inputs, (tuple, list, Mapping))


def build(file: str, function: str, shown: str, seed: int) -> tuple[Any, Any]:
    """Returns the model and the inputs that the user's function makes. `shown` is the file as it was named.

    The usual sources of random numbers are seeded, so that every process builds the same weights.
    """
    sys.argv = [file]
    sys.stdin = Path(os.devnull).open()  # noqa: SIM115  (the real one carries the parent's calls)
    random.seed(seed)
    np.random.seed(seed % _SEED_LIMIT)
    torch.manual_seed(seed)
    hint = f"fix that; if it needs another environment, name that with python= (this is {sys.executable})"
    with reporting(f"{shown} cannot be imported", hint):
        module = _import_file(Path(file))
    make = _find_function(module, function, shown)
    with reporting(f"{shown}:{function} raised an exception", "fix that; it is called without arguments"):
        result = make()
    if not _is_model_with_inputs(result):
        raise UserError(
            f"{shown}:{function} returned {_describe(result)}, not a model with a tuple or dict of inputs",
            _CONTRACT,
        )
    return result[0], result[1]
