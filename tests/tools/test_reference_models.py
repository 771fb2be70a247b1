"""The four reference models on ONNX Runtime and OpenVINO, against facts that the matcher is not given."""

from collections import Counter

import onnx
import onnxruntime
import pytest
import reference_models
from support import assert_conserved, without_names

import opblame
from opblame.api.run import file_of
from opblame.formats.onnx.input_specs import input_specs
from opblame.model.def_use import DefUse
from opblame.model.op_kinds import Kind
from opblame.runtime.inputs import InputRequest, make_inputs

pytestmark = pytest.mark.runtime

HEAVY = ("Conv", "ConvTranspose", "MatMul", "MatMulInteger", "Gemm")
RANDOM = ("/flow", "/dec", "/MatMul")


class Recorded:
    def __init__(self, name, backend, folder):
        path, options = reference_models.with_options(name, folder)
        on = f"{backend},threads=1" + ",precision=f32" * (backend == "openvino")
        self.nodes = {each.name: each for each in onnx.load(path).graph.node}
        self.runs = [
            opblame.record(
                file, on, folder / f"{file.stem}.opb", runs=2, passes=False, sampler="none", **options
            )
            for file in (path, without_names(path, folder / "bare.onnx"))
        ]
        (folder / "bare.onnx").unlink()
        self.name, self._path, self._options = name, path, options
        self._names = {f"{each.op_type}#{i}": each.name for i, each in enumerate(self.nodes.values())}

    def groups(self, run):
        """The nodes of each op that computes some, by their names in the file that has them."""
        rows = run.graph(limit=0).data["rows"]
        found = [row["nodes"] for row in rows if row["kind"] == "op" and not row["inserted"]]
        return [[self._names.get(name, name) for name in group] for group in found]

    def true_sizes(self):
        """By node, the values that a contraction writes. Piper's later shapes are random, and left out."""
        proto = onnx.load(self._path)
        nodes = {
            i: n
            for i, n in enumerate(proto.graph.node)
            if n.op_type in HEAVY and not n.name.startswith(RANDOM)
        }
        specs = input_specs(proto, self._path)
        inputs = make_inputs(
            specs, InputRequest(self._options.get("shapes", {}), self._options.get("inputs"))
        )
        proto.graph.output.extend(onnx.ValueInfoProto(name=each.output[0]) for each in nodes.values())
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
        results = session.run([each.output[0] for each in nodes.values()], inputs)
        return {index: result.size for index, result in zip(nodes, results, strict=True)}

    def types(self, group):
        return [self.nodes[name].op_type for name in group]


@pytest.fixture(
    scope="module",
    params=[(name, backend) for name in reference_models.NAMES for backend in ("ort", "openvino")],
    ids="-".join,
)
def recorded(request, tmp_path_factory):
    found = Recorded(*request.param, tmp_path_factory.mktemp("real"))
    yield found
    for run in found.runs:
        run.close()


def test_the_launches_time_reaches_nodes_and_the_rest_is_shown(recorded):
    for run in recorded.runs:
        top = run.top()
        assert not any(note.startswith("THE ") for note in top["notes"])
        assert top["attributed_ms"] >= 0.99 * sum(row["ms"] for row in top["rows"])
        assert "absent" not in top["nodes_not_run"]
        for by in ("launch", "node"):
            assert_conserved(run.top(by))


def test_every_conv_and_matmul_that_runs_is_in_exactly_one_launch(recorded):
    heavy = [name for name, each in recorded.nodes.items() if each.op_type in HEAVY]
    for run in recorded.runs:
        uses = Counter(name for group in recorded.groups(run) for name in group)
        assert {name: uses[name] for name in heavy if uses[name] != 1} == {}


def test_a_contraction_has_the_shape_of_its_node(recorded):
    """The nodes' shapes come from a run of the unoptimised model, which the matcher never sees."""
    sizes = recorded.true_sizes()
    for run in recorded.runs:
        capture, checked = file_of(run).require_capture(), 0
        graph = DefUse(capture.graph("graph"))
        for index, launch in enumerate(capture.launches):
            heavy = [node for node in launch.nodes if node in sizes]
            if heavy and not launch.inserted:
                assert graph.outputs(index)[0].elements == sizes[heavy[-1]], launch.name
                checked += 1
        assert checked >= 30


def test_a_contraction_reads_its_own_nodes_weight(recorded):
    """Where a weight keeps its name in the runtime's graph, the op that reads it is that of its node."""
    readers = Counter(name for each in recorded.nodes.values() for name in each.input)
    capture = file_of(recorded.runs[1]).require_capture()
    source, graph = (DefUse(capture.graph(stage)) for stage in ("source", "graph"))
    owners = {
        op.inputs[1]: i for i, op in enumerate(source.ops) if op.type in HEAVY and readers[op.inputs[1]] == 1
    }
    for op, launch in zip(graph.ops, capture.launches, strict=True):
        own = {
            owners[name] for name in op.inputs if name in owners and name in capture.graph("graph").constants
        }
        assert own <= set(launch.nodes), launch.name


def test_names_change_nothing_for_the_contractions(recorded):
    """A Transpose of weights may be listed with its MatMul, or as folded."""
    named, bare = (
        sorted(
            [name for name in group if recorded.types([name]) != ["Transpose"]]
            for group in recorded.groups(run)
            if set(recorded.types(group)) & set(HEAVY)
        )
        for run in recorded.runs
    )
    assert bare == named


def test_an_add_of_two_activations_is_with_a_conv_only_if_that_reads_the_other_side(recorded):
    """And it follows that Conv. In ResNet-50, all 16 are fused."""
    for run in recorded.runs:
        capture, fused = file_of(run).require_capture(), 0
        source, graph = (DefUse(capture.graph(stage)) for stage in ("source", "graph"))
        constants = source.foldable((Kind.SHAPE,))
        for index, launch in enumerate(capture.launches):
            if launch.type == "Conv" and not launch.inserted:
                adds = [n for n in launch.nodes if source.ops[n].type in ("Add", "Sum")]
                adds = [n for n in adds if len(set(source.predecessors[n]) - constants) == 2]
                assert len([feed for feed in graph.definitions[index] if feed is not None]) >= 1 + len(
                    adds
                ), launch.name
                assert all(launch.nodes[0] in source.upstream([n], launch.nodes.__contains__) for n in adds)
                fused += len(adds)
        assert recorded.name != "resnet50" or fused == 16


def test_the_transformers_fusions_are_whole(recorded):
    if "minilm" not in recorded.name:
        return
    groups = recorded.groups(recorded.runs[1])
    norms = [group for group in groups if "Sqrt" in recorded.types(group)]
    assert len(norms) == 13
    for group in norms:
        assert Counter(recorded.types(group)) >= Counter(ReduceMean=2, Sub=1, Pow=1, Div=1)
        assert len({name.partition("/LayerNorm/")[0] for name in group if "/LayerNorm/" in name}) == 1
    for group in (group for group in groups if "Erf" in recorded.types(group)):
        assert Counter(recorded.types(group)) >= Counter(Div=1, Add=1, Mul=2)
    for group in (group for group in groups if set(recorded.types(group)) & set(HEAVY)):
        assert len({name.split("/")[2] for name in group if name.startswith("/encoder/layer")}) <= 1
