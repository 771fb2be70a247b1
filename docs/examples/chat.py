"""Continues a short and a long prompt with an ONNX decoder from Optimum: python chat.py MODEL"""

import sys

import numpy as np
import onnxruntime as ort

NEW_TOKENS = 64

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(sys.argv[1], options)
pasts = [value for value in session.get_inputs() if value.name.startswith("past")]


def generate(prompt):
    cache = [np.zeros((1, past.shape[1], 0, past.shape[3]), np.float32) for past in pasts]
    tokens = list(prompt)
    new = tokens[:]
    for _ in range(NEW_TOKENS):
        feed = {past.name: values for past, values in zip(pasts, cache, strict=True)}
        feed["input_ids"] = np.array([new])
        feed["attention_mask"] = np.ones((1, len(tokens)), np.int64)
        feed["position_ids"] = np.arange(len(tokens) - len(new), len(tokens))[None]
        logits, *cache = session.run(None, feed)
        new = [int(logits[0, -1].argmax())]
        tokens += new
    return tokens[len(prompt) :]


for length in (32, 1024):
    generate(np.arange(length) % 40 + 10)  # The time of a token does not depend on the words.
