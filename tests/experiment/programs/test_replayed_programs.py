"""Programs on ONNX Runtime and OpenVINO: every way to call a model is logged, and replayed as it ran."""

import shlex

import decoder_models
import numpy as np
import pytest
from program_support import (
    WITH_SESSION,
    assert_all_captured,
    calls_by_id,
    last_json,
    recorded,
    rows_by_id,
    rows_model,
    script,
)
from support import assert_conserved, assert_conserved_everywhere, cli

pytestmark = pytest.mark.runtime

WITH_OPENVINO = """
import sys, threading, time
sys.modules["openvino_telemetry"] = None
import numpy as np
import openvino as ov

core = ov.Core()
x = np.ones((8, 256), np.float32)
"""
DECODING = """
def generate(step, prompt=12, tokens=40):
    sequence = list(range(prompt))
    new = sequence[:]
    for _ in range(tokens):
        logits = step({
            "input_ids": np.array([new]),
            "attention_mask": np.ones((1, len(sequence)), np.int64),
            "position_ids": np.arange(len(sequence) - len(new), len(sequence))[None],
        })
        print(len(sequence) - len(new), float(logits[0, -1, 0]))
        new = [int(logits[0, -1].argmax())]
        sequence += new
"""
ONNX_LOOP = """
session = ort.InferenceSession("d.onnx", options)
names = [value.name for value in session.get_inputs()]
pasts = [name for name in names if name.startswith("past")]
cache = dict.fromkeys(pasts, np.zeros((1, 4, 0, 16), np.float32))

def step(inputs):
    if "use_cache_branch" in names:
        inputs["use_cache_branch"] = np.array([cache[pasts[0]].size > 0])
    logits, *presents = session.run(None, inputs | cache)
    cache.update(zip(pasts, presents))
    return logits

generate(step)
"""


@pytest.mark.alone
def test_each_workloads_time_is_that_of_the_programs_own_clock(tmp_path):
    rows_model(tmp_path / "rows.onnx", products=8)
    timed = """
        import json
        own = {}
        for rows in [600] * 20 + [1500] * 20:
            feed = {"x": np.ones((rows, 256), np.float32)}
            start = time.perf_counter()
            session.run(None, feed)
            own[rows] = own.get(rows, 0) + (time.perf_counter() - start) * 1e3
        time.sleep(0.4)
        print(json.dumps(own))
    """
    done, run = recorded(tmp_path, script(tmp_path, WITH_SESSION, timed))
    result = run.top()
    for row in result["rows"]:
        own_ms = last_json(done)[row["shapes"]["x"].partition("x")[0]]
        assert 0.8 * own_ms < row["ms"] <= own_ms
        assert 0 < row["profiler_ms"] < row["ms"] - 19 * row["latency_ms"]["min"]
        assert (row["model"], row["runtime"], row["calls"]) == ("rows.onnx", "ort", 20)
    program = result["program"]
    assert program["outside_ms"] > 400
    assert program["outside_ms"] + sum(row["ms"] for row in result["rows"]) == pytest.approx(
        program["wall_ms"], rel=0.01
    )
    assert_conserved(result)
    assert_conserved_everywhere(run.workload("rows-2"))


def test_every_way_to_call_a_session_is_logged_and_replayed(tmp_path):
    ways = """
        import threading
        def ones(rows):
            return np.ones((rows, 256), np.float32)
        session.run(output_names=["y"], input_feed={"x": ones(1).tolist()})
        session.run_with_ort_values(["y"], {"x": ort.OrtValue.ortvalue_from_numpy(ones(4))})
        arrays = [ones(16), ones(64), ones(256)]
        binds = [
            lambda binding: binding.bind_cpu_input("x", arrays[0]),
            lambda binding: binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(arrays[1])),
            lambda binding: binding.bind_input("x", "cpu", 0, np.float32, (256, 256), arrays[2].ctypes.data),
        ]
        for bind in binds:
            binding = session.io_binding()
            bind(binding)
            binding.bind_output("y")
            session.run_with_iobinding(binding)
        options.intra_op_num_threads = 2
        from_bytes = ort.InferenceSession(open("rows.onnx", "rb").read(), options)
        ended = threading.Event()
        feed = {"x": ones(2)}
        from_bytes.run_async(None, feed, lambda results, data, error: (print(data), ended.set()), "mine")
        ended.wait()
    """
    done, run = recorded(tmp_path, script(tmp_path, WITH_SESSION, ways))
    assert done.stdout == "mine\n"
    assert_all_captured(run)
    expected = {"rows-1": 1, "rows-2": 4, "rows-3": 16, "rows-4": 64, "rows-5": 256, "test": 2}
    for name, rows in expected.items():
        assert run.workload(name).top()["about"]["inputs"] == {"x": f"float32[{rows}, 256]"}
    assert calls_by_id(run) == dict.fromkeys(expected, 1)


