"""Where to run: `BACKEND[==VERSION][,key=value...]`."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from opblame.model.errors import OpblameError
from opblame.model.privacy import (
    HIDDEN,
    is_private,
    shareable_value,
)

_ENV = "env."
_SHORTEST_SECRET = 6
"""A shorter value would be found in the words of any message."""
_VERSION = re.compile(r"[0-9]+(\.[0-9]+)*((a|b|rc|\.post|\.dev)[0-9]+)*")


@dataclass(frozen=True)
class Setup:
    backend: str
    options: tuple[tuple[str, str], ...] = ()
    version: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Setup":
        backend, *parts = (part.replace("\\,", ",") for part in re.split(r"(?<!\\),", text))
        options = []
        for part in parts:
            key, equals, value = part.partition("=")
            if not equals or not key.strip():
                raise OpblameError(
                    f"setup '{text}': '{part}' is not key=value",
                    "write BACKEND,key=value,... and a comma inside a value as \\,",
                )
            options.append((key.strip(), value))
        name, pinned, version = (part.strip() for part in backend.partition("=="))
        if pinned and not _VERSION.fullmatch(version):
            raise OpblameError(f"setup '{text}': '{version}' is no version", "name one release: ort==1.20.1")
        if pinned and any(key == "python" for key, _ in options):
            raise OpblameError(f"setup '{text}' has both a version and python=", "leave one out")
        return cls(name, tuple(options), version or None)

    def __str__(self) -> str:
        options = (f"{key}={value}".replace(",", "\\,") for key, value in self.options)
        return ",".join([self.backend + (f"=={self.version}" if self.version else ""), *options])

    def shareable(self) -> str:
        """As text without secrets and without folders."""
        options = tuple((key, shareable_value(key, value)) for key, value in self.options)
        return str(replace(self, options=options))

    @contextmanager
    def hiding_secrets(self) -> Iterator[None]:
        """Takes them out of an error: a runtime may quote its settings, and a capture keeps what it said."""
        try:
            yield
        except OpblameError as error:
            for key, value in self.options:
                if is_private(key, value) and len(value) >= _SHORTEST_SECRET:
                    error.message = error.message.replace(value, HIDDEN)
            raise

    @property
    def files(self) -> list[Path]:
        """Whatever in its values could name a file, such as in `run_flag=--parameters=model=weights.irpa`."""
        parts = (part for _, value in self.options for part in re.split("[=@:,]", value))
        return [Path(part) for part in parts if os.path.isfile(part)]  # noqa: PTH113  (it raises on no name)

    def all(self, key: str) -> list[str]:
        return [value for name, value in self.options if name == key]

    def get(self, key: str) -> str | None:
        values = self.all(key)
        return values[-1] if values else None

    def choice(self, key: str, *choices: str) -> str:
        """The value of `key`, which defaults to the first choice."""
        value = self.get(key)
        if value is not None and value not in choices:
            raise OpblameError(f"setup: {key}={value} is not known", f"use one of: {', '.join(choices)}")
        return value or choices[0]

    def count(self, key: str) -> int | None:
        value = self.get(key)
        if value is not None and not (value.isdecimal() and int(value) > 0):
            raise OpblameError(f"setup: {key}={value} is not a positive whole number", f"write {key}=1")
        return None if value is None else int(value)

    @property
    def environment(self) -> dict[str, str]:
        return {key.removeprefix(_ENV): value for key, value in self.options if key.startswith(_ENV)}

    def libraries(self) -> list[str]:
        """The absolute paths of the libraries of custom ops."""
        paths = [os.path.expanduser(given) for given in self.all("library")]  # noqa: PTH111
        for path in paths:
            if not os.path.isfile(path):  # noqa: PTH113
                raise OpblameError(f"setup: library={path} is no file", "name the library of the custom ops")
        return [str(Path(path).absolute()) for path in paths]

    def allow(self, keys: Collection[str], native: str = "", described: str = "") -> dict[str, str]:
        """Refuses any other option, but for the runtime's own, which match `native` and are returned."""
        found = {}
        for key, value in self.options:
            if key in keys or (key.startswith(_ENV) and key != _ENV):
                continue
            if not re.fullmatch(native, key):
                raise OpblameError(
                    f"setup: {self.backend} has no option '{key}'",
                    f"its options are: {', '.join(keys)}, env.NAME{described and f', and {described}'}",
                )
            found[key] = value
        return found
