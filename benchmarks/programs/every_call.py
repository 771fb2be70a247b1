"""Runs another program with the runtime's own profiler on all its calls, and writes what that saw.

python every_call.py ort|openvino|torch FOLDER SCRIPT ARGUMENT...
"""

import json
import runpy
import sys
import time
from collections import Counter
from pathlib import Path

import own_clock

BLOCK_BYTES = 64 << 10
HEAP_BYTES = 4 << 30


def touch_heap():
    """Leaves free memory in the heap that has been written once. The result keeps it from being returned.

    ONNX Runtime's profiler holds a million events in gigabytes, whose page faults would fall into the ops.
    """
    blocks = [bytearray(BLOCK_BYTES) for _ in range(HEAP_BYTES // BLOCK_BYTES)]
    return blocks[-1]


def on_ort(folder, run):
    """Leaves a profile for each session, numbered in the order of their making, and the plain calls' ms."""
    import onnxruntime as ort

    sessions = []
    make = ort.InferenceSession

    class Twins:
        """Makes each call without the profiler and then with it, so that both meet the same machine."""

        def __init__(self, path, options):
            self.plain = make(path, options)
            options.enable_profiling = True
            options.profile_file_prefix = str(folder / f"profile{len(sessions)}")
            self.profiled = make(path, options)
            self.get_inputs = self.plain.get_inputs
            self.plain_ms = 0.0
            self.heap = touch_heap()
            sessions.append(self)

        def run(self, outputs, feed):
            start = time.perf_counter()
            self.plain.run(outputs, feed)
            self.plain_ms += (time.perf_counter() - start) * 1e3
            return self.profiled.run(outputs, feed)

    ort.InferenceSession = Twins
    run()
    for number, session in enumerate(sessions):
        Path(session.profiled.end_profiling()).rename(folder / f"{number}.json")
    (folder / "plain.json").write_text(json.dumps([session.plain_ms for session in sessions]))


def on_openvino(folder, run):
    """A counter is a layer's mean over all calls so far. The first call is cold, and is taken out."""
    sys.modules["openvino_telemetry"] = None
    import openvino as ov

    compile_model, infer = ov.Core.compile_model, ov.InferRequest.infer
    requests, first = [], {}

    def means(request):
        return {entry.node_name: entry.real_time.total_seconds() for entry in request.profiling_info}

    def counted(request, inputs):
        result = infer(request, inputs)
        requests.append(request)
        if not first:
            first.update(means(request))
        return result

    ov.Core.compile_model = lambda core, model, device, config: compile_model(
        core, model, device, {**config, "PERF_COUNT": True}
    )
    ov.InferRequest.infer = counted
    run()
    sums = {name: mean * len(requests) - first[name] for name, mean in means(requests[0]).items()}
    (folder / "0.json").write_text(json.dumps(sums))


def on_torch(folder, run):
    """Sums the outermost ops of each call by their positions, apart for the prompts and the steps."""
    from contextlib import contextmanager

    from torch.profiler import profile

    sums = Counter()

    @contextmanager
    def profiled(phase):
        with profile() as profiler:
            yield
        ops = [event for event in profiler.events() if event.cpu_parent is None and "::" in event.name]
        for position, op in enumerate(sorted(ops, key=lambda event: event.time_range.start)):
            sums[f"{phase} {position} {op.name}"] += op.cpu_time_total

    own_clock.timed = profiled
    own_clock.print_result = lambda output: None
    run()
    (folder / "0.json").write_text(json.dumps(sums))


def main():
    runtime, folder, *sys.argv = sys.argv[1:]
    profile = {"ort": on_ort, "openvino": on_openvino, "torch": on_torch}[runtime]
    profile(Path(folder), lambda: runpy.run_path(sys.argv[0], run_name="__main__"))


if __name__ == "__main__":
    main()
