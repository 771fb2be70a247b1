"""Gives each Python file the relative name that a capture knows it by.

A name never has `..`, a home folder or a user's name, and no two files have the same one.
"""

import getpass
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import takewhile

from opblame.build.python_lines.owners import Origin
from opblame.model.privacy import without_file_folders

_HOME = re.compile(r"(?:[^/]*/){0,4}?(?i:homes?|users?)\d*/(?P<user>[^/]+)/|/(?P<root>root)/")
_SHARED_LEVELS = 2
"""Files that differ in so few levels of folders are of different projects, as in `/scratch/alice`."""

_Folders = tuple[str, ...]


def _folders(path: str) -> _Folders:
    """Returns the folders of a file's path. The root and a drive are not among them."""
    return tuple(re.sub(r"^(/*\?/)?([A-Za-z]:)?/*", "", path).split("/")[:-1])


def _is_absolute(path: str) -> bool:
    return bool(re.match(r"([A-Za-z]:)?/", path))


def _user_names(paths: Iterable[str]) -> set[str]:
    """Returns the name of this user, and those of all whose home folders are in the paths."""
    homes = [_HOME.match(path) for path in paths if _is_absolute(path) or path.startswith("..")]
    names = {home["user"] or home["root"] for home in homes if home}
    with suppress(KeyError, OSError):  # A container's user may have no name.
        names.add(getpass.getuser())
    return names


def _private_levels(folders: _Folders, user_names: Collection[str]) -> int:
    """Returns how many of the first folders must go, which is up to the last `..` or user's name."""
    private = [
        level
        for level, folder in enumerate(folders, 1)
        if folder in user_names or folder == ".." or folder.startswith("~")
    ]
    return max(private, default=0)


def _project_of(path: str, user_names: Collection[str], file_folders: Collection[_Folders]) -> _Folders:
    """Returns the folders that a file must share with another, for their common folder to be used."""
    folders = _folders(path)
    levels = _private_levels(folders, user_names)
    if not levels and _is_absolute(path):
        is_top_folder_a_project = folders[:1] in file_folders
        levels = 1 if is_top_folder_a_project else _SHARED_LEVELS
    return folders[:levels]


def _without_levels(path: str, levels: int) -> str:
    return "/".join([*_folders(path)[levels:], path.rpartition("/")[2]])


def _common_levels(paths: Iterable[str]) -> int:
    """Returns how many levels of folders all these files have in common."""
    levels = zip(*map(_folders, paths), strict=False)
    return len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))


def _names_from_common_folders(paths: Collection[str], user_names: Collection[str]) -> dict[str, str]:
    """Names each file from the folder that it has in common with the others of its project."""
    file_folders = {_folders(path) for path in paths}
    projects: dict[tuple[bool, _Folders], list[str]] = {}
    for path in paths:
        projects.setdefault((_is_absolute(path), _project_of(path, user_names, file_folders)), []).append(
            path
        )
    names = {}
    for members in projects.values():
        common_levels = _common_levels(members)
        names.update({path: _without_levels(path, common_levels) for path in members})
    return names


def _distinct(names: Mapping[str, str]) -> dict[str, str]:
    """Puts a made-up folder before each name that an earlier file has."""
    distinct: dict[str, str] = {}
    taken: set[str] = set()
    for path, wanted in names.items():
        # The store would make these two changes, which must not make two names equal.
        wanted = without_file_folders(wanted.encode(errors="replace").decode())
        name = wanted
        count = 1
        while name in taken:
            count += 1
            name = f"other-{count}/{wanted}"
        taken.add(name)
        distinct[path] = name
    return distinct


def file_names(origins: Mapping[str, Origin], kept: Collection[str], root: str | None) -> dict[str, str]:
    """Returns the name of each `kept` path. The user's files below `root` are named from there."""
    user_names = _user_names(origins)
    own = sorted(path for path in kept if origins[path].owner == "user")
    names = {}
    if root is not None:
        inside = root.rstrip("/") + "/"
        for path in own:
            if path.startswith(inside):
                levels = max(len(_folders(inside)), _private_levels(_folders(path), user_names))
                names[path] = _without_levels(path, levels)
    names.update(_names_from_common_folders([path for path in own if path not in names], user_names))
    names.update({path: origins[path].name for path in sorted(kept) if origins[path].owner != "user"})
    return _distinct(names)
