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

_POSIX_PYTHON = "bin/python"
_WINDOWS_PYTHON = "Scripts/python.exe"
_PIP_OPTIONS = ["--only-binary=:all:", "--no-input", "--disable-pip-version-check"]
"""Only wheels are installed, so that no package's build script runs."""
_RELEASES_SHOWN = 12
"""The error for a release that does not exist lists this many that do."""
_MAX_REASON_CHARACTERS = 300


def with_environment(
    setup: Setup,
    requirements: Callable[[str], list[str]],
    timeout: float | None,
    progress: Callable[[str], None],
) -> Setup:
    """Returns the setup with `python=` in place of its version, and installs that release if need be.

    `requirements` returns what pip must install for a version.
    """
    if setup.version is None:
        return setup
    release = f"{setup.backend}=={setup.version}"
    python_version = f"{sys.version_info.major}.{sys.version_info.minor}"
    folder = cache_folder() / "environments" / f"{setup.backend}-{setup.version}-python{python_version}"
    if not _has_interpreter(folder):
        progress(f"installing {release} into {folder}")
        _install(folder, release, requirements(setup.version), timeout)
    return Setup(setup.backend, (*setup.options, ("python", str(folder))))


def published_versions(
    installed: Setup, package: str, with_previews: bool, timeout: float | None
) -> list[str]:
    """Asks the pip of a setup that `with_environment` returned for a package's releases with a wheel."""
    python = _python_in(Path(installed.get("python") or ""))
    with Processes({}, timeout) as processes:
        options = [*_PIP_OPTIONS, "--pre"] if with_previews else _PIP_OPTIONS
        child = processes.start(
            f"the list of releases of {package}",
            [python, "-Im", "pip", "index", "versions", package, *options],
        )
        processes.wait(child)
        output = child.output()
    listed = re.search(r"^Available versions: (.*\S)", output, re.MULTILINE)
    if not listed:
        raise OpblameError(
            f"cannot list the releases of {package}: {_reason_in(output)}", "check pip's access to its index"
        )
    return listed[1].split(", ")


def _python_in(folder: Path) -> Path:
    return folder / (_WINDOWS_PYTHON if sys.platform == "win32" else _POSIX_PYTHON)


def cache_folder() -> Path:
    """Returns the folder for what opblame keeps between commands. It need not exist, or be writable."""
    if chosen := os.environ.get("OPBLAME_CACHE"):
        return Path(chosen).absolute()
    caches = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache"
    return Path(caches, "opblame").absolute()


def _has_interpreter(folder: Path) -> bool:
    """Says whether an environment is usable. Its link to the interpreter breaks if that Python is removed."""
    return (folder / _POSIX_PYTHON).exists() or (folder / _WINDOWS_PYTHON).exists()


def _install(folder: Path, release: str, requirements: list[str], timeout: float | None) -> None:
    """Builds the environment beside `folder` and then renames it, so that none is ever half built."""
    try:
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as scratch:
            draft = Path(scratch, "venv")
            _build_environment(draft, release, requirements, timeout)
            draft.rename(folder)
    except OSError as error:
        if not folder.is_dir():  # Otherwise another process was quicker.
            raise OpblameError(
                f"cannot keep {release} in {folder.parent}: {error.strerror}",
                "set OPBLAME_CACHE to a folder that you can write",
            ) from error


def _build_environment(folder: Path, release: str, requirements: list[str], timeout: float | None) -> None:
    commands: list[list[str | Path]] = [
        [sys.executable, "-Im", "venv", folder],
        [_python_in(folder), "-Im", "pip", "install", *_PIP_OPTIONS, *requirements],
    ]
    with Processes({}, timeout) as processes:
        for command in commands:
            child = processes.start(f"the installation of {release}", command)
            if not processes.wait(child):
                raise _installation_error(release, child.output())


def _reason_in(output: str) -> str:
    """Picks the reason for a failure out of what venv or pip printed."""
    errors = re.findall(r"^(?:ERROR|Error): (.*)", output, re.MULTILINE)
    last_line = output.strip().rpartition("\n")[2]
    return (errors[-1] if errors else last_line)[:_MAX_REASON_CHARACTERS]


def _installation_error(release: str, output: str) -> OpblameError:
    available = re.search(r"\(from versions: (?P<versions>.*)\)", output)
    if available and available["versions"] != "none":
        latest = available["versions"].split(", ")[-_RELEASES_SHOWN:]
        hint = f"the latest releases for this Python: {', '.join(latest)}"
    else:
        hint = "check pip's access to its index, or make the environment yourself and name it with python="
    return OpblameError(f"cannot install {release}: {_reason_in(output)}", hint)
