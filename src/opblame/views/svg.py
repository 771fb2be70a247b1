"""Lays a picture out with the Graphviz that comes in pygraphviz's wheel.

It runs in a process of its own: there it can be stopped, and its warnings about fonts are not the user's.
"""

import subprocess
import sys

from opblame.model.errors import OpblameError

_LAYOUT_SCRIPT = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format="svg", prog="dot"))
"""
_TIMEOUT_SECONDS = 300
_MAX_REASON_LENGTH = 300
_HINT = "draw less of it with --max or --scope, or write a .dot file"


def render_svg(dot: str) -> str:
    """Returns the `<svg>` element for a graph in Graphviz's language."""
    try:
        process = subprocess.run(
            [sys.executable, "-P", "-c", _LAYOUT_SCRIPT],
            input=dot.encode(),
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise OpblameError(f"Graphviz did not lay the graph out in {_TIMEOUT_SECONDS} s", _HINT) from error
    if process.returncode or b"</svg>" not in process.stdout:
        last_error_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        reason = last_error_line[:_MAX_REASON_LENGTH] or f"status {process.returncode}"
        raise OpblameError(f"Graphviz could not lay the graph out: {reason}", _HINT)
    return process.stdout[process.stdout.index(b"<svg") :].decode()
