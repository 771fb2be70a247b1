"""Remembers what has been worked out about a capture, for as long as that is open."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from opblame.model.capture import Capture

Result = TypeVar("Result")


def once_per_capture(function: Callable[[Capture], Result]) -> Callable[[Capture], Result]:
    """Caches a function of a finished capture. Its result must not be changed, nor refer to the capture."""
    results: WeakKeyDictionary[Capture, Result] = WeakKeyDictionary()

    @wraps(function)
    def remembering(capture: Capture) -> Result:
        if capture not in results:
            results[capture] = function(capture)
        return results[capture]

    return remembering
