"""Lists a model's layers. A layer is a part of the model, with all its repeats."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from opblame.analysis.remembering import once_per_capture
from opblame.analysis.repeats.by_name import fold_by_name, split_numbers
from opblame.analysis.repeats.by_structure import fold_by_structure
from opblame.analysis.repeats.parts import Part, parts_of
from opblame.model.capture import Capture
from opblame.model.compilation import Launch

NO_NODE = "(no node)"
"""The launches that have no node are in a layer of this name."""

LIKE = " like "
"""This stands between a pattern and an example, in the name of a layer that needs one."""


class Layer(NamedTuple):
    """A layer has a name that no other has, with `*` for each index that repeats."""

    name: str
    instances: list[Part]


def _pattern(parts: Sequence[Part]) -> str:
    """Returns the names with `*` for each number that differs, or just `*` if more than that does."""
    if len(parts) == 1:
        return parts[0].name
    words = [split_numbers(part.path) for part in parts]
    if all(each[::2] == words[0][::2] for each in words):
        return "".join(column[0] if len(set(column)) == 1 else "*" for column in zip(*words, strict=True))
    return "*"


def _named(folded: Sequence[list[Part]]) -> list[Layer]:
    """A pattern that would stand for several layers, or that says nothing, gets an example."""
    patterns = [_pattern(parts) for parts in folded]
    counts = Counter(patterns)
    last_steps = [parts[0].name.rpartition("/")[2] for parts in folded]
    counts_with_last_step = Counter(zip(patterns, last_steps, strict=True))
    layers = []
    for pattern, last_step, parts in zip(patterns, last_steps, folded, strict=True):
        first = parts[0]
        if len(parts) > 1 and (counts[pattern] > 1 or pattern == "*" or first.is_serial):
            example = last_step if counts_with_last_step[pattern, last_step] == 1 else first.name
            layers.append(Layer(f"{pattern}{LIKE}{example}", parts))
        elif counts[pattern] > 1 and not first.is_scope:
            layers.append(Layer(f"{pattern} ({first.type})", parts))
        else:
            layers.append(Layer(pattern, parts))
    return layers


class Layers:
    """Holds the layers of a capture. A launch belongs to that of its leading node."""

    def __init__(self, capture: Capture) -> None:
        parts = parts_of(capture)
        by_name = fold_by_name(part for part in parts if not part.is_serial)
        left = [
            *(part for part in parts if part.is_serial),
            *(alone[0] for alone in by_name if len(alone) == 1),
        ]
        folded = [*(repeats for repeats in by_name if len(repeats) > 1), *fold_by_structure(left)]
        self.all = _named([sorted(repeats, key=lambda part: part.nodes[0]) for repeats in folded])
        self._layer_of_node: dict[int, Layer] = {}
        self._part_of_node = {node: part for part in parts for node in part.nodes}
        for layer in self.all:
            self._layer_of_node.update({node: layer for part in layer.instances for node in part.nodes})

    def of_node(self, node: int) -> Layer:
        """Returns the layer that the node is in."""
        return self._layer_of_node[node]

    def instance_of(self, node: int) -> Part:
        """Returns the instance that the node is in."""
        return self._part_of_node[node]

    def name_of_launch(self, launch: Launch) -> str:
        """Returns the name of the launch's layer."""
        return self.of_node(launch.nodes[0]).name if launch.nodes else NO_NODE


@once_per_capture
def layers_of(capture: Capture) -> Layers:
    """Returns the layers."""
    return Layers(capture)


def layer_names(capture: Capture) -> dict[str, str]:
    """Returns the name of each node's layer, by the node's name."""
    layers = layers_of(capture)
    return {node.name: layers.of_node(index).name for index, node in enumerate(capture.nodes)}
