"""Verbose logs with invented times, and the real ones of `../shared`."""

import pytest
from places import SHARED

import opblame

SAMPLES = SHARED / "samples/onednn"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="../shared is missing")


def tensors(*parts):
    """From `src:f32:abcd`, in the spelling of 3.6 and later."""
    return " ".join("{}:{}::blocked:{}::f0".format(*part.split(":")) for part in parts)


def conv(
    channels=16,
    implementation="jit:avx2",
    direction="forward_inference",
    dtype="f32",
    tag="aBcd8b",
    attributes="",
):
    operands = tensors(f"src:{dtype}:{tag}", f"wei:{dtype}:ABcd8b8a", f"dst:{dtype}:{tag}")
    shape = f"mb2_ic{channels}oc16_ih7oh7kh3sh1dh0ph1_iw7ow7kw3sw1dw0pw1"
    return (
        f"cpu,convolution,{implementation},{direction},{operands},{attributes},alg:convolution_direct,{shape}"
    )


def reorder(shape="2x16x7x7", implementation="jit:uni", to="aBcd8b"):
    return f"cpu,reorder,{implementation},undef,{tensors('src:f32:abcd', f'dst:f32:{to}')},,,{shape}"


def header(version="3.12.0", threads=1, isa="Intel AVX2"):
    facts = (f"oneDNN v{version} (commit N/A)", f"cpu,runtime:OpenMP,nthr:{threads}", f"cpu,isa:{isa}")
    return "".join(f"onednn_verbose,v1,info,{fact}\n" for fact in facts)


def line(call, ms, operation="exec", stamp=None):
    return (
        f"onednn_verbose,v1,{'' if stamp is None else f'{stamp:.6f},'}primitive,{operation},{call},{ms:g}\n"
    )


def text_of(times, calls=10, **facts):
    """`times` has each call's ms, or a list with one for each time that it runs."""
    series = {call: ms if isinstance(ms, list) else [ms] * calls for call, ms in times.items()}
    rounds = range(max(map(len, series.values())))
    return header(**facts) + "".join(
        line(c, ms[n]) for n in rounds for c, ms in series.items() if n < len(ms)
    )


def written(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def top_of(path, text=None, by="operation"):
    with opblame.open(path if text is None else written(path / "run.log", text)) as run:
        return run.top(by)
