"""Lays a picture out with the Graphviz that comes in pygraphviz's wheel.

It runs in a process of its own: there it can be stopped, and its warnings about fonts are not the user's.
"""

import subprocess
import sys

from opblame.model.errors import OpblameError

_LAYOUT = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format="svg", prog="dot"))
"""
_PATIENCE = 300


def svg(dot: str) -> str:
    hint = "draw less of it with --max or --scope, or write a .dot file"
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _LAYOUT], input=dot.encode(), capture_output=True, timeout=_PATIENCE
        )
    except subprocess.TimeoutExpired as error:
        raise OpblameError(f"Graphviz did not lay the graph out in {_PATIENCE} s", hint) from error
    if done.returncode or b"</svg>" not in done.stdout:
        why = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {done.returncode}"
        raise OpblameError(f"Graphviz could not lay the graph out: {why[:300]}", hint)
    return done.stdout[done.stdout.index(b"<svg") :].decode()
