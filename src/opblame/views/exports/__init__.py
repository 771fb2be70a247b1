"""A run in other tools' formats. A new one is a function here and a line in `FORMATS`."""

from collections.abc import Callable
from typing import NamedTuple

from opblame.model.capture import Capture
from opblame.model.log import Log
from opblame.views.exports import model_explorer, stacks, tables, timeline

Writer = Callable[[Capture | Log, list[str]], list[bytes]]
"""Takes a run and a list for notes, and gives the content of each file."""


class Format(NamedTuple):
    write: Writer
    endings: tuple[str, ...]
    """Of each file's name."""
    how: str
    """To read it. `{0}` and `{1}` stand for the files."""
    needs_times: bool = True


FORMATS = {
    "chrome": Format(timeline.chrome_trace, (".trace.json",), "Open it in Perfetto, or at chrome://tracing."),
    "pprof": Format(stacks.pprof, (".pb.gz",), "Read it: go tool pprof -top {0}"),
    "speedscope": Format(stacks.speedscope, (".speedscope.json",), "Read it: speedscope {0}"),
    "collapsed": Format(
        stacks.collapsed, (".folded",), "Draw it: flamegraph.pl --countname ns {0} > flames.svg"
    ),
    "model-explorer": Format(
        model_explorer.graph_and_overlay,
        (".graph.json", ".overlay.json"),
        "Open them: model-explorer {0} --node_data_paths {1}",
        False,
    ),
    "csv": Format(tables.csv, (".csv",), "Each row is one node's part of one launch."),
    "parquet": Format(
        tables.parquet, (".parquet",), "Query many at once: SELECT setup, sum(ms) FROM '*.parquet' GROUP BY 1"
    ),
}
