"""Parses and checks a setup, which says how to run a model: `BACKEND[==VERSION][,key=value...]`."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from opblame.model.errors import OpblameError
from opblame.model.privacy import HIDDEN, is_private, shareable_value

_ENV_PREFIX = "env."
"""An option whose key starts with this sets an environment variable for the runtime."""
_MIN_SECRET_LENGTH = 6
"""A shorter secret is not hidden in messages, since it would be found in the words of any of them."""
_VERSION = re.compile(r"[0-9]+(\.[0-9]+)*((a|b|rc|\.post|\.dev)[0-9]+)*")
"""This matches one release of a Python package, such as `1.20.1` or `3.2.0rc20250101`."""
_UNESCAPED_COMMA = re.compile(r"(?<!\\),")


def _parse_option(part: str, setup_text: str) -> tuple[str, str]:
    key, equals, value = part.partition("=")
    if not equals or not key.strip():
        raise OpblameError(
            f"setup '{setup_text}': '{part}' is not key=value",
            "write BACKEND,key=value,... and a comma inside a value as \\,",
        )
    return key.strip(), value


@dataclass(frozen=True)
class Setup:
    """A setup is a backend with its options, as the user gives it after `--on`."""

    backend: str
    """This is the name of the backend, such as `ort`."""
    options: tuple[tuple[str, str], ...] = ()
    """These are the keys and values in the order in which they were given. A key may repeat."""
    version: str | None = None
    """The user asked for this release of the runtime. None stands for the one that is installed."""

    @classmethod
    def parse(cls, text: str) -> "Setup":
        """Reads a setup from its text, in which a comma inside a value has a backslash before it."""
        head, *parts = [part.replace("\\,", ",") for part in _UNESCAPED_COMMA.split(text)]
        options = tuple(_parse_option(part, text) for part in parts)
        backend, has_version, version = head.partition("==")
        version = version.strip()
        if has_version and not _VERSION.fullmatch(version):
            raise OpblameError(
                f"setup '{text}': '{version}' is not a version number", "name one release: ort==1.20.1"
            )
        if has_version and any(key == "python" for key, _ in options):
            raise OpblameError(f"setup '{text}' has both a version and python=", "leave one out")
        return cls(backend.strip(), options, version or None)

    def __str__(self) -> str:
        head = f"{self.backend}=={self.version}" if self.version else self.backend
        options = [f"{key}={value}".replace(",", "\\,") for key, value in self.options]
        return ",".join([head, *options])

    def shareable(self) -> str:
        """Returns the setup as text, without secrets and without folders."""
        options = tuple((key, shareable_value(key, value)) for key, value in self.options)
        return str(replace(self, options=options))

    @contextmanager
    def hiding_secrets(self) -> Iterator[None]:
        """Takes the setup's secrets out of any error in the block.

        A runtime may quote its settings in an error, and a capture keeps what it said.
        """
        try:
            yield
        except OpblameError as error:
            error.message = self.without_secrets(error.message)
            raise

    def without_secrets(self, text: str) -> str:
        """Takes the setup's secrets out of a text."""
        for key, value in self.options:
            if is_private(key, value) and len(value) >= _MIN_SECRET_LENGTH:
                text = text.replace(value, HIDDEN)
        return text

    def printable(self) -> str:
        """Returns the setup as text without secrets. It keeps the folders, so that it can be used again."""
        options = tuple((key, HIDDEN if is_private(key, value) else value) for key, value in self.options)
        return str(replace(self, options=options))

    @property
    def files(self) -> list[Path]:
        """Gives the existing files that its values name, as in `run_flag=--parameters=model=weights.irpa`."""
        files = []
        for _, value in self.options:
            for part in re.split("[=@:,]", value):
                # `Path.is_file` would raise for a text that cannot be a file's name.
                if os.path.isfile(part):  # noqa: PTH113
                    files.append(Path(part))
        return files

    def all(self, key: str) -> list[str]:
        """Returns every value that was given for `key`, in order."""
        return [value for name, value in self.options if name == key]

    def get(self, key: str) -> str | None:
        """Returns the last value that was given for `key`, if any was."""
        values = self.all(key)
        return values[-1] if values else None

    def choice(self, key: str, *choices: str) -> str:
        """Returns the value of `key`, which must be one of the choices, and is the first by default."""
        value = self.get(key)
        if value is not None and value not in choices:
            raise OpblameError(f"setup: {key}={value} is not known", f"use one of: {', '.join(choices)}")
        return value or choices[0]

    def count(self, key: str) -> int | None:
        """Returns the value of `key`, which must be a positive whole number, or None if it was not given."""
        value = self.get(key)
        if value is None:
            return None
        if not value.isdecimal() or int(value) == 0:
            raise OpblameError(f"setup: {key}={value} is not a positive whole number", f"write {key}=1")
        return int(value)

    @property
    def environment(self) -> dict[str, str]:
        """Gives the environment variables that its `env.NAME=value` options set."""
        return {
            key.removeprefix(_ENV_PREFIX): value for key, value in self.options if key.startswith(_ENV_PREFIX)
        }

    def libraries(self) -> list[str]:
        """Returns the absolute paths of the libraries of custom ops, which must exist."""
        paths = [os.path.expanduser(given) for given in self.all("library")]  # noqa: PTH111
        for path in paths:
            if not os.path.isfile(path):  # noqa: PTH113
                raise OpblameError(
                    f"setup: library={path} is not a file", "name the library of the custom ops"
                )
        return [str(Path(path).absolute()) for path in paths]

    def allow(self, keys: Collection[str], native: str = "", described: str = "") -> dict[str, str]:
        """Refuses any option that the backend does not have, and returns those of the runtime itself.

        The backend has `keys` and `env.NAME`. The runtime's own options are those that match the regular
        expression `native`, and a hint calls them `described`.
        """
        native_options = {}
        for key, value in self.options:
            sets_variable = key.startswith(_ENV_PREFIX) and key != _ENV_PREFIX
            if key in keys or sets_variable:
                continue
            if not re.fullmatch(native, key):
                hint = f"its options are: {', '.join(keys)}, env.NAME"
                if described:
                    hint += f", and {described}"
                raise OpblameError(f"setup: {self.backend} has no option '{key}'", hint)
            native_options[key] = value
        return native_options
