"""`--prompt` and `--context`, on each convention of decoder."""

import decoder_models
import numpy as np
import pytest
from decoder_models import HEAD_SIZE, HEADS, PASTS, WIDTH
from support import assert_conserved_everywhere, cli, cli_json, matmul_model, one_error, runs_alone

import opblame
from opblame.model.tensors import TensorSpec
from opblame.runtime.decoder_inputs import Step
from opblame.runtime.inputs import InputRequest, make_inputs

QUICK = {"passes": False, "runs": 20, "sampler": "none"}


def specs(*extra):
    cache = ("batch_size", 3, "past_sequence_length", 8)
    return [
        TensorSpec("input_ids", "int64", ("batch_size", "sequence_length"), index_limit=50),
        TensorSpec("attention_mask", "int64", ("batch_size", "sequence_length")),
        TensorSpec("position_ids", "int32", ("batch_size", "sequence_length")),
        *(TensorSpec(name, "float32", cache) for name in PASTS),
        TensorSpec("use_cache_branch", "bool", (1,)),
        *extra,
    ]


def test_a_prompt_has_an_empty_cache_and_counts_its_positions_from_zero():
    inputs = make_inputs(specs(), InputRequest(step=Step(5, 0)))
    assert inputs["input_ids"].shape == (1, 5)
    assert inputs["attention_mask"].tolist() == [[1] * 5]
    assert inputs["position_ids"].tolist() == [[0, 1, 2, 3, 4]]
    assert inputs["position_ids"].dtype == np.int32
    assert inputs[PASTS[0]].shape == (1, 3, 0, 8)
    assert inputs["use_cache_branch"].tolist() == [False]


def test_a_step_follows_its_context_in_every_row_of_the_batch():
    inputs = make_inputs(specs(), InputRequest({"batch_size": (2,)}, step=Step(1, 7)))
    assert inputs["input_ids"].shape == (2, 1)
    assert inputs["attention_mask"].tolist() == [[1] * 8] * 2
    assert inputs["position_ids"].tolist() == [[7], [7]]
    assert inputs[PASTS[1]].shape == (2, 3, 7, 8)
    assert not np.array_equal(inputs[PASTS[0]], inputs[PASTS[1]])
    assert inputs["use_cache_branch"].tolist() == [True]


def test_two_decoders_get_the_same_tokens_even_if_one_hides_its_vocabulary():
    first = make_inputs(specs(), InputRequest(step=Step(5, 0)))
    hidden = [spec._replace(index_limit=None) for spec in specs()]
    second = make_inputs(hidden, InputRequest(step=Step(5, 0), shared=first))
    assert len(set(first["input_ids"].flat)) > 1
    assert second["input_ids"].tolist() == first["input_ids"].tolist()


def test_the_cache_of_an_encoder_keeps_its_own_length():
    cross = TensorSpec("past_key_values.0.encoder.key", "float32", ("batch_size", 3, "encoder_length", 8))
    with pytest.raises(opblame.OpblameError, match="--shape encoder_length=N"):
        make_inputs(specs(cross), InputRequest(step=Step(1, 7)))
    inputs = make_inputs(specs(cross), InputRequest({"encoder_length": (20,)}, step=Step(1, 7)))
    assert inputs[cross.name].shape == (1, 3, 20, 8)


def test_a_shape_that_contradicts_the_step_is_refused():
    with pytest.raises(opblame.OpblameError, match=r"'input_ids' is given as \[1, 9\], and --prompt 5"):
        make_inputs(specs(), InputRequest({"input_ids": (1, 9)}, step=Step(5, 0)))


def test_real_inputs_may_give_one_symbol_two_sizes(tmp_path):
    np.savez(tmp_path / "real.npz", **make_inputs(specs(), InputRequest(step=Step(1, 7))))
    inputs = make_inputs(specs(), InputRequest(file=tmp_path / "real.npz"))
    assert (inputs["input_ids"].shape, inputs["attention_mask"].shape) == ((1, 1), (1, 8))


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("convention", "file", "on"),
    [
        ("optimum", "d.onnx", "ort,threads=1"),
        ("optimum", "d.onnx", "openvino,threads=1"),
        ("merged", "d.onnx", "ort,threads=1"),
        ("genai", "d.onnx", "ort,threads=1"),
        ("genai", "d.onnx", "ort,threads=1,cache=shared"),
        ("stateful", "d.xml", "openvino,threads=1"),
    ],
)
def test_each_convention_runs_a_prompt_and_a_step(tmp_path, convention, file, on):
    path = getattr(decoder_models, convention)(tmp_path / file)
    with opblame.record(path, on, tmp_path / "p.opb", prompt=12, **QUICK) as run:
        assert run.top()["about"]["inputs"]["input_ids"] == "int64[1, 12]"
    with opblame.record(path, on, tmp_path / "c.opb", context=300, **QUICK) as run:
        inputs = run.top()["about"]["inputs"]
        assert inputs["attention_mask"] == "int64[1, 301]"
        assert sum(f", 300, {HEAD_SIZE}]" in shape for shape in inputs.values()) == 2
        assert_conserved_everywhere(run)


