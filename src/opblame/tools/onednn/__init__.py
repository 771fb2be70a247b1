"""oneDNN inside any program of the user's, known by its verbose log."""

from opblame.model.log import Log
from opblame.tools.base.protocol import Program, Watcher


def _watch(program: Program) -> tuple[Log, int]:
    from opblame.tools.onednn.watch import watch

    return watch(program)


WATCHER = Watcher("onednn", _watch)
