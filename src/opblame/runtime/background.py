"""Runs one of opblame's own generators in another process, so that it and its consumer each have a core.

Each item is pickled into a file, since a pipe holds too little for one side to get ahead of the other. The
pipes carry only a byte for each file that is ready, and one back for each that has been read.
"""

import gc
import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from opblame.model.errors import OpblameError
from opblame.runtime.processes import Processes

Item = TypeVar("Item")

_MAX_BYTES_AHEAD = 128 << 20
_MAX_FILES_AHEAD = 1000
_READY = b"\0"
"""No start-up code of an environment prints this."""
_JOB = "job"


class _End(NamedTuple):
    """This follows the last item, with the exception that the generator raised, if it did."""

    error: Exception | None


def has_spare_core() -> bool:
    """Says whether this process may use more than one core."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return (cores or 1) > 1


def in_background(what: str, generate: Callable[[], Iterator[Item]]) -> Generator[Item, None, None]:
    """Yields what `generate` does, and raises what it raises. Close the iterator if it is not read out.

    `generate` and its items must be fit for pickling. `what` names the work in an error.
    """
    # The child must find the same opblame, even if a notebook has added that to its path.
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    with Processes(environment, timeout=None) as processes:
        (processes.folder / _JOB).write_bytes(pickle.dumps(generate))
        command = [sys.executable, "-P", "-c", f"import {__name__} as b; b.serve()", str(processes.folder)]
        child = processes.start(what, command, with_pipes=True)
        assert child.process.stdin
        assert child.process.stdout
        for number in count():
            while (signal := child.process.stdout.read(1)) != _READY:
                if not signal:
                    processes.wait(child)
                    last_line = child.output().strip().rpartition("\n")[2]
                    raise OpblameError(f"{what} failed: {last_line}", "run `opblame doctor`")
            file = processes.folder / str(number)
            item = pickle.loads(file.read_bytes())
            file.unlink()
            if isinstance(item, _End):
                if item.error:
                    raise item.error
                return
            with suppress(BrokenPipeError):  # The child has written its last file, and ended.
                os.write(child.process.stdin.fileno(), _READY)
            yield item


def _items_and_end(generate: Callable[[], Iterator[Any]]) -> Iterator[Any]:
    try:
        yield from generate()
    except Exception as error:
        yield _End(error)
    else:
        yield _End(None)


def serve() -> None:
    """This is the child's end. Its argument is the folder that both share."""
    gc.disable()
    folder = Path(sys.argv[1])
    unread_sizes: deque[int] = deque()
    for number, item in enumerate(_items_and_end(pickle.loads((folder / _JOB).read_bytes()))):
        unread_sizes.append((folder / str(number)).write_bytes(pickle.dumps(item, pickle.HIGHEST_PROTOCOL)))
        os.write(sys.stdout.fileno(), _READY)
        # The number of files is limited too, so that neither pipe ever fills up.
        while sum(unread_sizes) > _MAX_BYTES_AHEAD or len(unread_sizes) > _MAX_FILES_AHEAD:
            os.read(sys.stdin.fileno(), 1)
            unread_sizes.popleft()
