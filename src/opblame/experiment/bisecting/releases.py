"""Lists the releases between two setups."""

from dataclasses import replace

from packaging.version import Version

from opblame.model.errors import OpblameError
from opblame.model.setup import Setup
from opblame.runtime.environments import published_versions, with_environment
from opblame.tools.base.tool import Progress
from opblame.tools.registry import backend_for

_EXAMPLE = "write them as --good ort==1.18.0 --bad ort==1.22.0"


def _version_of(setup: Setup) -> Version:
    """Returns the release that a setup names, or else the installed one."""
    backend = backend_for(setup)
    if not backend.packages or setup.get("python"):
        raise OpblameError(f"{setup.shareable()} is no published release", _EXAMPLE)
    return Version(Version(setup.version or backend.versions()[backend.packages[0]]).public)


def check_ends(good: Setup, bad: Setup) -> None:
    """Raises unless two setups differ in their release, and in nothing else."""
    ends = f"{good.shareable()} and {bad.shareable()}"
    if good.backend != bad.backend or sorted(good.options) != sorted(bad.options):
        raise OpblameError(
            f"{ends} differ in more than their release", "give both one backend and the same options"
        )
    if _version_of(good) == _version_of(bad):
        raise OpblameError(f"{ends} are the same release", _EXAMPLE)


def releases_between(good: Setup, bad: Setup, timeout: float | None, progress: Progress) -> list[Setup]:
    """Returns the two ends and what lies between, from `good` on. That may be the newer of the two."""
    backend = backend_for(good)
    first = _version_of(good)
    last = _version_of(bad)
    oldest, newest = sorted([first, last])
    # opblame's own environment may have no pip, but one that it has built does.
    installed = with_environment(good if good.version else bad, backend.requirements, timeout, progress)
    progress("listing the releases")
    with_previews = first.is_prerelease or last.is_prerelease
    by_package = [
        {
            Version(Version(text).public)
            for text in published_versions(installed, name, with_previews, timeout)
        }
        for name in backend.packages
    ]
    between = [version for version in set.intersection(*by_package) if oldest < version < newest]
    between.sort(reverse=first > last)
    return [good, *(replace(good, version=str(version)) for version in between), bad]
