"""Gives each row of a comparison the accuracy of the layers in it."""

import math
from collections.abc import Sequence

from opblame.analysis.results.changes import ComparedRow
from opblame.analysis.results.layers import Layer


def _rank(layer: Layer) -> float:
    """A layer that could not be measured alone may be the worst, and then the row's own error is unknown."""
    return -math.inf if layer["own_sqnr_db"] is None else layer["own_sqnr_db"]


def add_accuracy(rows: Sequence[ComparedRow], layers: Sequence[Layer]) -> None:
    """A row has the accumulated figures of its last layer, and the own figures of its worst."""
    position_by_leader = {layer["a_nodes"][0]: at for at, layer in enumerate(layers) if layer["a_nodes"]}
    for row in rows:
        positions = sorted(position_by_leader[name] for name in row["a_nodes"] if name in position_by_leader)
        if not positions:
            continue
        last = layers[positions[-1]]
        worst = min((layers[at] for at in positions), key=_rank)
        row["accuracy"] = {
            "cosine": last["cosine"],
            "sqnr_db": last["sqnr_db"],
            "own_cosine": worst["own_cosine"],
            "own_sqnr_db": worst["own_sqnr_db"],
        }
