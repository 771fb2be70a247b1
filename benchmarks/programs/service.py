"""Answers requests of many lengths in a worker thread: it embeds each text, and speaks every tenth.

python service.py MINILM PIPER
"""

import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime as ort
from own_clock import print_result, timed

REQUESTS = 200


def open_session(path):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(path, options)


def main():
    encoder, voice = open_session(sys.argv[1]), open_session(sys.argv[2])
    random = np.random.default_rng(0)

    def answer(number):
        ids = random.integers(1000, 20_000, (1, random.integers(9, 129)))
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        with timed(f"minilm {ids.shape[1]}"):
            (embedding,) = encoder.run(None, feed)
        if number % 10:
            return zlib.crc32(embedding)
        phonemes = random.integers(1, 120, (1, random.integers(17, 65)))
        scales = np.array([0, 1, 0], np.float32)  # Without noise, each run speaks the same.
        with timed(f"piper {phonemes.shape[1]}"):
            (audio,) = voice.run(
                None, {"input": phonemes, "input_lengths": np.array(phonemes.shape[1:]), "scales": scales}
            )
        return zlib.crc32(audio)

    with ThreadPoolExecutor(1) as pool:
        print_result(list(pool.map(answer, range(REQUESTS))))


if __name__ == "__main__":
    main()
