"""Runs the lines of Python that `tune` printed, without opblame. It prints a typical inference's ms.

python benchmarks/tuning_bare.py RECIPE.py INPUTS.npz OUTPUT.npy [--shared-cache]
"""

import os
import runpy
import sys
import time

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np

SECONDS = 0.7


def with_shared_cache(session, inputs):
    from onnxruntime import OrtValue

    binding = session.io_binding()
    values = {}
    for name, array in inputs.items():
        with_room = np.pad(array, [(0, 0), (0, 0), (0, 1), (0, 0)]) if name.startswith("past") else array
        values[name] = OrtValue.ortvalue_from_numpy(with_room)
        binding.bind_ortvalue_input(name, values[name])
    for output in session.get_outputs():
        if output.name.startswith("present"):
            binding.bind_ortvalue_output(
                output.name, values[output.name.replace("present", "past_key_values")]
            )
        else:
            binding.bind_output(output.name)

    def infer(alive=values):
        session.run_with_iobinding(binding)
        return [binding.get_outputs()[0].numpy()]

    return infer


def main():
    recipe, inputs_file, output_file, *flags = sys.argv[1:]
    session = runpy.run_path(recipe)["session"]
    inputs = dict(np.load(inputs_file))
    infer = with_shared_cache(session, inputs) if flags else lambda: session.run(None, inputs)
    np.save(output_file, infer()[0])
    times = []
    while sum(times) < SECONDS:
        start = time.perf_counter()
        infer()
        times.append(time.perf_counter() - start)
    print(1e3 * np.median(times))


if __name__ == "__main__":
    main()