def test_a_replay_has_the_programs_options_and_the_model_that_it_has_since_deleted(tmp_path):
    own = """
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_free_dimension_override_by_name("rows", 8)
        os.environ["OMP_NUM_THREADS"] = "7"
        session = ort.InferenceSession("rows.onnx", options, ["CPUExecutionProvider"])
        os.remove("rows.onnx")
        call()
    """
    _, run = recorded(tmp_path, script(tmp_path, WITH_SESSION, own))
    result = run.workload("rows").top("node")
    assert result["setup"].split(",") == [
        *("ort", "threads=1", "opt=0", "enable_mem_pattern=0", "entry.session.intra_op.allow_spinning=0"),
        *("dim.rows=8", "env.OMP_NUM_THREADS=7"),
    ]
    assert {row["name"] for row in result["rows"]} == {"mm0", "relu"}


def test_threads_and_forked_and_spawned_children_are_one_workload(tmp_path):
    crowd = """
        import multiprocessing, threading
        def work():
            for _ in range(200):
                call()
        if __name__ == "__main__":
            call()
            workers = [multiprocessing.get_context(how).Process(target=work) for how in ("fork", "spawn")]
            workers += [threading.Thread(target=work) for _ in range(3)]
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
    """
    _, run = recorded(tmp_path, script(tmp_path, WITH_SESSION, crowd))
    assert calls_by_id(run) == {"rows": 1001}
    assert_all_captured(run)
    assert_conserved(run.top())


def test_models_of_one_name_are_told_apart(tmp_path):
    for folder, products in (("encoder", 1), ("decoder", 2)):
        (tmp_path / folder).mkdir()
        rows_model(tmp_path / folder / "model.onnx", products)
    two = """
        for path in ("encoder/model.onnx", "decoder/model.onnx", "decoder/model.onnx"):
            session = ort.InferenceSession(path, options)
            call()
    """
    _, run = recorded(tmp_path, script(tmp_path, WITH_SESSION, two))
    assert calls_by_id(run) == {"encoder-model": 1, "decoder-model": 2}
    assert {"decoder/model.onnx: mm0", "encoder/model.onnx: mm0"} <= {
        row["name"] for row in run.top("node")["rows"]
    }


@pytest.mark.parametrize("convention", ["optimum", "merged"])
def test_a_decoding_loop_is_a_prompt_and_steps(tmp_path, convention):
    getattr(decoder_models, convention)(tmp_path / "d.onnx")
    _, run = recorded(tmp_path, script(tmp_path, WITH_SESSION, DECODING, ONNX_LOOP))
    rows = rows_by_id(run)
    assert (rows["d-prompt"]["calls"], rows["d-prompt"]["shapes"]) == (
        1,
        {"input_ids": "1x12", "context": "0"},
    )
    assert (rows["d-decode"]["calls"], rows["d-decode"]["shapes"]["context"]) == (39, "12..50")
    assert_all_captured(run)


def test_a_cache_that_is_bound_to_its_own_output_is_replayed_so(tmp_path):
    decoder_models.genai(tmp_path / "d.onnx")
    in_place = """
        session = ort.InferenceSession("d.onnx", options)
        binding = session.io_binding()
        buffers = {part: np.zeros((1, 2, 64, 16), np.float32) for part in ("key", "value")}
        for part, buffer in buffers.items():
            value = ort.OrtValue.ortvalue_from_numpy(buffer)
            binding.bind_ortvalue_input(f"past_key_values.0.{part}", value)
            binding.bind_ortvalue_output(f"present.0.{part}", value)
        def step(inputs):
            binding.bind_cpu_input("input_ids", inputs["input_ids"])
            binding.bind_cpu_input("attention_mask", inputs["attention_mask"])
            binding.bind_output("logits")
            session.run_with_iobinding(binding)
            return binding.get_outputs()[-1].numpy()
        generate(step)
    """
    _, run = recorded(tmp_path, script(tmp_path, WITH_SESSION, DECODING, in_place))
    assert calls_by_id(run) == {"d-prompt": 1, "d-decode": 39}
    assert run.workload("d-decode").top()["setup"] == "ort,threads=1,cache=shared"


def test_a_stateful_loop_keeps_its_tokens_and_is_replayed_with_its_state(tmp_path):
    import openvino as ov

    decoder_models.stateful(tmp_path / "d.xml")
    loop = """
        request = core.compile_model("d.xml", "CPU", {"INFERENCE_NUM_THREADS": 1}).create_infer_request()
        for _ in range(2):
            request.reset_state()
            generate(lambda inputs: request.infer(inputs)[0])
    """
    command = script(tmp_path, WITH_OPENVINO, DECODING, loop)
    done, run = recorded(tmp_path, command, "--keep-inputs", "kept")
    assert calls_by_id(run) == {"d-prompt": 2, "d-decode": 78}
    assert_all_captured(run)

    kept = dict(np.load(tmp_path / "kept/d-decode.npz"))
    request = ov.Core().compile_model(tmp_path / "d.xml", "CPU").create_infer_request()
    for variable in request.query_state():
        variable.state = ov.Tensor(kept.pop(f"state:{variable.name}"))
    printed = dict(line.split() for line in done.stdout.splitlines())
    context = str(kept["position_ids"].item())
    assert request.infer(kept)[0][0, -1, 0] == pytest.approx(float(printed[context]), abs=1e-3)