@pytest.mark.runtime
def test_a_shared_cache_changes_neither_the_inputs_nor_the_logits(tmp_path):
    on = ["ort,threads=1", "ort,threads=1,cache=shared"]
    model = decoder_models.genai(tmp_path / "d.onnx")
    result = opblame.compare(model, on=on, context=40, rounds=2, passes=False)
    assert [cause["kind"] for cause in result["causes"]] == ["setup"]
    assert all(row["ok"] for row in result["outputs"]["rows"])


@pytest.mark.runtime
def test_a_stateful_model_is_given_the_same_cache_as_its_onnx_twin(tmp_path):
    stateful = decoder_models.stateful(tmp_path / "d.xml")
    on = ["ort,threads=1", "openvino,threads=1,precision=f32,KV_CACHE_PRECISION=f32"]
    result = opblame.compare(tmp_path / "d.onnx", stateful, on, context=40, rounds=2, passes=False)
    (logits,) = (row for row in result["outputs"]["rows"] if row["name"] == "logits")
    assert logits["ok"]
    assert logits["compared"] == decoder_models.VOCABULARY


@pytest.mark.runtime
def test_check_and_repro_take_the_state_of_a_step(tmp_path):
    stateful = decoder_models.stateful(tmp_path / "d.xml")
    on = "openvino,threads=1,precision=f32,KV_CACHE_PRECISION=f32"
    assert opblame.check(stateful, on, context=40)["ok"]
    piece = opblame.repro(stateful, "softmax", tmp_path / "piece", on, context=40)
    assert "softmax" in piece["nodes"]
    assert 41 in next(iter(np.load(tmp_path / "piece/inputs.npz").values())).shape
    runs_alone(tmp_path / "piece/run.py")


@pytest.mark.runtime
@pytest.mark.parametrize("convention", ["optimum", "merged"])
def test_copying_the_cache_is_a_finding(tmp_path, convention):
    path = getattr(decoder_models, convention)(tmp_path / "d.onnx")
    with opblame.record(path, "ort,threads=1", tmp_path / "c.opb", context=4000, **QUICK) as run:
        result = run.top()
    (finding,) = (each for each in result["findings"] if each["kind"] == "cache-copies")
    rows = [row for row in result["rows"] if row["id"] in finding["launches"]]
    assert (
        {"append_k", "append_v"} <= {row["nodes"][0] for row in rows} <= {"append_k", "append_v", "turn_keys"}
    )
    assert finding["ms"] == pytest.approx(sum(row["ms"] for row in rows))


@pytest.mark.runtime
def test_attention_is_counted_against_the_whole_context(tmp_path, times_as_measured):
    path = decoder_models.genai(tmp_path / "d.onnx")
    with opblame.record(path, "ort,threads=1", tmp_path / "c.opb", context=999, **QUICK) as run:
        (row,) = (row for row in run.top()["rows"] if row["type"] == "GroupQueryAttention")
    assert row["gflop_s"] * row["ms"] * 1e6 == pytest.approx(2 * 2 * HEADS * HEAD_SIZE * 1000)
    assert HEADS * HEAD_SIZE == WIDTH


@pytest.mark.runtime
def test_bench_times_the_first_and_a_later_token_at_each_context(tmp_path):
    path = decoder_models.stateful(tmp_path / "d.xml")
    words = ["bench", path, "--on", "openvino,threads=1", "--context", "8,600", "--count", 6]
    result = cli_json(*words, "--requests", 2)
    short, long = result["tokens"]
    assert (short["context"], long["context"]) == (8, 600)
    assert long["first_token_ms"] > long["token_ms"]
    assert long["tokens_per_second"] == pytest.approx(1000 / long["token_ms"])
    assert len(result["rows"]) == 8


@pytest.mark.runtime
def test_bench_says_so_if_a_decoder_takes_no_prompt(tmp_path):
    path = decoder_models.optimum(tmp_path / "d.onnx", tokens=1)
    output = cli("bench", path, "--context", 8, "--count", 3).stdout
    assert "tokens per s" in output
    assert "there is no time to the first token: --prompt 8 does not fit input 'input_ids'" in output


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--context", 4], "--context 4 is for a decoder with a KV cache"),
        (["--prompt", 0], "--prompt is 0"),
        (["--prompt", 2, "--context", 4], "two different calls"),
    ],
)
def test_a_step_that_cannot_be_made_is_refused(tmp_path, options, message):
    path = matmul_model(tmp_path / "m.onnx")
    assert message in one_error(cli("record", path, *options, status=2, cwd=tmp_path).stderr)
