"""Decodes greedily with an export of SmolLM2-135M: on ONNX Runtime, or on OpenVINO if it is an .xml file.

python decode.py MODEL [PROMPT_LENGTH...]
"""

import sys
from pathlib import Path

import numpy as np
from own_clock import print_result, timed
from tokenizers import Tokenizer

NEW_TOKENS = 96
TEXT = "A profiler tells an engineer where the time of a program goes, and a good one also says why. "
HEADS, HEAD_SIZE = 3, 64


class OnnxDecoder:
    def __init__(self, path):
        import onnxruntime as ort

        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = ort.InferenceSession(path, options)
        self.names = [value.name for value in self.session.get_inputs()]
        self.cache_names = [name for name in self.names if name.startswith("past")]
        self.outputs = ["logits", *(name.replace("past_key_values", "present") for name in self.cache_names)]

    def reset(self):
        self.cache = dict.fromkeys(self.cache_names, np.zeros((1, HEADS, 0, HEAD_SIZE), np.float32))

    def step(self, inputs, phase):
        feed = {name: value for name, value in (inputs | self.cache).items() if name in self.names}
        with timed(phase):
            logits, *cache = self.session.run(self.outputs, feed)
        self.cache = dict(zip(self.cache_names, cache, strict=True))
        return logits


class StatefulDecoder:
    def __init__(self, path):
        sys.modules["openvino_telemetry"] = None
        import openvino as ov

        core = ov.Core()
        compiled = core.compile_model(core.read_model(path), "CPU", {"INFERENCE_NUM_THREADS": 1})
        self.request = compiled.create_infer_request()

    def reset(self):
        self.request.reset_state()

    def step(self, inputs, phase):
        with timed(phase):
            return self.request.infer({**inputs, "beam_idx": np.zeros(1, np.int32)})["logits"]


def continuation(decoder, prompt):
    decoder.reset()
    tokens = list(prompt)
    new = prompt
    for _ in range(NEW_TOKENS):
        inputs = {
            "input_ids": np.array([new]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(len(tokens) - len(new), len(tokens))[None],
        }
        logits = decoder.step(inputs, "decode" if len(new) == 1 else "prompt")
        new = [int(logits[0, -1].argmax())]
        tokens += new
    return tokens[len(prompt) :]


def main():
    path = Path(sys.argv[1])
    lengths = [int(word) for word in sys.argv[2:]] or [32, 32, 32]
    text = Tokenizer.from_file(str(path.with_name("tokenizer.json"))).encode(TEXT * 100).ids
    decoder = StatefulDecoder(path) if path.suffix == ".xml" else OnnxDecoder(path)
    print_result([continuation(decoder, text[at : at + length]) for at, length in enumerate(lengths)])


if __name__ == "__main__":
    main()
