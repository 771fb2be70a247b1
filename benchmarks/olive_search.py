"""Has Olive search for the fastest form of an encoder that keeps a cosine. It prints that model's path.

    PYTHON_WITH_OLIVE benchmarks/olive_search.py MODEL.onnx INPUTS_FOLDER SECONDS MIN_COSINE FOLDER

The search is over Olive's transformer optimiser, on or off, and all options of its dynamic quantiser. A
candidate is judged as `tune` judges one: by its time on one thread, and its lowest cosine on any input. The
sampler is the random one: TPE never returns once few points are left.
"""

import os
import sys
import time
from functools import cache
from pathlib import Path

# Later releases of Olive send a heartbeat before they read their own switch, but none in CI.
os.environ.update(CI="1", OLIVE_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")

import numpy as np
import onnxruntime as ort


def session(path):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(str(path), options)


@cache
def expected():
    start = session(sys.argv[1])
    feeds = [dict(np.load(file)) for file in sorted(Path(sys.argv[2]).glob("*.npz"))]
    return [(feed, start.run(None, feed)[0].ravel()) for feed in feeds]


def evaluate(model, device, execution_providers):
    candidate = session(model.model_path)
    cosines = []
    for feed, wanted in expected():
        got = candidate.run(None, feed)[0].ravel()
        cosines.append(float(got @ wanted / np.linalg.norm(got) / np.linalg.norm(wanted)))
    times = []
    for _ in range(30):
        start = time.perf_counter()
        candidate.run(None, expected()[0][0])
        times.append(time.perf_counter() - start)
    return {"ms": 1e3 * float(np.median(times)), "cosine": min(cosines)}


def main():
    from olive.workflows import run

    model, _, seconds, min_cosine, folder = sys.argv[1:]
    goal = {"type": "threshold", "value": float(min_cosine)}
    metric = {
        "name": "result",
        "type": "custom",
        "sub_types": [
            {"name": "ms", "priority": 1, "higher_is_better": False},
            {"name": "cosine", "priority": 2, "higher_is_better": True, "goal": goal},
        ],
        "user_config": {"user_script": __file__, "evaluate_func": "evaluate"},
    }
    fusions = [
        {"type": "OrtTransformersOptimization", "model_type": "bert", "opt_level": 0},
        {"type": "OnnxPeepholeOptimizer"},
    ]
    output = run(
        {
            "input_model": {"type": "ONNXModel", "model_path": model},
            "evaluators": {"judge": {"metrics": [metric]}},
            "evaluator": "judge",
            "passes": {"optimise": fusions, "quantise": {"type": "OnnxDynamicQuantization"}},
            "search_strategy": {"execution_order": "joint", "sampler": "random", "max_time": int(seconds)},
            "cache_dir": f"{folder}/cache",
            "output_dir": f"{folder}/output",
            "clean_cache": True,
        }
    )
    best = output.get_best_candidate() if output.has_output_model() else None
    print(best.model_path if best else model)


if __name__ == "__main__":
    main()
