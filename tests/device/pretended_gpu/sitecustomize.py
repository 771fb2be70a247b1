"""Gives a worker a pretended GPU, whose kernels are added to the real profile that the runtime writes.

Python runs this file at its start, if its folder is on PYTHONPATH. PRETENDED_GPU names the runtime.
"""

import json
import os
import sys
import time
from pathlib import Path

KERNEL_US = 7
QUEUED_SECONDS = 0.02


def add_pytorch_kernels(file):
    trace = json.loads(Path(file).read_text())
    products = [event for event in trace["traceEvents"] if event["name"] == "aten::addmm"]
    for number, op in enumerate(products, 1):
        link = {"ts": op["ts"] + op["dur"] - 0.02, "args": {"correlation": number}}
        call = {**op, **link, "cat": "cuda_runtime", "name": "cudaLaunchKernel", "dur": 0.01}
        kernel = {**op, **link, "cat": "kernel", "name": "gemm", "pid": 0, "tid": 7, "dur": KERNEL_US}
        trace["traceEvents"] += [call, kernel]
    Path(file).write_text(json.dumps(trace))


def pretend_for_pytorch():
    import torch

    def only_for_opblame(real, answer):
        return lambda: answer if "opblame" in sys._getframe(1).f_code.co_filename else real()

    def staying_on_cpu(real):
        return lambda self, *to, **options: self if "cuda" in str(to[:1]) else real(self, *to, **options)

    def export_with_kernels(self, file, real=torch.profiler.profile.export_chrome_trace):
        real(self, file)
        add_pytorch_kernels(file)

    torch.cuda.is_available = only_for_opblame(torch.cuda.is_available, True)
    torch.cuda.device_count = only_for_opblame(torch.cuda.device_count, 1)
    torch.cuda.set_device = lambda device: None
    torch.cuda.synchronize = lambda device=None: time.sleep(QUEUED_SECONDS)
    torch.Tensor.to = staying_on_cpu(torch.Tensor.to)
    torch.nn.Module.to = staying_on_cpu(torch.nn.Module.to)
    torch.profiler.profile.export_chrome_trace = export_with_kernels


def add_ort_kernels(file):
    events = []
    for event in json.loads(Path(file).read_text()):
        events.append(event)
        if event["name"].endswith("_kernel_time"):
            op_type = event["args"]["op_name"]
            arguments = {"parent_name": event["name"], "op_name": op_type, "stream": "13"}
            kernel = {"cat": "Kernel", "name": f"{op_type}_kernel", "pid": -1, "tid": -1, "args": arguments}
            events.append({**event, **kernel, "dur": KERNEL_US if op_type == "MatMul" else 1})
    Path(file).write_text(json.dumps(events))
    return file


def pretend_for_ort():
    import onnxruntime

    real = onnxruntime.InferenceSession.end_profiling
    onnxruntime.InferenceSession.end_profiling = lambda self: add_ort_kernels(real(self))


if os.environ.get("PRETENDED_GPU") == "torch":
    pretend_for_pytorch()
elif os.environ.get("PRETENDED_GPU") == "ort":
    pretend_for_ort()
