"""The timers that go into Inductor's generated Python leave its results, and its own code, as they are."""

import importlib.util

import pytest

from opblame.tools.pytorch.worker.wrapper_code import WrapperCode

GENERATED = """\
import operator as extern_kernels
empty_strided_cpu = reinterpret_tensor = lambda value, *_: value

def body(args):
    buf9 = extern_kernels.neg(args[0])
    return buf9

class Runner:
    def call(self, args):
        arg0_1, arg1_1 = args
        args.clear()
        buf0 = empty_strided_cpu(0)
        buf1 = extern_kernels.mul(arg0_1, arg1_1)
        buf2 = reinterpret_tensor(buf1, (1,))  # reuse
        for _ in range(2):
            buf3 = body([buf2])
        return (buf3, )

call = Runner().call
"""


@pytest.fixture
def module(tmp_path):
    (tmp_path / "generated.py").write_text(GENERATED)
    spec = importlib.util.spec_from_file_location("generated", tmp_path / "generated.py")
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


def test_each_launch_is_timed_while_the_timers_are_on(module):
    log = []
    code = WrapperCode(module, log)
    original = module.Runner.call.__code__
    code.switch_timers(on=True)
    assert module.call([3, 4]) == (-12,)
    assert [line for line, _, _ in log] == [13, 5, 5]
    assert sorted(time for _, *times in log for time in times) == [
        time for _, *times in log for time in times
    ]

    code.switch_timers(on=False)
    assert module.Runner.call.__code__ is original


def test_launches_and_reused_buffers_are_read_from_the_code(module):
    described = WrapperCode(module, []).describe()
    launch = {"line": 13, "function": "extern_kernels.mul", "reads": ["arg0_1", "arg1_1"], "writes": ["buf1"]}
    assert described["launches"][1] == launch
    assert described["aliases"] == {"buf2": {"of": "buf1", "is_reuse": True}}
    assert (described["parameters"], described["results"]) == (["arg0_1", "arg1_1"], ["buf3"])
