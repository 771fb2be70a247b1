"""Calls an object's methods in another Python process, one line of JSON each way."""

import contextlib
import json
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opblame.model.errors import OpblameError, RunError
from opblame.runtime.processes import Processes

_HINT = "run `opblame doctor` to check the installation"


class Failure(RunError):
    """The worker raised an exception that is not one of ours."""

    reason: str


class Worker:
    """The other end is `host.server.serve`."""

    def __init__(
        self, processes: Processes, command: Sequence[str], environment: Mapping[str, str] | None = None
    ) -> None:
        self._processes = processes
        self._unanswered = 0
        self._child = processes.start("the worker", command, talk=True, environment=environment)

    def send(self, method: str, **arguments: Any) -> None:
        """Starts a call, and does not wait for it."""
        assert self._child.process.stdin
        self._unanswered += 1
        with contextlib.suppress(BrokenPipeError):
            self._child.process.stdin.write(json.dumps([method, arguments], default=str).encode() + b"\n")
            self._child.process.stdin.flush()

    def wait(self, what: str, meanwhile: Callable[[], None] | None = None, pause: float = 0.0) -> Any:
        """The result of the last call sent, or the error of the first that failed."""
        self._child.what = what
        lines: list[bytes] = []
        if meanwhile:
            reader = threading.Thread(target=self._read, args=[lines], daemon=True)
            reader.start()
            while reader.is_alive():
                meanwhile()
                reader.join(pause)
        else:
            self._read(lines)
        return [self._result(what, line) for line in lines][-1]

    def call(self, what: str, method: str, **arguments: Any) -> Any:
        self.send(method, **arguments)
        return self.wait(what)

    def close(self) -> None:
        self._child.kill()
        with contextlib.suppress(OSError):
            self._child.process.__exit__(None, None, None)

    def _read(self, lines: list[bytes]) -> None:
        assert self._child.process.stdout
        with contextlib.suppress(ValueError):  # The pipe was closed under us, on the way out.
            while self._unanswered:
                line = self._child.process.stdout.readline()
                # Another environment's start-up code may print before the worker has moved its output.
                if line.startswith(b'{"') or not line:
                    lines.append(line)
                    self._unanswered -= 1

    def _result(self, what: str, line: bytes) -> Any:
        if not line.endswith(b"\n"):
            self._processes.wait(self._child)
            last = self._child.output().strip().rpartition("\n")[2]
            raise RunError(f"{what} failed: {last or 'it ended without a word'}", _HINT)
        reply = json.loads(line)
        if "error" in reply:
            self._processes.check_room(reply["error"][0])
            raise OpblameError(*reply["error"])
        if "failure" in reply:
            kind, text = reply["failure"]
            self._processes.check_room(text)
            failure = Failure(f"{what} failed: {kind}: {' '.join(text.split())[:400]}", _HINT)
            failure.reason = text or kind
            raise failure
        return reply["result"]
