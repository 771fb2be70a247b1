"""An experiment may have any number of sides."""

from contextlib import ExitStack

import numpy as np
import pytest
from support import model, node, saved, tensor

from opblame.experiment.request import Request
from opblame.experiment.rounds import Limit, run_rounds
from opblame.experiment.sides import record_sides


def chain_of_sines(path, length):
    nodes = [node("Sin", f"t{index}", f"t{index + 1}", f"sin{index}") for index in range(length)]
    return saved(model(nodes, [tensor("t0", [64])], [tensor(f"t{length}", [64])]), path)


@pytest.mark.runtime
def test_three_sides_take_the_same_turns_and_keep_their_order(tmp_path):
    lengths = [3, 1, 2]
    requests = [
        Request(chain_of_sines(tmp_path / f"{length}.onnx", length), "ort,threads=1", seed=length)
        for length in lengths
    ]
    with ExitStack() as stack:
        sides = record_sides(requests, stack)
        rounds = list(run_rounds(sides, Limit(rounds=2), lambda step: None))

    assert [side.label for side in sides] == ["A", "B", "C"]
    for side in sides[1:]:
        np.testing.assert_array_equal(side.session.inputs["t0"], sides[0].session.inputs["t0"])
    assert len(rounds) == 2
    for turns in rounds:
        assert [side.launches.shape[1] for side in turns] == lengths
        assert len({len(side.totals) for side in turns}) == 1
        assert len({len(side.plain) for side in turns}) == 1
