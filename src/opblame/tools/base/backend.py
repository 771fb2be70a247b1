"""A compiler or runtime that opblame can run a model on."""

import re
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from opblame.model.errors import install_extra
from opblame.tools.base.remedies import Tuning

if TYPE_CHECKING:  # A session needs numpy, and the registry is read by commands that run no model.
    from opblame.tools.base.session import Job, Session

_BUILDS = ("cpu", "gpu", "directml", "openvino", "qnn", "nightly")
"""A runtime's other builds are packages of their own, with the same module in them."""


@dataclass(frozen=True, kw_only=True)
class Backend:
    """What opblame knows of a backend before it opens a session on it."""

    name: str
    """As `--on` spells it."""
    title: str
    """As messages spell it."""
    formats: tuple[str, ...]
    """The formats of model that it reads."""
    open: Callable[["Job"], "Session"]

    packages: tuple[str, ...] = ()
    """The Python packages that it needs. `NAME==VERSION` installs that release of each."""
    extra: str | None = None
    """The extra of opblame that installs those. None if they are opblame's own dependencies."""
    numpy_2_from: tuple[int, ...] = ()
    """Its first release that works with numpy 2. Earlier ones do not all say so."""
    program: str = ""
    """A compiler that has no package, and must be on PATH or be named with `compiler=`."""

    timed: bool = True
    """False for a backend that only gives results to check against."""
    stated_options: tuple[str, ...] = ()
    """The options whose effect a session states in its settings, whether or not they were given."""
    references: Mapping[str, str] = field(default_factory=dict)
    """For each format of which it is the reference: the setup that changes a model least."""
    trial_model: bytes | None = None
    """The model that `doctor` tries, for a backend that does not read ONNX."""
    tuning: Tuning = field(default_factory=Tuning)
    """What may make a model faster on it."""

    @property
    def install_hint(self) -> str:
        if self.program:
            return f"build it, and put it on PATH or name it: --on {self.name},compiler=PATH"
        return install_extra(self.extra)

    def requirements(self, version: str) -> list[str]:
        """Returns what pip must install to run that release."""
        release = tuple(int(number) for number in re.findall(r"\d+", version))
        numpy = "numpy<2" if release < self.numpy_2_from else "numpy"
        return [*(f"{package}=={version}" for package in self.packages), numpy]

    def versions(self) -> dict[str, str]:
        """Returns the version of each of its packages that is installed."""
        from importlib import metadata  # It is slow to import.

        found = {}
        for package in self.packages:
            for name in (package, *(f"{package}-{build}" for build in _BUILDS)):
                with suppress(metadata.PackageNotFoundError):
                    found[package] = metadata.version(name)
                    break
        return found

    def missing(self) -> list[str]:
        """Returns the program and the packages that it needs and that are not installed."""
        missing = []
        if self.program and not shutil.which(self.program):
            missing.append(self.program)
        installed = self.versions()
        return missing + [package for package in self.packages if package not in installed]
