"""Calls an object's methods in another Python process, one line of JSON each way."""

import contextlib
import json
import os
import sys
from typing import Any

from opblame.backends.processes import Processes
from opblame.model.errors import OpblameError, RunError


class Worker:
    def __init__(self, processes: Processes, module: str) -> None:
        self._processes = processes
        self._unanswered = 0
        # -P keeps the user's folder off the path, where a file could shadow a package.
        self._child = processes.start("the worker", [sys.executable, "-P", "-m", module], talk=True)

    def send(self, method: str, **arguments: Any) -> None:
        """A call whose result nobody waits for."""
        assert self._child.process.stdin
        self._unanswered += 1
        with contextlib.suppress(BrokenPipeError):
            self._child.process.stdin.write(json.dumps([method, arguments], default=str).encode() + b"\n")
            self._child.process.stdin.flush()

    def call(self, what: str, method: str, **arguments: Any) -> Any:
        assert self._child.process.stdout
        self._child.what = what
        self.send(method, **arguments)
        *_, line = (self._child.process.stdout.readline() for _ in range(self._unanswered))
        self._unanswered = 0
        if not line.endswith(b"\n"):
            self._processes.wait(self._child)
            last = self._child.output().strip().rpartition("\n")[2]
            raise RunError(f"{what} failed: {last}", "run `opblame doctor` to check the installation")
        reply = json.loads(line)
        if "error" in reply:
            self._processes.check_room(reply["error"][0])
            raise OpblameError(*reply["error"])
        return reply["result"]

    def close(self) -> None:
        self._child.process.kill()
        self._child.process.wait()


def serve(handler: object) -> None:
    """The other end. It returns when the caller is gone."""
    # Native libraries print to standard output, so replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        method, arguments = json.loads(line)
        try:
            reply = {"result": getattr(handler, method)(**arguments)}
        except OpblameError as error:
            reply = {"error": [error.message, error.hint]}
        print(json.dumps(reply), file=replies, flush=True)
