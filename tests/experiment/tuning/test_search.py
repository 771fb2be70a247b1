"""The order of the search, with made-up times."""

from types import SimpleNamespace

import pytest

from opblame.experiment.tuning.candidates import Candidate, Menu, Scope
from opblame.experiment.tuning.search import Search
from opblame.experiment.tuning.trials import Leader
from opblame.model.setup import Setup
from opblame.runtime.inputs import InputRequest
from opblame.tools.base.remedies import Remedy, setting


class MadeUpTrials:
    """`cost` takes the remedies by name, and returns a time, or a time and a cosine."""

    def __init__(self, cost):
        self.cost = cost
        self.leader = Leader(Candidate(Setup("toy")))
        self.rows = {self.leader.candidate: {}}

    def has_tried(self, candidate):
        return candidate in self.rows

    def run(self, candidate, tried, finding=None, wins_ties=False):
        result = self.cost({remedy.name.partition(" but")[0]: remedy for remedy in candidate.remedies})
        ratio, cosine = result if isinstance(result, tuple) else (result, 1)
        verdict = (
            "same" if ratio == self.leader.ratio else "faster" if ratio < self.leader.ratio else "slower"
        )
        if cosine < 0.99:
            verdict = "inaccurate"
        if verdict == "faster" or (wins_ties and verdict == "same"):
            self.leader = Leader(candidate, ratio)
        self.rows[candidate] = {"verdict": verdict, "ratio": ratio, "cosine": cosine}
        return self.rows[candidate]


def searched(remedies, cost, nodes=()):
    trials = MadeUpTrials(cost)
    menu = SimpleNamespace(
        remedies=lambda base: remedies, finding_for=lambda remedy: None, other_backends=list
    )
    search = Search(trials, menu, lambda candidate: list(nodes))
    search.run()
    assert search.untried() == []
    return trials


def named(names):
    return [Remedy(name=name, does="") for name in names]


def names_of(candidate):
    return "".join(remedy.name for remedy in candidate.in_order)


def test_two_remedies_that_do_nothing_alone_are_found_and_the_idle_ones_left_out():
    trials = searched(named("abcdef"), lambda on: 0.25 if "b" in on and "e" in on else 1)
    assert names_of(trials.leader.candidate) == "be"
    assert len(trials.rows) < 20


def test_a_loser_is_not_tried_again():
    trials = searched(named("abc"), lambda on: (2 if "a" in on else 1) * (0.5 if "c" in on else 1))
    assert names_of(trials.leader.candidate) == "c"
    assert [names_of(candidate) for candidate in trials.rows if "a" in names_of(candidate)] == ["a"]


def test_a_harmful_pair_does_not_hide_a_good_one():
    def cost(on):
        return 3 if "a" in on and "d" in on else 0.5 if "c" in on and "d" in on else 1

    assert names_of(searched(named("abcd"), cost).leader.candidate) == "cd"


def test_the_best_value_of_one_option_wins():
    remedies = [setting("size", value, "") for value in "123"]
    times = {"size=1": 0.9, "size=2": 0.5, "size=3": 0.7}
    trials = searched(remedies, lambda on: times[next(iter(on))])
    assert str(trials.leader.candidate.setup) == "toy,size=2"


@pytest.mark.parametrize("needed", [1, 7, 30])
def test_about_the_fewest_sensitive_layers_are_kept(needed):
    def cost(on):
        kept = len(on["int8"].kept)
        return 0.3 + 0.7 * kept / 64, 1 if kept >= needed else 0.9

    nodes = [f"n{number}" for number in range(64)]
    trials = searched([Remedy(name="int8", does="", rewrite="x", knob="p", is_lossy=True)], cost, nodes)
    [remedy] = trials.leader.candidate.remedies
    assert needed <= len(remedy.kept) <= needed + 3
    assert list(remedy.kept) == nodes[: len(remedy.kept)]


def menu_of(setup, types=("MatMul",), findings=(), threads=1, **scope):
    request = SimpleNamespace(setup=Setup.parse(setup), input_files=[], inputs=InputRequest())
    nodes = [SimpleNamespace(type=each) for each in types]
    start = SimpleNamespace(
        request=request, capture=SimpleNamespace(nodes=nodes, about=SimpleNamespace(threads=threads))
    )
    return Menu(start, findings, Scope(**scope)).remedies(request.setup)


@pytest.mark.parametrize("backend", ["ort", "openvino", "iree", "inductor", "torch", "xla", "tf"])
def test_by_default_no_remedy_costs_accuracy_or_changes_the_threads(backend):
    types = ("MatMul", "Conv", "Softmax", "Erf", "DequantizeLinear", "ReadValue")
    start = Setup.parse(f"{backend},threads=2,env.OMP_NUM_THREADS=2,env.TOKEN=s3cret,python=p")
    for remedy in menu_of(str(start), types, ["unpacks-to-float"], threads=2):
        assert not remedy.is_lossy
        assert set(start.options) <= set(remedy.applied_to(start).options)
        assert remedy.applied_to(start).all("threads") == ["2"]


def test_what_the_profile_points_at_is_first():
    remedies = menu_of("ort,opt=1", ["MatMul", "Softmax", "GroupQueryAttention"], ["cache-copies"])
    assert [remedy.name for remedy in remedies[:2]] == ["cache=shared", "without opt"]


def test_a_precision_that_the_user_chose_is_not_taken_away():
    assert not [remedy for remedy in menu_of("openvino,precision=f32") if remedy.drops]


def test_ranges_are_not_learnt_from_seeded_inputs():
    names = [remedy.name for remedy in menu_of("ort", ["Conv", "Gemm"], is_lossy=True)]
    assert "dynamic int8" in names
    assert "static int8" not in names


def test_a_flag_replaces_the_users_of_its_name_and_no_other():
    start = Setup.parse("iree,flag=--iree-opt-level=O1,flag=--other")
    changed = setting("flag", "--iree-opt-level=O3", "").applied_to(start)
    assert changed.all("flag") == ["--other", "--iree-opt-level=O3"]
