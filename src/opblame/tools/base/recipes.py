"""Writes the first lines of a recipe, which applies a setup without opblame."""

import shlex

from opblame.model.privacy import is_private
from opblame.model.setup import Setup


def _variables(setup: Setup) -> dict[str, str]:
    return {name: value for name, value in setup.environment.items() if not is_private(f"env.{name}", value)}


def python_environment(setup: Setup) -> list[str]:
    """Returns lines of Python that set the setup's variables. They must stand before the runtime's import."""
    lines = [f"os.environ[{name!r}] = {value!r}" for name, value in _variables(setup).items()]
    return ["import os", *lines] if lines else []


def shell_environment(setup: Setup) -> list[str]:
    """Returns lines for a shell that set the setup's variables."""
    return [shlex.join(["export", f"{name}={value}"]) for name, value in _variables(setup).items()]
