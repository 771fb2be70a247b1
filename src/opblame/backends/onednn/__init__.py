"""oneDNN inside any program of the user's, known by its verbose log."""

from opblame.backends.protocol import Program, Watcher
from opblame.model.log import Log


def _watch(program: Program) -> tuple[Log, int]:
    from opblame.backends.onednn.watch import watch

    return watch(program)


WATCHER = Watcher("onednn", _watch)
