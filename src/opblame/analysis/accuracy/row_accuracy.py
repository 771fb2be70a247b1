"""Gives each row of a comparison the accuracy of the layers in it."""

from collections.abc import Sequence

from opblame.analysis.results.changes import ComparedRow
from opblame.analysis.results.layers import Layer


def add_accuracy(rows: Sequence[ComparedRow], layers: Sequence[Layer]) -> None:
    """A row has the accumulated figures of its last layer, and the own figures of its worst."""
    position_by_leader = {layer["a_nodes"][0]: at for at, layer in enumerate(layers) if layer["a_nodes"]}
    for row in rows:
        positions = sorted(position_by_leader[name] for name in row["a_nodes"] if name in position_by_leader)
        if not positions:
            continue
        last = layers[positions[-1]]
        measured = [layers[at] for at in positions if layers[at]["own_sqnr_db"] is not None]
        worst = min(measured, key=lambda layer: layer["own_sqnr_db"] or 0.0, default=last)
        row["accuracy"] = {
            "cosine": last["cosine"],
            "sqnr_db": last["sqnr_db"],
            "own_cosine": worst["own_cosine"],
            "own_sqnr_db": worst["own_sqnr_db"],
        }
