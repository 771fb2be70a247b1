"""Writes the first lines of a recipe, which applies a setup without opblame."""

import shlex

from opblame.model.privacy import is_private
from opblame.model.setup import Setup

_READ_AT_START = ("GLIBC_", "LD_", "MALLOC_")
"""A program cannot set these variables for itself."""


def _variables(setup: Setup) -> dict[str, str]:
    return {name: value for name, value in setup.environment.items() if not is_private(f"env.{name}", value)}


def python_environment(setup: Setup) -> list[str]:
    """Returns lines of Python that set the setup's variables. They must stand before the runtime's import."""
    comments = []
    lines = []
    for name, value in _variables(setup).items():
        if name.startswith(_READ_AT_START):
            comments.append(f"# Start Python with {f'{name}={value}'!r} in its environment.")
        else:
            lines.append(f"os.environ[{name!r}] = {value!r}")
    return [*comments, "import os", *lines] if lines else comments


def shell_environment(setup: Setup) -> list[str]:
    """Returns lines for a shell that set the setup's variables."""
    return [shlex.join(["export", f"{name}={value}"]) for name, value in _variables(setup).items()]
