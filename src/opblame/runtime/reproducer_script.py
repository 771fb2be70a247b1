"""Puts together a script that times a model with nothing but its runtime and numpy.

The script is `script_template.py`, with the functions of a backend's `standalone.py` in the place of `load`,
and with the functions of `arrays.py` that read values.
"""

from collections.abc import Mapping
from pathlib import Path
from pprint import pformat
from typing import NamedTuple

from opblame.model.privacy import shareable_value

_LINE_WIDTH = 100


class Script(NamedTuple):
    """A backend's part of a reproducer's script."""

    file: Path
    """This is the backend's `standalone.py`."""
    settings: Mapping[str, object]
    """Its `load` is given these."""

    def text(self, inputs: str, names: list[str], environment: Mapping[str, str], expected: str) -> str:
        """Returns the whole script. `inputs` and `expected` name .npz files, and `names` the inputs."""
        constants = {
            "ENVIRONMENT": _shareable_environment(environment),
            "INPUTS": inputs,
            "EXPECTED": expected,
            "NAMES": names,
            "SETTINGS": _shareable_setting("", self.settings),
        }
        assignments = "".join(
            f"\n{name} = {pformat(value, width=_LINE_WIDTH, sort_dicts=False)}"
            for name, value in constants.items()
        )

        template = Path(__file__).with_name("script_template.py").read_text(encoding="utf-8")
        imports = template[: template.index("\nfrom opblame")]
        main = template[template.index("\ndef main(") :]
        standalone = self.file.read_text(encoding="utf-8")
        backend_functions = standalone[standalone.index("\ndef load(") :]
        arrays = Path(__file__).with_name("arrays.py").read_text(encoding="utf-8")
        array_functions = arrays[arrays.index("\ndef ") : arrays.index("\ndef save_values(")]
        return f"{imports}{assignments}\n\n{backend_functions}\n{array_functions}{main}"


def _shareable_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Leaves out each variable that holds a secret or a folder."""
    return {
        name: value for name, value in environment.items() if shareable_value(f"env.{name}", value) == value
    }


def _shareable_setting(key: str, setting: object) -> object:
    """Returns a setting without secrets and folders, at any depth."""
    if isinstance(setting, Mapping):
        return {name: _shareable_setting(name, value) for name, value in setting.items()}
    if isinstance(setting, list):
        return [_shareable_setting(key, value) for value in setting]
    if isinstance(setting, str):
        return shareable_value(key, setting)
    return setting
