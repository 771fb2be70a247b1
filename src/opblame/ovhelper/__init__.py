"""Prints, draws and times an `openvino.Model`, with the interface of the `ovhelper.py` script.

Importing it adds `print`, `visualize` and `serialize` to `openvino.Model`. See docs/tools/ovhelper.md.
"""

from opblame.ovhelper._openvino import ov
from opblame.ovhelper._picture import generate_graph, visualize_model
from opblame.ovhelper._running import CPUUsage, fill_tensors_with_random, test_infer_queue
from opblame.ovhelper._text import generate_str, print_model, serialize_model

__all__ = [
    "CPUUsage",
    "fill_tensors_with_random",
    "generate_graph",
    "generate_str",
    "print_model",
    "serialize_model",
    "test_infer_queue",
    "visualize_model",
]

ov.Model.print = print_model
ov.Model.visualize = visualize_model
ov.Model.serialize = serialize_model
