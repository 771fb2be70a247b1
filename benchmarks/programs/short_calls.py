"""Makes many calls of one small model, each with other shapes than the last.

python short_calls.py ort|openvino|torch MODEL ROWS COUNT
"""

import sys

import numpy as np
from own_clock import print_result, timed

SHAPES = 16


def load(runtime, path):
    if runtime == "ort":
        import onnxruntime as ort

        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        session = ort.InferenceSession(path, options)
        return lambda x: session.run(None, {"x": x})
    if runtime == "openvino":
        sys.modules["openvino_telemetry"] = None
        import openvino as ov

        return ov.Core().compile_model(path, "CPU", {"INFERENCE_NUM_THREADS": 1})
    import torch

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    layers = [layer for _ in range(8) for layer in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers)
    return lambda x: model(torch.from_numpy(x))


def main():
    runtime, path, rows, count = sys.argv[1:]
    call = load(runtime, path)
    inputs = [np.ones((int(rows) + extra, 256), np.float32) for extra in range(SHAPES)]
    for number in range(int(count)):
        with timed("call"):
            call(inputs[number % SHAPES])
    print_result(None)


if __name__ == "__main__":
    main()
