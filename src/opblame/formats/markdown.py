"""Markdown for a pull request or a bug report, in which a model's names stay text."""

import re

from opblame.model.text import printable


def escaped(text: str) -> str:
    """Numeric references, which no dialect takes for markup, a link or a mention."""
    return re.sub(
        r"[\\`*\[\]<|&~$@#!]|(?<!\w)_|_(?!\w)|(?<=:)/", lambda found: f"&#{ord(found[0])};", printable(text)
    )
