"""PyTorch programs, whose real calls are profiled in place."""

import subprocess

import numpy as np
import pytest
from program_support import assert_all_captured, calls_by_id, recorded, rows_by_id, script
from support import assert_conserved, assert_conserved_everywhere

pytestmark = pytest.mark.runtime

NET = """
import os, sys
import torch

torch.manual_seed(0)
torch.set_num_threads(1)
torch.set_grad_enabled(False)

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up = torch.nn.Linear(64, 4096)
        self.down = torch.nn.Linear(4096, 64)
        self.calls = 0

    def forward(self, x):
        hidden = self.up(x)
        hidden = torch.erf(hidden * 0.5)  # the activation
        return self.down(hidden) + torch.rand(1)

net = Net().eval()
x = torch.ones(48, 64)
"""


def same_output(folder, command):
    """Records the program, after checking that it then prints what it prints alone."""
    alone = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    done, run = recorded(folder, command)
    assert done.stdout == alone.stdout
    return run


def test_ops_have_their_lines_modules_and_tensors_and_no_call_is_repeated(tmp_path, times_as_measured):
    loop = """
        net.register_forward_hook(lambda *_: setattr(net, "calls", net.calls + 1))
        print([float(net(x).sum()) for _ in range(20)], net.calls)
        try:
            net(torch.ones(3))
        except RuntimeError:
            import traceback
            print(traceback.format_exc())
    """
    run = same_output(tmp_path, script(tmp_path, NET, loop))
    assert calls_by_id(run) == {"net": 20}
    assert_all_captured(run)
    workload = run.workload("net")
    assert_conserved_everywhere(workload)
    lines = {row["text"].partition("  #")[0]: row["nodes"] for row in workload.top("line")["rows"]}
    assert lines["hidden = self.up(x)"] == ["up/linear"]
    assert sorted(lines["hidden = torch.erf(hidden * 0.5)"]) == ["erf", "mul"]
    (up,) = (row for row in workload.top()["rows"] if row["nodes"] == ["up/linear"])
    assert up["gflop_s"] * up["ms"] * 1e6 == pytest.approx(2 * 48 * 64 * 4096)
    assert workload.memory()["peak_bytes"] == 3 * 48 * 4096 * 4

    whole = run.top("line")
    assert_conserved(whole)
    assert {row["basis"] for row in whole["rows"]} == {"inferred"}
    assert {row["file"] for row in whole["rows"]} == {"main.py"}


def test_generate_is_a_prompt_and_steps_with_the_same_tokens(tmp_path):
    generate = """
        import torch
        from transformers import GPT2Config, GPT2LMHeadModel
        torch.manual_seed(0)
        torch.set_num_threads(1)
        config = GPT2Config(n_layer=2, n_embd=256, n_head=4, vocab_size=99, bos_token_id=1, eos_token_id=1)
        model = GPT2LMHeadModel(config).eval()
        prompt = torch.arange(900)[None] % 90 + 2
        print(model.generate(prompt, min_new_tokens=12, max_new_tokens=12, do_sample=True)[0, 900:].tolist())
    """
    run = same_output(tmp_path, script(tmp_path, generate))
    assert calls_by_id(run) == {"gpt2lmheadmodel-prompt": 1, "gpt2lmheadmodel-decode": 11}
    assert rows_by_id(run)["gpt2lmheadmodel-decode"]["shapes"] == {"input_ids": "1x1", "context": "900..910"}
    steps = run.workload("gpt2lmheadmodel-decode").top()
    assert not steps["alarms"]
    assert "cache-copies" in {finding["kind"] for finding in steps["findings"]}


