"""Runs another program with the runtime's own profiler on all its calls, and writes what that saw.

python every_call.py ort|openvino|torch FOLDER SCRIPT ARGUMENT...
"""

import json
import runpy
import sys
from collections import Counter
from pathlib import Path

import own_clock


def on_ort(folder, run):
    """Leaves a profile for each session, numbered in the order of their making."""
    import onnxruntime as ort

    sessions = []
    make = ort.InferenceSession

    def profiled(path, options):
        options.enable_profiling = True
        options.profile_file_prefix = str(folder / f"profile{len(sessions)}")
        sessions.append(make(path, options))
        return sessions[-1]

    ort.InferenceSession = profiled
    run()
    for number, session in enumerate(sessions):
        Path(session.end_profiling()).rename(folder / f"{number}.json")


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
