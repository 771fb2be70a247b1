"""Wraps a runtime's methods so that the program cannot tell: same arguments, results and exceptions."""

from __future__ import annotations

import functools
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

from .log_layout import LOADING_NS

if TYPE_CHECKING:
    from collections.abc import Callable

    from .recorder import Recorder


def hide_own_frame(error: BaseException) -> None:
    """Takes the wrapper that has caught the error out of its traceback."""
    if error.__traceback__:
        error.__traceback__ = error.__traceback__.tb_next


class Patcher:
    """Each observer is given the method's arguments. A method that this release lacks is passed over."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def around(
        self,
        owner: Any,
        name: str,
        before: Callable[..., Any] | None = None,
        succeeded: Callable[..., None] | None = None,
        failed: Callable[[Any], None] | None = None,
    ) -> None:
        """Calls `before`, then the method, and then one of the other two with what `before` returned.

        `succeeded` is also given the start, the end, the method's result, and its arguments.
        """
        original = getattr(owner, name, None)
        if original is None:
            return
        attempt = self._recorder.attempt

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            state = attempt(before, *args, **kwargs) if before else None
            start = perf_counter_ns()
            try:
                result = original(*args, **kwargs)
            except BaseException as error:
                if failed and state is not None:
                    attempt(failed, state)
                hide_own_frame(error)
                raise
            if succeeded:
                attempt(succeeded, state, start, perf_counter_ns(), result, args, kwargs)
            return result

        setattr(owner, name, wrapper)

    def after(self, owner: Any, name: str, observe: Callable[..., None]) -> None:
        """Shows `observe` the result of each call that succeeds, followed by its arguments."""

        def succeeded(_: Any, start: int, end: int, result: Any, args: Any, kwargs: Any) -> None:
            observe(result, *args, **kwargs)

        self.around(owner, name, succeeded=succeeded)

    def loading(self, owner: Any, name: str, observe: Callable[..., None]) -> None:
        """Does what `after` does, for a method that loads a model. The time of both is counted."""

        def succeeded(_: Any, start: int, end: int, result: Any, args: Any, kwargs: Any) -> None:
            self._recorder.count(LOADING_NS, end - start)
            observe(result, *args, **kwargs)
            self._recorder.add_hook_time(perf_counter_ns() - end)

        self.around(owner, name, succeeded=succeeded)

    def inference(self, owner: Any, name: str, begin: Callable[..., Any]) -> None:
        """Logs each call of a method that runs a model. `begin` returns the `Call`, or None."""

        def succeeded(call: Any, start: int, end: int, *_: Any) -> None:
            if call is not None:
                call.finish(start, end)

        self.around(owner, name, begin, succeeded, lambda call: call.fail())
