"""Puts the script, the style and the data into one file. The data is packed, so no name is ever markup."""

import base64
import hashlib
import html
import json
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.resources import files
from typing import Self

from opblame.io.outputs import OutputKind, starts_like
from opblame.model.text import printable

_LEVEL, _GZIP = 5, 31

PAGE = OutputKind(
    "page", starts_like(rb'<!doctype html>.{,500}<title>[^<]* - opblame</title><link rel="icon"')
)


def _packed(text: str) -> str:
    return base64.b64encode(zlib.compress(text.encode(), _LEVEL, _GZIP)).decode()


class Document:
    """The page unpacks each part when a view first needs it. Here, another thread packs them meanwhile."""

    def __enter__(self) -> Self:
        self._pool, self._parts = ThreadPoolExecutor(1), list[Future[str]]()
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def add(self, data: object) -> int:
        """Returns the part's number. The last one is where the page starts."""
        text = json.dumps(data, separators=(",", ":"), check_circular=False, allow_nan=False)
        self._parts.append(self._pool.submit(_packed, text))
        return len(self._parts) - 1

    def text(self, title: str) -> str:
        script, style = (
            files(__package__).joinpath(f"report.{kind}").read_text("utf-8") for kind in ("js", "css")
        )
        script = script.replace("\0", "\\x00")  # The minifier leaves it raw in a string, and HTML has no NUL.
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        policy = f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:"
        return "\n".join(
            [
                '<!doctype html><html lang="en"><head><meta charset="utf-8">',
                f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
                '<meta name="viewport" content="width=device-width, initial-scale=1">',
                f'<title>{html.escape(printable(title))}</title><link rel="icon" href="data:,">',
                f'<style>{style}</style></head><body><div id="app">',
                '<p class="blank">This report needs JavaScript. If that is on, the file is loading, or is '
                "cut off.</p></div>",
                *(f'<script type="text/plain" class="part">{part.result()}</script>' for part in self._parts),
                f"<script>{script}</script></body></html>\n",
            ]
        )