def test_its_own_profiler_tracers_and_children_are_left_alone(tmp_path):
    own = """
        from torch.profiler import profile, schedule
        def linears(profiler):
            print(sum(event.name == "aten::linear" for event in profiler.events()))
        steps = schedule(wait=0, warmup=1, active=2, repeat=1)
        with profile(schedule=steps, on_trace_ready=linears) as profiler:
            for _ in range(3):
                net(x)
                profiler.step()

        class Inner(torch.nn.Module):
            def forward(self, x):
                with profile() as profiler:
                    net(x)
                linears(profiler)
        Inner()(x)

        print(torch.fx.symbolic_trace(net).code)
        print(len(list(torch.jit.trace(net, x, check_trace=False).graph.nodes())))
        print(len(torch.export.export(net, (x,)).graph.nodes), flush=True)
        if not os.fork():
            net(torch.ones(1, 64)), net(torch.ones(1, 64))
            os._exit(0)
        os.wait()
        def trace(*_):
            return None
        sys.settrace(trace)
        net(x)
        print(sys.gettrace() is trace)
    """
    run = same_output(tmp_path, script(tmp_path, NET, own))
    assert calls_by_id(run) == {"net-1": 2, "net-2": 4, "inner": 1}
    rows = rows_by_id(run)
    assert [rows[name]["method"] for name in ("net-1", "net-2", "inner")] == ["profiled", "profiled", None]


def test_modules_are_told_apart_and_a_session_inside_one_is_counted_once(tmp_path):
    mixed = """
        import threading, onnxruntime, numpy as np
        session = onnxruntime.InferenceSession("rows.onnx")
        rows = np.ones((2000, 256), np.float32)
        class Pipeline(torch.nn.Module):
            def forward(self, x):
                session.run(None, {"x": rows})
                return x + 1
        twin, pipeline = Net(), Pipeline()
        for _ in range(3):
            net(x), twin(x), torch.nn.Softmax(-1)(x), pipeline(x)
        thread = threading.Thread(target=lambda: torch.nn.Tanh()(x))
        thread.start()
        thread.join()
    """
    _, run = recorded(tmp_path, script(tmp_path, NET, mixed), "--keep-inputs", "kept")
    assert calls_by_id(run) == {"net": 3, "net-2": 3, "softmax": 3, "pipeline": 3, "rows": 3, "tanh": 1}
    assert_all_captured(run)
    program = run.top()["program"]
    assert program["models_ms"] <= program["wall_ms"] - program["outside_ms"] + 1e-6
    assert (np.load(tmp_path / "kept/net.npz")["x"] == np.ones((48, 64))).all()


@pytest.mark.slow
def test_compiled_modules_and_functions_keep_their_graphs_and_show_their_kernels(tmp_path, cpp_compiler):
    compiled = """
        from torch._dynamo.utils import counters
        module = torch.compile(net)

        @torch.compile(dynamic=False)
        def twice(x):
            return net(net(x)).relu()

        for _ in range(6):
            print(round(float(module(x).sum()), 1), round(float(twice(x).sum()), 1))
        print(dict(counters["stats"]), len(counters["graph_break"]))
    """
    run = same_output(tmp_path, script(tmp_path, NET, compiled))
    assert calls_by_id(run) == {"net": 6, "twice": 6}
    assert_all_captured(run)
    for row in run.top()["rows"]:
        assert row["runtime"] == "inductor"
        assert row["warm_up_ms"] >= row["latency_ms"]["max"]
        result = run.workload(row["id"]).top()
        assert not result["alarms"]
        (fused, *_) = (each for each in result["rows"] if "erf" in each["nodes"])
        assert fused["kernel"].startswith("cpp_fused")
        assert "the activation" in str(run.workload(row["id"]).top("line")["rows"])
    assert_conserved(run.top("type"))


@pytest.mark.slow
def test_a_compiled_model_trains_as_it_does_alone(tmp_path, cpp_compiler):
    train = """
        import torch
        torch.manual_seed(0)
        torch.set_num_threads(1)
        model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU())
        compiled = torch.compile(model)
        optimiser = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(4):
            loss = compiled(torch.randn(4, 3, 16, 16)).mean()
            loss.backward()
            optimiser.step()
            print(round(loss.item(), 4))
    """
    run = same_output(tmp_path, script(tmp_path, train))
    assert calls_by_id(run) == {"sequential": 4}
    assert_all_captured(run)
    assert any("backward pass" in note for note in run.top()["notes"])
