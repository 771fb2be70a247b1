"""Puts the script, the style and the data into one file. The data is packed, so no name is ever markup."""

import base64
import hashlib
import html
import json
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.resources import files
from typing import Self

import msgspec

from opblame.io.outputs import OutputKind, starts_like
from opblame.model.text import printable

_COMPRESSION_LEVEL = 5
_GZIP_WBITS = 31
"""With this value, zlib writes the gzip format."""

PAGE = OutputKind(
    "page", starts_like(rb'<!doctype html>.{,500}<title>[^<]* - opblame</title><link rel="icon"')
)


def _plain(value: object) -> str | float:
    """Converts an alarm or one of numpy's floats, which the encoder does not take."""
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, float):
        return float(value)
    raise TypeError(type(value))


def _as_json(data: object) -> bytes:
    try:
        return msgspec.json.encode(data, enc_hook=_plain)
    except UnicodeEncodeError:  # A name from a trace may have half of a surrogate pair.
        return json.dumps(data, separators=(",", ":")).encode()


def _pack(data: bytes) -> str:
    """Returns the bytes gzipped, in base64."""
    return base64.b64encode(zlib.compress(data, _COMPRESSION_LEVEL, _GZIP_WBITS)).decode()


def _read_asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _security_policy(script: str) -> str:
    """Returns a policy under which the page can load nothing, and run only this script."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:"


class Document:
    """Collects the page's data in parts, each of which the page unpacks when a view first needs it.

    Another thread packs the parts while more are added. It stops when the `with` block ends.
    """

    def __init__(self) -> None:
        self._packer = ThreadPoolExecutor(max_workers=1)
        self._parts: list[Future[str]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._packer.shutdown(cancel_futures=True)

    def add(self, data: object) -> int:
        """Adds a part, and returns its number. The page starts from the last part."""
        self._parts.append(self._packer.submit(_pack, _as_json(data)))
        return len(self._parts) - 1

    def text(self, title: str) -> str:
        """Returns the whole HTML file."""
        # The minifier leaves a NUL raw in a string, and HTML has no NUL.
        script = _read_asset("report.js").replace("\0", "\\x00")
        style = _read_asset("report.css")
        return "\n".join(
            [
                '<!doctype html><html lang="en"><head><meta charset="utf-8">',
                f'<meta http-equiv="Content-Security-Policy" content="{_security_policy(script)}">',
                '<meta name="viewport" content="width=device-width, initial-scale=1">',
                f'<title>{html.escape(printable(title))}</title><link rel="icon" href="data:,">',
                f'<style>{style}</style></head><body><div id="app">',
                '<p class="blank">This report needs JavaScript. If that is on, the file is loading, or is '
                "cut off.</p></div>",
                *(f'<script type="text/plain" class="part">{part.result()}</script>' for part in self._parts),
                f"<script>{script}</script></body></html>\n",
            ]
        )
