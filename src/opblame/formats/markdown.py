"""Escapes a model's names, so that they stay plain text in a pull request or a bug report."""

import re

from opblame.model.text import printable

_MARKUP = re.compile(
    r"""[\\`*\[\]<|&~$@\#!]
      | (?<!\w)_ | _(?!\w)    # an underscore at the edge of a word
      | (?<=:)/               # the slash that would make a URL
    """,
    re.VERBOSE,
)


def escaped(text: str) -> str:
    """Writes special characters as numeric references, which are never markup, a link or a mention."""
    return _MARKUP.sub(lambda character: f"&#{ord(character[0])};", printable(text))
