"""A script that times a model with nothing but its runtime and numpy.

It is `script_template.py`, with the functions of a backend's `standalone.py` in the place of `load`, and
with those of `arrays.py` that read.
"""

from collections.abc import Mapping
from pathlib import Path
from pprint import pformat
from typing import NamedTuple

from opblame.model.privacy import shareable_value

_LOAD, _MAIN = "\ndef load(", "\ndef main("


def _shareable(key: str, setting: object) -> object:
    """A setting without secrets and folders, at any depth."""
    if isinstance(setting, Mapping):
        return {name: _shareable(name, value) for name, value in setting.items()}
    if isinstance(setting, list):
        return [_shareable(key, value) for value in setting]
    return shareable_value(key, setting) if isinstance(setting, str) else setting


class Script(NamedTuple):
    file: Path
    """The backend's `standalone.py`."""
    settings: Mapping[str, object]
    """What its `load` is given."""

    def text(self, inputs: str, names: list[str], environment: Mapping[str, str], expected: str) -> str:
        """`inputs` and `expected` name files of arrays. All values stand as Python's own literals."""
        frame = Path(__file__).with_name("script_template.py").read_text(encoding="utf-8")
        values = {
            "ENVIRONMENT": {
                name: value
                for name, value in environment.items()
                if shareable_value(f"env.{name}", value) == value
            },
            "INPUTS": inputs,
            "EXPECTED": expected,
            "NAMES": names,
            "SETTINGS": _shareable("", self.settings),
        }
        arrays = Path(__file__).with_name("arrays.py").read_text(encoding="utf-8")
        own = self.file.read_text(encoding="utf-8")
        return "".join(
            [
                frame[: frame.index("\nfrom opblame")],
                *(
                    f"\n{name} = {pformat(value, width=100, sort_dicts=False)}"
                    for name, value in values.items()
                ),
                "\n\n",
                own[own.index(_LOAD) :],
                "\n",
                arrays[arrays.index("\ndef ") : arrays.index("\ndef save_values(")],
                frame[frame.index(_MAIN) :],
            ]
        )
