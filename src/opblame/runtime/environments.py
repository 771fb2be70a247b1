"""Builds and keeps the environment for a setup such as `ort==1.20.1`. Nothing else here uses the network."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from opblame.model.errors import OpblameError
from opblame.model.setup import Setup
from opblame.runtime.processes import Processes

_RELEASES_SHOWN = 12


def _home() -> Path:
    if given := os.environ.get("OPBLAME_CACHE"):
        return Path(given).absolute()
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(base or Path.home() / ".cache", "opblame").absolute()


def _refusal(wanted: str, output: str) -> OpblameError:
    listed = re.search(r"\(from versions: (.*)\)", output)
    errors = re.findall(r"^(?:ERROR|Error): (.*)", output, re.MULTILINE)
    reason = errors[-1] if errors else output.strip().rpartition("\n")[2]
    hint = "check pip's access to its index, or make the environment yourself and name it with python="
    if listed and listed[1] != "none":
        hint = f"the latest releases for this Python: {', '.join(listed[1].split(', ')[-_RELEASES_SHOWN:])}"
    return OpblameError(f"cannot install {wanted}: {reason[:300]}", hint)


def _build(folder: Path, wanted: str, requirements: list[str], timeout: float | None) -> None:
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    # Only wheels, so that no package's build script runs.
    install = ["install", "--only-binary=:all:", "--no-input", "--disable-pip-version-check", *requirements]
    commands: list[list[str | Path]] = [
        [sys.executable, "-Im", "venv", folder],
        [python, "-Im", "pip", *install],
    ]
    with Processes({}, timeout) as processes:
        for command in commands:
            child = processes.start(f"the installation of {wanted}", command)
            if not processes.wait(child):
                raise _refusal(wanted, child.output())


def with_environment(
    setup: Setup,
    requirements: Callable[[str], list[str]],
    timeout: float | None,
    progress: Callable[[str], None],
) -> Setup:
    """The setup with `python=` in place of its version. `requirements` gives pip's for a version."""
    if setup.version is None:
        return setup
    wanted, python = f"{setup.backend}=={setup.version}", "{}.{}".format(*sys.version_info)
    folder = _home() / "environments" / f"{setup.backend}-{setup.version}-python{python}"
    # The link to the interpreter breaks when that Python is removed.
    if not any((folder / name).exists() for name in ("bin/python", "Scripts/python.exe")):
        progress(f"installing {wanted} into {folder}")
        try:
            shutil.rmtree(folder, ignore_errors=True)
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as draft:
                _build(Path(draft, "venv"), wanted, requirements(setup.version), timeout)
                Path(draft, "venv").rename(folder)
        except OSError as error:
            if not folder.is_dir():  # Otherwise another process was quicker.
                raise OpblameError(
                    f"cannot keep {wanted} in {folder.parent}: {error.strerror}",
                    "set OPBLAME_CACHE to a folder that you can write",
                ) from error
    return Setup(setup.backend, (*setup.options, ("python", str(folder))))
