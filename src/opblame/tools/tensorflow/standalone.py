"""TensorFlow in a reproducer's script. See `script.py`."""

import os
from pathlib import Path
from typing import Any

from opblame.runtime.arrays import untagged


def load(folder: Path, inputs: dict[str, Any], settings: dict[str, Any]) -> tuple[str, Any]:
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    import tensorflow as tf

    for library in settings["libraries"]:
        tf.load_op_library(str(folder / library))
    v1, threads = tf.compat.v1, settings["threads"]
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(v1.GraphDef.FromString((folder / settings["graph"]).read_bytes()), name="")
    config = v1.ConfigProto(device_count={"GPU": 0})
    config.intra_op_parallelism_threads, config.inter_op_parallelism_threads = threads or 1, threads or -1
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    session = v1.Session(graph=graph, config=config)
    run = session.make_callable([settings["fetch"], settings["target"]], settings["feed"])
    arrays = list(map(untagged, inputs.values()))

    def infer() -> Any:
        return run(*arrays)[0]

    if settings["restore"]:
        vars(infer)["restore"] = lambda: session.run(settings["restore"])
    return f"TensorFlow {tf.__version__}", infer
