"""Reads Abacus's times: after a header, a line with the name, the type and the milliseconds of each op."""

from copy import deepcopy

from opblame.tools.abacus import TIMES

from opblame.model.graph import Graph, Op
from opblame.model.profile import Profile
from opblame.model.timing import Inference, LaunchTime
from opblame.tools.base.import_steps import read_model


def import_files(files, builder):
    file = files.one(TIMES, "files of times")
    rows = [line.split() for line in file.text().splitlines()[1:]]
    executed = Graph(ops=[Op(name, op_type, [], []) for name, op_type, _ in rows])
    builder.about.model = file.name
    builder.about.setup = "abacus"

    model = read_model(files, builder.about)
    builder.add_source_graph(model or deepcopy(executed))
    builder.add_executed_graph(executed, range(len(rows)), is_source=model is None)

    totals = [LaunchTime(float(ms), calls=1) for _, _, ms in rows]
    total_ms = sum(time.ms for time in totals)
    return Profile(total_ms, totals, [Inference(total_ms, [])])
