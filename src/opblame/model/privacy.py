"""What is left out of every file that is made to be shared: secrets, folders, and lists of values."""

import os
import re

MOST_VALUES = 16
"""A list of up to this many is a shape or a setting. A longer one may be weights, and is left out whole."""
HIDDEN = "(hidden)"

_RUNTIME_VARIABLE = re.compile(
    r"(OMP|GOMP|KMP|ONEDNN|DNNL|MKLDNN|ZENDNN|MKL|OPENBLAS|TBB|MLAS|ORT|OV|IREE|ONNX_MLIR|XLA|ATEN|MALLOC)_\w+"
    r"|TF_(XLA|ENABLE|DISABLE|NUM|CPP|DETERMINISTIC|ONEDNN|USE)_\w+"
    r"|CUDA_(VISIBLE_DEVICES|MODULE_LOADING|LAUNCH_BLOCKING)|GLIBC_TUNABLES|LD_PRELOAD|LD_LIBRARY_PATH"
)
_SECRET_NAME = re.compile(
    r"(?<![a-z])(token|secret|passw(or)?d|passphrase|(api)?key|credentials?|auth|pin)(?![a-z])", re.IGNORECASE
)
_NUMBER = r"[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?"

_ABSOLUTE_FOLDER = re.compile(r"(?<![^=@:,;\s'\"])(?:~|[A-Za-z]:)?[/\\][^=:,;]*[/\\]")
_WORD = r"[^\s\\/\"'`<>|*?,;:=\[\]{}]++"
_FOLDERS = rf"(?:{_WORD}(?: {_WORD})*+[/\\]++)++"
_FILE = (
    r"(?=[\w.+@~-]*\.(?:pyc?|pyx|ipynb|c|cc|cpp|cxx|cuh?|h|hpp|inc|rs|go|s|o|a|so|dll|dylib|ll|mlir|onnx|xml"
    r"|bin|pb|pbtxt|pt|pth|safetensors|npy|npz|irpa|vmfb|json|csv|txt|log|yaml|dot)(?:\.\d+)*(?![\w/]|\.\w))"
)
# Each starts with a literal, which makes the search through a million lines of IR quick.
_POSIX_FILE = re.compile(rf"/(?<![\w./)\]}}>*#%+-]/)/*+{_FOLDERS}{_FILE}")
_WINDOWS_FOLDERS = re.compile(rf":(?<=\b[A-Za-z]:)[/\\]++{_FOLDERS}{_FILE}")
_ANY_FOLDERS = re.compile(rf"(?<![\w./)\]}}>*#%+-])(?:[A-Za-z]:\\|/)(?:{_WORD}[/\\])++")
_USUAL_FOLDERS = re.compile(
    rf"(?<![\w./])(?:/(?:home|Users|root|tmp|mnt|media|srv|opt|usr|var|scratch|workspace)/|[A-Za-z]:\\)"
    rf"(?:{_WORD}[/\\])*+"
)
_HOMES = re.compile(r"/(home|Users)/|[A-Za-z]:\\")
_LONG_LIST = re.compile(rf"(?<![\w.])(?:{_NUMBER}(?: : \w+)?[\[\] ]*,[\[\] ]*){{{MOST_VALUES},}}+{_NUMBER}")


def is_private(key: str, value: str) -> bool:
    """Whether the value of a setup's option may be a secret."""
    if _SECRET_NAME.search(key):
        return True
    if not key.startswith("env.") or not value or re.fullmatch(_NUMBER, value):
        return False
    return not _RUNTIME_VARIABLE.fullmatch(key.removeprefix("env."))


def without_folders(setting: str) -> str:
    """Cuts the absolute paths in an option's value down to their last part: the rest says who ran it."""
    words = re.split(r"( +(?=-))", setting)  # Such as the flags in XLA_FLAGS.
    return "".join(_ABSOLUTE_FOLDER.sub(".../", word) for word in words)


def shareable_value(key: str, value: str) -> str:
    """The value of a setup's option, as a shared file may have it."""
    return HIDDEN if is_private(key, value) else without_folders(value)


def without_file_folders(text: str) -> str:
    """Cuts the absolute paths of files, in any text of a model's, down to the files' names.

    A path is known by the ending of its file, since the name of a node can look like one: `/layer.0/MatMul`.
    """
    text = _POSIX_FILE.sub("", text)
    if _WINDOWS_FOLDERS.search(text):
        text = re.sub(f"[A-Za-z]{_WINDOWS_FOLDERS.pattern}", "", text)
    return text


def without_paths(name: str) -> str:
    """For the name of an event that is no node of a model: any path in it keeps only its end."""
    return _USUAL_FOLDERS.sub("", without_file_folders(name))


def shareable_message(text: str) -> str:
    """A note or an error, without the folders of this machine and without the values that it may quote."""

    def cut(found: re.Match[str]) -> str:
        is_folder = _HOMES.match(found[0]) or os.path.isdir("/".join(found[0].split("/")[:2]))  # noqa: PTH112
        return ".../" if is_folder else found[0]

    return _LONG_LIST.sub("...", _ANY_FOLDERS.sub(cut, without_file_folders(text)))
