"""Runs TensorFlow in a reproducer's script. `runtime/reproducer_script.py` copies `load` into that."""

import os
from pathlib import Path
from typing import Any

from opblame.runtime.arrays import untagged


def load(folder: Path, inputs: dict[str, Any], settings: dict[str, Any]) -> tuple[str, Any]:
    """Loads the graph with no optimisation. Returns the runtime's name, and a function for one inference."""
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    import tensorflow as tf

    v1 = tf.compat.v1
    for library in settings["libraries"]:
        tf.load_op_library(str(folder / library))
    graph_def = v1.GraphDef.FromString((folder / settings["graph"]).read_bytes())
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")

    threads = settings["threads"]
    config = v1.ConfigProto(device_count={"GPU": 0})
    config.intra_op_parallelism_threads = threads or 1
    config.inter_op_parallelism_threads = threads or -1  # A negative number stands for the calling thread.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    session = v1.Session(graph=graph, config=config)
    run = session.make_callable([settings["fetch"], settings["target"]], settings["feed"])
    arrays = [untagged(array) for array in inputs.values()]

    def infer() -> Any:
        results, _ = run(*arrays)
        return results

    if settings["restore"]:  # The timing loop calls `infer.restore` to put the model's state back.
        vars(infer)["restore"] = lambda: session.run(settings["restore"])
    return f"TensorFlow {tf.__version__}", infer
