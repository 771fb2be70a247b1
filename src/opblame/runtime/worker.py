"""Calls an object's methods in another Python process, with one line of JSON each way."""

import contextlib
import json
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opblame.model.errors import OpblameError, RunError
from opblame.runtime.processes import Processes

_HINT = "run `opblame doctor` to check the installation"
_MAX_EXCEPTION_CHARACTERS = 400


class Failure(RunError):
    """The worker raised an exception that is not one of ours."""

    def __init__(self, message: str, hint: str = "", reason: str = "") -> None:
        super().__init__(message, hint)
        self.reason = reason
        """The whole text of that exception, or the name of its type if it has no text."""


class Worker:
    """The caller's end of the connection. The other end is `host.server.serve`."""

    def __init__(
        self, processes: Processes, command: Sequence[str], environment: Mapping[str, str] | None = None
    ) -> None:
        self._processes = processes
        self._unanswered_calls = 0
        self._child = processes.start("the worker", command, with_pipes=True, environment=environment)

    def send(self, method: str, **arguments: Any) -> None:
        """Starts a call, and does not wait for it."""
        pipe = self._child.process.stdin
        assert pipe
        self._unanswered_calls += 1
        with contextlib.suppress(BrokenPipeError):  # `wait` says why the worker is gone.
            pipe.write(json.dumps([method, arguments], default=str).encode() + b"\n")
            pipe.flush()

    def wait(self, what: str, meanwhile: Callable[[], None] | None = None, pause: float = 0.0) -> Any:
        """Returns the result of the last call sent, or raises the error of the first that failed.

        `what` names the work in an error. `meanwhile` is called every `pause` seconds until the replies come.
        """
        self._child.what = what
        replies: list[bytes] = []
        if meanwhile:
            reader = threading.Thread(target=self._read_replies, args=[replies], daemon=True)
            reader.start()
            while reader.is_alive():
                meanwhile()
                reader.join(pause)
        else:
            self._read_replies(replies)
        results = [self._parse_reply(what, reply) for reply in replies]
        return results[-1]

    def call(self, what: str, method: str, **arguments: Any) -> Any:
        """Makes a call and returns its result. `what` names the work in an error."""
        self.send(method, **arguments)
        return self.wait(what)

    def close(self) -> None:
        """Ends the worker's process."""
        self._child.kill()
        self._child.reap()

    def _read_replies(self, replies: list[bytes]) -> None:
        """Appends a line for each unanswered call. The line is empty if the worker has ended."""
        pipe = self._child.process.stdout
        assert pipe
        with contextlib.suppress(ValueError):  # The pipe was closed under us, on the way out.
            while self._unanswered_calls:
                line = pipe.readline()
                # Another environment's start-up code may print before the worker has moved its output.
                if line.startswith(b'{"') or not line:
                    replies.append(line)
                    self._unanswered_calls -= 1

    def _parse_reply(self, what: str, line: bytes) -> Any:
        """Returns the result in a reply, or raises the error in it."""
        if not line.endswith(b"\n"):  # The worker has ended.
            self._processes.wait(self._child)
            last_line = self._child.output().strip().rpartition("\n")[2]
            raise RunError(f"{what} failed: {last_line or 'it ended without a message'}", _HINT)
        reply = json.loads(line)
        if "error" in reply:
            message, hint = reply["error"]
            self._processes.check_room(message)
            raise OpblameError(message, hint)
        if "failure" in reply:
            exception_type, text = reply["failure"]
            self._processes.check_room(text)
            summary = " ".join(text.split())[:_MAX_EXCEPTION_CHARACTERS]
            raise Failure(f"{what} failed: {exception_type}: {summary}", _HINT, reason=text or exception_type)
        return reply["result"]
