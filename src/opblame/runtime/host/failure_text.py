"""Shortens the text of a runtime's exception to the part that tells a user what is wrong."""

import re
from collections.abc import Sequence

_SOURCE_PLACE = (
    r"\S*/\S+\.(?:cc|cpp|hpp|h):\d+:? "  # The file and the line.
    r"(?:[\w:<>*&]+ ){0,3}?"  # The return type.
    r"[\w:<>~]+\(.*?\)(?: const)?(?: \[with .*?\])?"  # The function, its parameters and template arguments.
)
"""This matches a place in C++, as in `path/file.cc:12 void ns::Class::method(int) const [with T = float]`."""
_MAX_CHARACTERS = 500


def shortened_failure(text: str, boilerplate: Sequence[str]) -> str:
    """Leaves out the places in the runtime's source, and whatever the patterns in `boilerplate` match.

    A long text loses its middle, since its end says most.
    """
    text = " ".join(re.sub("|".join([*boilerplate, _SOURCE_PLACE]), " ", text).split())
    if len(text) <= _MAX_CHARACTERS:
        return text
    half = _MAX_CHARACTERS // 2
    return f"{text[:half]} ... {text[-half:]}"
