"""Takes secrets, folders and long lists of values out of the text of files that are made to be shared."""

import os
import re
from pathlib import Path

MAX_LISTED_VALUES = 16
"""A list of up to this many values is a shape or a setting. A longer one may be weights, and is left out."""
HIDDEN = "(hidden)"
"""This stands in the place of a secret."""

_RUNTIME_VARIABLE = re.compile(
    r"(OMP|GOMP|KMP|ONEDNN|DNNL|MKLDNN|ZENDNN|MKL|OPENBLAS|TBB|MLAS|ORT|OV|IREE|ONNX_MLIR|XLA|ATEN|MALLOC)_\w+"
    r"|TF_(XLA|ENABLE|DISABLE|NUM|CPP|DETERMINISTIC|ONEDNN|USE)_\w+"
    r"|CUDA_(VISIBLE_DEVICES|MODULE_LOADING|LAUNCH_BLOCKING)|GLIBC_TUNABLES|LD_PRELOAD|LD_LIBRARY_PATH"
)
"""These environment variables tune a runtime, and so are known not to be secrets."""
_SECRET_NAME = re.compile(
    r"(?<![a-z])(token|secret|passw(or)?d|passphrase|(api)?key|credentials?|auth|pin)(?![a-z])", re.IGNORECASE
)
"""This finds a word in an option's key which suggests that its value is a secret."""
_NUMBER = r"[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?"

_FOLDERS_IN_SETTING = re.compile(r"(?<![^=@:,;\s'\"])(?:~|[A-Za-z]:)?[/\\][^=:,;]*[/\\]")
"""This matches the folders of an absolute path that starts an option's value, or follows a separator."""

# The patterns for paths are made of these parts. Their quantifiers are possessive, so that none backtracks.
_WORD = r"[^\s\\/\"'`<>|*?,;:=\[\]{}]++"
"""This is a folder's name, or one word of a name that has spaces."""
_FOLDERS = rf"(?:{_WORD}(?: {_WORD})*+[/\\]++)++"
"""These are one or more folders, each with the slash after it."""
_INSIDE_NAME = r"[\w./)\]}>*#%+-]"
"""A slash that follows one of these characters is inside a name or an expression, and starts no path."""
_BEFORE_FILE_NAME = (
    r"(?=[\w.+@~-]*\.(?:pyc?|pyx|ipynb|c|cc|cpp|cxx|cuh?|h|hpp|inc|rs|go|s|o|a|so|dll|dylib|ll|mlir|onnx|xml"
    r"|bin|pb|pbtxt|pt|pth|safetensors|npy|npz|irpa|vmfb|json|csv|txt|log|yaml|dot)(?:\.\d+)*(?![\w/]|\.\w))"
)
"""This looks ahead for the name of a file with a known ending, and perhaps a version as in `.so.1`."""

# The next two start with a literal, and look behind only after it. That makes the search through a million
# lines of IR quick. So the second leaves out the drive's letter.
_POSIX_FOLDERS = re.compile(rf"/(?<!{_INSIDE_NAME}/)/*+{_FOLDERS}{_BEFORE_FILE_NAME}")
_WINDOWS_FOLDERS = re.compile(rf":(?<=\b[A-Za-z]:)[/\\]++{_FOLDERS}{_BEFORE_FILE_NAME}")

_ANY_FOLDERS = re.compile(rf"(?<!{_INSIDE_NAME})(?:[A-Za-z]:\\|/)(?:{_WORD}[/\\])++")
"""This matches the folders of whatever looks like an absolute path, which a node's name may do."""
_USUAL_FOLDERS = re.compile(
    rf"(?<![\w./])(?:/(?:home|Users|root|tmp|mnt|media|srv|opt|usr|var|scratch|workspace)/|[A-Za-z]:\\)"
    rf"(?:{_WORD}[/\\])*+"
)
"""This matches the folders of a path that starts in one of the usual places."""
_HOME_OR_DRIVE = re.compile(r"/(home|Users)/|[A-Za-z]:\\")
_LONG_LIST = re.compile(
    rf"(?<![\w.])(?:{_NUMBER}(?: : \w+)?[\[\] ]*,[\[\] ]*){{{MAX_LISTED_VALUES},}}+{_NUMBER}"
)
"""This matches more than `MAX_LISTED_VALUES` numbers between commas, also nested or typed (`1 : i64`)."""


def is_private(key: str, value: str) -> bool:
    """Says whether the value of a setup's option may be a secret."""
    if _SECRET_NAME.search(key):
        return True
    # Any environment variable may be one, unless it is empty, a number, or known to tune a runtime.
    if not key.startswith("env.") or not value or re.fullmatch(_NUMBER, value):
        return False
    return not _RUNTIME_VARIABLE.fullmatch(key.removeprefix("env."))


def without_folders(setting: str) -> str:
    """Cuts the absolute paths in an option's value down to their last part: the rest says who ran it."""
    # A value such as that of XLA_FLAGS holds several flags, and no path reaches from one into the next.
    flags = re.split(r"( +(?=-))", setting)
    return "".join(_FOLDERS_IN_SETTING.sub(".../", flag) for flag in flags)


def shareable_value(key: str, value: str) -> str:
    """Returns the value of a setup's option, as a shared file may have it."""
    return HIDDEN if is_private(key, value) else without_folders(value)


def without_file_folders(text: str) -> str:
    """Cuts the absolute paths of files, in any text of a model's, down to the files' names.

    A path is known by the ending of its file, since the name of a node can look like one: `/layer.0/MatMul`.
    """
    if "." not in text or ("/" not in text and "\\" not in text):  # Most names are spared the patterns.
        return text
    text = _POSIX_FOLDERS.sub("", text)
    if _WINDOWS_FOLDERS.search(text):
        text = re.sub(f"[A-Za-z]{_WINDOWS_FOLDERS.pattern}", "", text)
    return text


def without_paths(name: str) -> str:
    """Cuts any path in an event's name down to its end. It would also cut the name of a node."""
    return _USUAL_FOLDERS.sub("", without_file_folders(name))


def shareable_message(text: str) -> str:
    """Returns a note or an error without this machine's folders, and without values that it may quote."""
    text = without_file_folders(text)
    text = _ANY_FOLDERS.sub(_elide_real_folders, text)
    return without_long_lists(text)


def without_long_lists(text: str) -> str:
    """Returns a text without any list of numbers that is long enough to be weights."""
    return _LONG_LIST.sub("...", text)


def _elide_real_folders(match: re.Match[str]) -> str:
    """Returns `.../` for a path's folders, and the match itself for what is only the scope of a node."""
    path = match[0]
    top_folder = "/".join(path.split("/")[:2])
    if _HOME_OR_DRIVE.match(path) or os.path.isdir(top_folder):  # noqa: PTH112
        return ".../"
    return path


def told_apart(path: Path, other: Path) -> str | None:
    """Returns a file's name with the one folder that tells it from another's, such as `base/model.onnx`.

    It is None if both are one path. A home folder is `~`, since its name says who ran the command.
    """
    path, other = Path(os.path.abspath(path)), Path(os.path.abspath(other))  # noqa: PTH100  (links stay)
    if path == other:
        return None
    if path.name != other.name:
        return path.name
    for depth, folder in enumerate(path.parents):
        if depth >= len(other.parents) or folder.name != other.parents[depth].name:
            name = "~" if folder == Path.home() else folder.name
            return f"{name}/{'.../' if depth else ''}{path.name}"
    return None
