"""Makes profiles of ONNX Runtime as its users do, and writes made-up ones."""

import json
from pathlib import Path

import numpy as np
import onnxruntime


def ort_profile(path, runs=3, level=99, feeds=None, **settings):
    """Profiles one inference for each of `feeds`, or else `runs` of them on ones."""
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(path.with_suffix(""))
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel(level)
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    for name, value in settings.items():
        setattr(options, name, value)
    session = onnxruntime.InferenceSession(path, options)
    for feed in feeds or [{x.name: np.ones(x.shape, np.float32) for x in session.get_inputs()}] * runs:
        session.run(None, feed)
    return Path(session.end_profiling())


def evened(profile):
    """Gives each inference the length of the longest, so that none is set apart as cold."""
    events = json.loads(profile.read_text())
    runs = [event for event in events if event["name"] == "model_run"]
    longest = max(run["dur"] for run in runs)
    for run in runs:
        run["dur"] = longest
    profile.write_text(json.dumps(events))
    return profile


def as_of_another_release(profile, old_type, new_type):
    """Makes one type of op into one that the installed release does not make."""
    events = json.loads(profile.read_text())
    for event in events:
        if event["args"].get("op_name") == old_type:
            event["args"]["op_name"] = new_type
            event["name"] = event["name"].replace(old_type, new_type)
    (other := profile.with_name(f"other-{profile.name}")).write_text(json.dumps(events))
    return other


def op(name, kind, microseconds, index=None, **arguments):
    arguments |= {"op_name": kind}
    if index is not None:
        arguments["node_index"] = str(index)
    return {"cat": "Node", "name": f"{name}_kernel_time", "dur": microseconds, "args": arguments}


def made_up_profile(path, *runs):
    """Each run is a list of what `op` returns. They follow each other without a gap."""
    events, clock = [], 0
    for run in runs:
        start = clock
        for each in run:
            events.append({**each, "ts": clock, "ph": "X", "tid": 1})
            clock += each["dur"]
        whole = {"cat": "Session", "name": "model_run", "ts": start, "dur": clock - start, "args": {}}
        events.append({**whole, "ph": "X", "tid": 1})
        clock += 10
    path.write_text(json.dumps(events))
    return path
