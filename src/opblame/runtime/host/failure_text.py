"""Shortens the text of a runtime's exception to the part that tells a user what is wrong."""

import re

_BOILERPLATE = re.compile(
    r"Exception from \S+"
    r"|Check '.*?' failed at \S+"
    r"|\[ONNXRuntimeError\] : \d+ : (?:FAIL : )?"
    r"|Fatal error:"
    r"|Load model from .*? failed:"
    # A place in C++ source: `path/file.cc:12 void ns::Class::method(int) const [with T = float]`.
    r"|\S*/\S+\.(?:cc|cpp|hpp|h):\d+:? "  # The file and the line.
    r"(?:[\w:<>*&]+ ){0,3}?"  # The return type.
    r"[\w:<>~]+\(.*?\)(?: const)?(?: \[with .*?\])?"  # The function, its parameters and template arguments.
)
"""Runtimes put these around the reason."""
_MAX_CHARACTERS = 500


def shortened_failure(text: str) -> str:
    """Leaves out the places in the runtime's source. A long text loses its middle: its end says most."""
    text = " ".join(_BOILERPLATE.sub(" ", text).split())
    if len(text) <= _MAX_CHARACTERS:
        return text
    half = _MAX_CHARACTERS // 2
    return f"{text[:half]} ... {text[-half:]}"
