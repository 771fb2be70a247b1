"""Writes a run in other tools' formats. A new format needs a function here and an entry in `FORMATS`."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from opblame.io.outputs import OutputKind
from opblame.model.capture import Capture
from opblame.model.library_log import Log
from opblame.views.exports import model_explorer, pprof, stacks, tables, timeline

Writer = Callable[[Iterable[Capture | Log], list[str]], list[bytes]]
"""A writer takes runs and their notes, to which it may add, and returns the content of each file."""


def _of_one_run(write: Callable[[Capture | Log, list[str]], list[bytes]]) -> Writer:
    return lambda runs, notes: write(next(iter(runs)), notes)


class Format(NamedTuple):
    """Describes one choice of `export --to`."""

    write: Writer
    files: tuple[OutputKind, ...]
    """It writes a file of each of these kinds. A file's default name has its kind's first ending."""
    how: str
    """Tells the user how to read the files, for which `{0}` and `{1}` stand."""
    needs_times: bool = True
    keeps_ranks_apart: bool = False
    """It is given all of several ranks. Any other format would sum them, and is given one."""


FORMATS = {
    "chrome": Format(
        write=timeline.chrome_trace,
        files=(timeline.TRACE,),
        how="Open it in Perfetto, or at chrome://tracing.",
        keeps_ranks_apart=True,
    ),
    "pprof": Format(
        write=_of_one_run(pprof.profile),
        files=(pprof.PPROF,),
        how="Read it: go tool pprof -top {0}",
    ),
    "speedscope": Format(
        write=_of_one_run(stacks.speedscope),
        files=(stacks.SPEEDSCOPE,),
        how="Read it: speedscope {0}",
    ),
    "collapsed": Format(
        write=_of_one_run(stacks.collapsed),
        files=(stacks.COLLAPSED,),
        how="Draw it: flamegraph.pl --countname ns {0} > flames.svg",
    ),
    "model-explorer": Format(
        write=_of_one_run(model_explorer.graph_and_overlay),
        files=(model_explorer.GRAPH_FILE, model_explorer.OVERLAY_FILE),
        how="Open them: model-explorer {0} --node_data_paths {1}",
        needs_times=False,
    ),
    "csv": Format(
        write=tables.csv,
        files=(tables.CSV,),
        how="Each row is one node's part of one launch.",
        keeps_ranks_apart=True,
    ),
    "parquet": Format(
        write=tables.parquet,
        files=(tables.PARQUET,),
        how="Query many at once: SELECT setup, sum(ms) FROM '*.parquet' GROUP BY 1",
        keeps_ranks_apart=True,
    ),
}
