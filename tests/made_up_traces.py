"""Writes made-up traces of PyTorch on a GPU. All times are in microseconds."""

import json

MAIN, AUTOGRAD = 100, 101
NCCL = "ncclDevKernel_AllReduce"


class Trace:
    def __init__(self, **header):
        self.events = []
        self.header = {"schemaVersion": 1, **header}
        self._correlation = 0

    def add(self, category, name, start, length, thread=MAIN, process=MAIN, **arguments):
        event = {"ph": "X", "cat": category, "name": name, "pid": process, "tid": thread}
        self.events.append({**event, "ts": start, "dur": length, "args": arguments})

    def step(self, number, start, length):
        self.add("user_annotation", f"ProfilerStep#{number}", start, length)

    def op(self, name, start, length, thread=MAIN, **arguments):
        self.add("cpu_op", name, start, length, thread, **arguments)

    def module(self, name, start, length):
        self.add("python_function", f"nn.Module: {name}", start, length)

    def call(self, name, start, length=2, thread=MAIN, **arguments):
        """Returns the correlation of the call."""
        self._correlation += 1
        self.add("cuda_runtime", name, start, length, thread, correlation=self._correlation, **arguments)
        return self._correlation

    def kernel(self, name, start, length, correlation, stream=7, device=0, category="kernel", **arguments):
        self.add(category, name, start, length, stream, device, correlation=correlation, **arguments)

    def launch(self, op, at, kernel, start, length, thread=MAIN, stream=7, **op_arguments):
        """Adds an op of 10 µs, its launch call and its kernel."""
        self.op(op, at, 10, thread, **op_arguments)
        self.kernel(kernel, start, length, self.call("cudaLaunchKernel", at + 4, thread=thread), stream)

    def write(self, path):
        path.write_text(json.dumps({**self.header, "traceEvents": self.events}, indent=1))
        return path


def shapes(*dimensions):
    return {"Input Dims": list(dimensions), "Input type": ["float"] * len(dimensions)}


def network(steps=4, *, mm_us=4000, mm_kernel="gemm", load_us=0, reduce_us=0, marked=True, **header):
    """Each step loads its data, and then runs a product, an activation and perhaps a collective."""
    trace = Trace(**header)
    length = load_us + mm_us + 1000 + reduce_us + 100
    for number in range(steps):
        start = number * length
        if marked:
            trace.step(number, start, length)
        if load_us:
            trace.add("user_annotation", "enumerate(DataLoader)#_SingleProcess.__next__", start, load_us)
        at = start + load_us
        trace.add("python_function", "net.py(7): forward", at + 1, 60)
        trace.module("Linear_0", at + 2, 20)
        trace.launch("aten::mm", at + 5, mm_kernel, at + 20, mm_us, **shapes([1000, 2000], [2000, 500]))
        trace.launch("aten::relu", at + 30, "clamp", at + 20 + mm_us, 1000, **shapes([1000, 500]))
        if reduce_us:
            trace.launch("c10d::allreduce_", at + 45, NCCL, at + 1020 + mm_us, reduce_us, stream=9)
        trace.op("aten::item", at + 70, length - load_us - 75)
        trace.call("cudaStreamSynchronize", at + 75, length - load_us - 85)
    return trace


def job(folder, compute_us=(4000, 4000, 7000, 4000), **options):
    """Writes a trace for each rank. The collectives of a step end together, at 9 ms."""
    folder.mkdir()
    for rank, mm_us in enumerate(compute_us):
        info = {"backend": "nccl", "rank": rank, "world_size": len(compute_us)}
        trace = network(mm_us=mm_us, reduce_us=8000 - mm_us, distributedInfo=info, **options)
        trace.write(folder / f"worker-{len(compute_us) - rank}.json")
    return folder


def ms_by(run, by):
    return {row["name"]: round(row["ms"], 9) for row in run.top(by, limit=None)["rows"] if row["ms"]}
