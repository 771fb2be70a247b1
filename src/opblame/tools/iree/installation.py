"""Finds IREE's programs and Python packages: in our own environment, or in that of `python=`."""

import json
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from opblame.model.errors import OpblameError
from opblame.model.setup import Setup
from opblame.runtime.host import interpreter
from opblame.runtime.processes import Processes
from opblame.runtime.worker import Worker

PACKAGES = ("iree-base-compiler", "iree-base-runtime")

_PROBE = f"""
import json, sys
from importlib.metadata import distribution
packages = [distribution(name) for name in {PACKAGES}]
root = str(packages[0].locate_file("iree"))
print(json.dumps([sys.version_info[:2], root, [package.version for package in packages]]))
"""
"""This script prints another environment's Python version, its folder of IREE, and the packages' versions."""


def _package_folders(package: str, root: Path | None) -> list[Path]:
    """Returns the folders of `iree.<package>`, under `root` or else in our own environment."""
    if root:
        return [root / package]
    spec = find_spec(f"iree.{package}")
    if spec is None or not spec.submodule_search_locations:
        return []
    return [Path(folder) for folder in spec.submodule_search_locations]


def _find_program(package: str, subfolder: str, name: str, root: Path | None) -> Path:
    """Returns the native program. Its namesake on PATH is a Python script that would start it as a child."""
    for folder in _package_folders(package, root):
        if program := shutil.which(name, path=str(folder / subfolder)):
            return Path(program)
    raise OpblameError(f"this IREE has no program {name}", "opblame needs IREE 3.12 or later")


def compiler_tool(name: str, root: Path | None = None) -> Path:
    """Returns a program of the compiler's package, such as `iree-compile`."""
    return _find_program("compiler", "_mlir_libs", name, root)


def runtime_tool(name: str, root: Path | None = None) -> Path:
    """Returns a program of the runtime's package, such as `iree-run-module`."""
    return _find_program("_runtime_libs", "", name, root)


def _probe_environment(python: str, processes: Processes) -> tuple[Path, dict[str, str]]:
    """Returns another environment's folder of the package `iree`, and the versions of its packages."""
    child = processes.start("the other environment's Python", [python, "-I", "-c", _PROBE])
    if not processes.wait(child):
        raise OpblameError(
            f"{python} has no IREE", f"install it there: {python} -m pip install {' '.join(PACKAGES)}"
        )
    (major, minor), root, versions = json.loads(child.output().splitlines()[-1])
    if (major, minor) != sys.version_info[:2]:
        raise OpblameError(
            f"{python} is Python {major}.{minor}, but IREE's bindings must load into the Python that runs "
            "opblame",
            f"make that environment with Python {sys.version_info.major}.{sys.version_info.minor}",
        )
    return Path(root), dict(zip(PACKAGES, versions, strict=True))


class Installation:
    """The IREE that a setup asks for."""

    def __init__(self, setup: Setup, processes: Processes) -> None:
        self._processes = processes
        self._python_path = (os.environ | setup.environment).get("PYTHONPATH")
        self._link_folder = processes.folder / "packages"
        """It holds a link to another environment's `iree`, so that no other package comes from there."""
        self.root: Path | None = None
        """The folder of the package `iree`, or None if that is in our own environment."""
        self.versions: dict[str, str] = {}
        """The versions of another environment's packages."""
        if setup.get("python") is None:
            return
        self.root, self.versions = _probe_environment(interpreter(setup), processes)
        runtime_tool("iree-profile", self.root)  # This raises if the release is too old.
        self._link_folder.mkdir()
        (self._link_folder / "iree").symlink_to(self.root, target_is_directory=True)

    def start_bindings(self) -> Worker:
        """Starts the worker of `bindings.py`.

        It needs opblame and onnx, so it runs in our Python, with only IREE from the other environment.
        """
        environment = {}
        if self.root:
            paths = [str(self._link_folder)]
            if self._python_path:
                paths.append(self._python_path)
            environment["PYTHONPATH"] = os.pathsep.join(paths)
        # -P keeps the user's folder off the path, where a file could shadow a package.
        command = [sys.executable, "-P", "-m", "opblame.tools.iree.bindings"]
        return Worker(self._processes, command, environment)