def test_the_commands_beside_kept_inputs_run(tmp_path):
    from_bytes = """
        session = ort.InferenceSession(open("rows.onnx", "rb").read(), options)
        call(rows=300)
    """
    done, _ = recorded(tmp_path, script(tmp_path, WITH_SESSION, from_bytes), "--keep-inputs", "my inputs")
    assert (np.load(tmp_path / "my inputs/test.npz")["x"] == np.full((300, 256), 0.4375)).all()
    readme = (tmp_path / "my inputs/README.md").read_text()
    lines = [line.strip() for line in readme.splitlines() if line.startswith("    opblame")]
    assert [line.split()[1] for line in lines] == ["compare", "check", "repro"]
    for line in lines:
        assert line in done.stderr
        cli(*shlex.split(line)[1:], *(["--rounds", 2] if "compare" in line else []), cwd=tmp_path)
    assert (tmp_path / "repro-test/run.py").exists()


def test_every_way_to_call_openvino_is_logged(tmp_path):
    ways = """
        core.set_property("CPU", {ov.properties.inference_num_threads(): 1})
        compiled = core.compile_model(core.read_model("rows.onnx"), "CPU", {"PERFORMANCE_HINT": "LATENCY"})
        compiled(x), compiled([x]), compiled({compiled.input(): x}), compiled.infer_new_request({0: x})
        request = compiled.create_infer_request()
        request.set_input_tensor(ov.Tensor(x))
        request.infer()
        request.start_async({"x": x})
        request.wait()

        ended = []
        queue = ov.AsyncInferQueue(compiled, 3)
        queue.set_callback(lambda request, number: ended.append(number))
        for number in range(20):
            queue.start_async({"x": np.ones((64, 256), np.float32)}, number)
        queue.wait_all()
        print(sorted(ended) == list(range(20)))

        event = threading.Event()
        request.set_callback(lambda _: event.set(), None)
        request.start_async({"x": np.ones((1, 256), np.float32)})
        event.wait()
        time.sleep(0.1)
    """
    done, run = recorded(tmp_path, script(tmp_path, WITH_OPENVINO, ways))
    assert done.stdout == "True\n"
    assert calls_by_id(run) == {"rows-1": 1, "rows-2": 6, "rows-3": 20}
    assert_all_captured(run)
    assert (
        run.workload("rows-3").top()["setup"] == "openvino,threads=1,PERFORMANCE_HINT=LATENCY,shapes=dynamic"
    )


def test_a_model_that_was_changed_in_memory_is_replayed_as_it_was_compiled(tmp_path):
    edit = """
        from openvino import opset13 as ops
        model = core.read_model("rows.onnx")
        model.reshape([8, 256])
        result = model.get_results()[0]
        result.input(0).replace_source_output(ops.softmax(result.input_value(0), 1, name="added").output(0))
        compiled = ov.compile_model(model)
        compiled(x)
        core.import_model(core.compile_model(model, "CPU").export_model(), "CPU")(x)
    """
    _, run = recorded(tmp_path, script(tmp_path, WITH_OPENVINO, edit))
    assert "SoftMax" in {row["type"] for row in run.workload("rows").top("node")["rows"]}
    imported = rows_by_id(run)["imported-model"]
    assert imported["calls"] == 1
    without_capture = run.top("type")["unattributed"]["no_capture"]
    assert without_capture == pytest.approx(imported["ms"] - imported["profiler_ms"])
    assert "imported it compiled" in cli("top", f"{run.path}:imported-model", status=2).stderr


def test_another_environment_is_recorded_and_replayed_on_its_own_releases(tmp_path, older):
    folder, versions = older
    both = (
        "call(); core.compile_model('rows.onnx', 'CPU')(x); ov.AsyncInferQueue(ov.compile_model('rows.onnx'))"
    )
    _, name = script(tmp_path, WITH_SESSION, WITH_OPENVINO, both)
    _, run = recorded(tmp_path, [folder / "bin/python", name])
    assert_all_captured(run)
    found = {}
    for row in run.top()["rows"]:
        found |= {row["runtime"]: run.workload(row["id"]).top()["about"]["versions"]}
    assert found["ort"]["onnxruntime"] == versions["onnxruntime"]
    assert found["openvino"]["openvino"] == versions["openvino"]
