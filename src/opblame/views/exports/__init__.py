"""A run in other tools' formats. A new one is a function here and a line in `FORMATS`."""

from collections.abc import Callable
from typing import NamedTuple

from opblame.io.outputs import OutputKind
from opblame.model.capture import Capture
from opblame.model.library_log import Log
from opblame.views.exports import model_explorer, stacks, tables, timeline

Writer = Callable[[Capture | Log, list[str]], list[bytes]]
"""Takes a run and its notes, to which it may add, and gives the content of each file."""


class Format(NamedTuple):
    write: Writer
    files: tuple[OutputKind, ...]
    """The first ending of each is that of its default name."""
    how: str
    """To read it. `{0}` and `{1}` stand for the files."""
    needs_times: bool = True


FORMATS = {
    "chrome": Format(
        timeline.chrome_trace, (timeline.TRACE,), "Open it in Perfetto, or at chrome://tracing."
    ),
    "pprof": Format(stacks.pprof, (stacks.PPROF,), "Read it: go tool pprof -top {0}"),
    "speedscope": Format(stacks.speedscope, (stacks.SPEEDSCOPE,), "Read it: speedscope {0}"),
    "collapsed": Format(
        stacks.collapsed, (stacks.COLLAPSED,), "Draw it: flamegraph.pl --countname ns {0} > flames.svg"
    ),
    "model-explorer": Format(
        model_explorer.graph_and_overlay,
        (model_explorer.GRAPH_FILE, model_explorer.OVERLAY_FILE),
        "Open them: model-explorer {0} --node_data_paths {1}",
        False,
    ),
    "csv": Format(tables.csv, (tables.CSV,), "Each row is one node's part of one launch."),
    "parquet": Format(
        tables.parquet,
        (tables.PARQUET,),
        "Query many at once: SELECT setup, sum(ms) FROM '*.parquet' GROUP BY 1",
    ),
}
