"""Collects where Dynamo broke a graph or compiled a function again, and why."""

from __future__ import annotations

import re
from typing import Any

from . import private
from .line_trace import new_frame

_MAX_REASON_CHARACTERS = 200
_COMPARED_VALUE = re.compile(r"== (?!-?\d{1,6}$|True$|False$).*")
"""A guard may compare with a value of the inputs, which a capture must not hold. A small count is kept."""
_PLACE_OF_GUARD = re.compile(r"# (\S+\.py):(\d+) in (\w+)")


def _short_reason(text: str) -> str:
    """Returns the first line that says something. Dynamo adds an explanation, hints and a link."""
    lines = [line.strip() for line in str(text).splitlines()]
    telling = [line for line in lines if line and "graph break" not in line.lower()]
    return (telling or [""])[0][:_MAX_REASON_CHARACTERS]


class Interruptions:
    """Watches Dynamo from its creation on."""

    def __init__(self) -> None:
        self.breaks: list[dict[str, Any]] = []
        private.before(private.LOG_BREAK, self._on_break)

    def _on_break(self, translator: Any, *args: Any, **kwargs: Any) -> None:
        error = kwargs.get("exc", args[-1] if args else None)
        if getattr(error, "logged", False):
            return
        # The break may lie in a function that Dynamo was inlining, whose frames only the exception has.
        stack = getattr(error, "real_stack", None) or private.frames_of_translator(translator)
        frames = [new_frame(frame.filename, frame.lineno, frame.name) for frame in stack]
        reason = kwargs.get("reason") or (args[1] if len(args) > 1 else error)
        self.breaks.append({"frames": frames, "reason": _short_reason(str(reason))})

    def recompiles(self) -> list[dict[str, Any]]:
        """Returns each function that was compiled again, with the guard that failed first."""
        recompiles = []
        for code, failures in (private.find(private.GUARD_FAILURES) or {}).items():
            if not failures:
                continue
            # Each failure starts with the id of the compiled code whose guard it was.
            count = len({str(failure).partition(":")[0] for failure in failures}) + 1
            reason = _short_reason(failures[0])
            frame = new_frame(code.co_filename, code.co_firstlineno, code.co_name)
            place = _PLACE_OF_GUARD.search(str(failures[0]).partition("\n")[0])
            if place and code.co_filename.endswith(place[1]):
                frame = new_frame(code.co_filename, int(place[2]), place[3])
            reason = re.sub(r"^\d+/\d+: ", "", reason.partition("  # ")[0].strip())
            reason = _COMPARED_VALUE.sub("== ...", reason)
            function = new_frame("", 0, code.co_name).function
            recompiles.append({"frames": [frame], "reason": reason, "function": function, "count": count})
        return recompiles
