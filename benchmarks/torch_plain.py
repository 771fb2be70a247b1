"""Does without opblame what `pytorch.py` compares it with, and prints the result as JSON.

torch_plain.py run|profile|code|export MODEL torch|inductor THREADS RUNS|FILE
"""

import json
import sys
from pathlib import Path

import torch
import torch_models

task, name, backend, threads, last = sys.argv[1:]
torch.set_num_threads(int(threads))
torch.manual_seed(0)
model, inputs = getattr(torch_models, name)()
if backend == "inductor":
    from torch._inductor import config

    config.fx_graph_cache = False  # A recording must run the passes, so its peer does too.
    model = torch.compile(model)

with torch.no_grad():
    model(**inputs)
    if task == "run":
        for _ in range(int(last)):
            model(**inputs)
    elif task == "profile":
        with torch.profiler.profile() as profiler:
            for _ in range(int(last)):
                model(**inputs)
        print(json.dumps(sum(row.self_cpu_time_total for row in profiler.key_averages()) / int(last) / 1e3))
    elif task == "code":
        from torch._inductor.codecache import PyCodeCache

        print(json.dumps(Path(PyCodeCache.modules[-1].__file__).read_text()))
    else:
        torch.onnx.export(model, (), last, kwargs=inputs, verbose=False)
