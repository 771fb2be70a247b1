"""Where IREE's programs and Python packages are: in our own environment, or in that of `python=`."""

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
found = [distribution(name) for name in {PACKAGES}]
print(json.dumps([sys.version_info[:2], str(found[0].locate_file("iree")), [each.version for each in found]]))
"""


def _program(package: str, folder: str, name: str, root: Path | None) -> Path:
    """The program itself. Its namesake on PATH is a Python script that would start it as a child."""
    spec = None if root else find_spec(f"iree.{package}")
    for place in [root / package] if root else (spec.submodule_search_locations if spec else None) or ():
        if found := shutil.which(name, path=str(Path(place, folder))):
            return Path(found)
    raise OpblameError(f"this IREE has no program {name}", "opblame needs IREE 3.12 or later")


def compiler_tool(name: str, root: Path | None = None) -> Path:
    return _program("compiler", "_mlir_libs", name, root)


def runtime_tool(name: str, root: Path | None = None) -> Path:
    return _program("_runtime_libs", "", name, root)


class Installation:
    def __init__(self, setup: Setup, processes: Processes) -> None:
        self._processes, self._paths = processes, (os.environ | setup.environment).get("PYTHONPATH")
        self.root: Path | None = None
        """The folder of the package `iree`, unless it is our own."""
        self.versions: dict[str, str] = {}
        if setup.get("python") is None:
            return
        python = interpreter(setup)
        child = processes.start("the other environment's Python", [python, "-I", "-c", _PROBE])
        if not processes.wait(child):
            raise OpblameError(
                f"{python} has no IREE", f"install it there: {python} -m pip install {' '.join(PACKAGES)}"
            )
        release, root, versions = json.loads(child.output().splitlines()[-1])
        if tuple(release) != sys.version_info[:2]:
            raise OpblameError(
                "{} is Python {}.{}, and IREE's bindings must load into opblame's own".format(
                    python, *release
                ),
                "make that environment with Python {}.{}".format(*sys.version_info),
            )
        self.root, self.versions = Path(root), dict(zip(PACKAGES, versions, strict=True))
        runtime_tool("iree-profile", self.root)
        (processes.folder / "packages").mkdir()
        (processes.folder / "packages/iree").symlink_to(self.root, target_is_directory=True)

    def bindings(self) -> Worker:
        """It needs opblame and onnx, so it runs in our Python, with only IREE from the other environment."""
        paths = [str(self._processes.folder / "packages"), self._paths]
        environment = {"PYTHONPATH": os.pathsep.join(filter(None, paths))} if self.root else {}
        # -P keeps the user's folder off the path, where a file could shadow a package.
        command = [sys.executable, "-P", "-m", "opblame.tools.iree.bindings"]
        return Worker(self._processes, command, environment)
