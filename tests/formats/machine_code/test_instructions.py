import pytest

from opblame.analysis.time.loop_detection import hottest_loop, loops_of, vector_width
from opblame.formats.machine_code.instructions import kind_of, vector_bits


@pytest.mark.parametrize(
    ("architecture", "text", "kind", "bits"),
    [
        ("x86-64", "vfmadd231ss xmm4, xmm5, dword ptr [rbx + rsi]", "multiply-add", 0),
        ("x86-64", "vfmadd213ps zmm3, zmm9, zmm2", "multiply-add", 512),
        ("x86-64", "vpmaddwd ymm0, ymm1, ymm2", "multiply-add", 256),
        ("x86-64", "vpminsd ymm0, ymm1, ymm2", "arithmetic", 256),
        ("x86-64", "mulsd xmm0, xmm1", "arithmetic", 0),
        ("x86-64", "vcvtsi2ss xmm0, xmm1, eax", "arithmetic", 0),
        ("x86-64", "vbroadcastss ymm2, dword ptr [r12]", "load", 256),
        ("x86-64", "vbroadcastss ymm2, xmm0", "shuffle", 256),
        ("x86-64", "vmovups ymmword ptr [rdi], ymm0", "store", 256),
        ("x86-64", "vxorps xmm0, xmm0, xmm0", "other", 128),
        ("x86-64", "lea rax, [rbx + 4]", "integer", 0),
        ("x86-64", "popcnt rax, rbx", "integer", 0),
        ("aarch64", "fmla v0.4s, v1.4s, v2.s[0]", "multiply-add", 128),
        ("aarch64", "fmadd s0, s1, s2, s0", "multiply-add", 0),
        ("aarch64", "fadd v0.2s, v0.2s, v1.2s", "arithmetic", 64),
        ("aarch64", "ldr q0, [x1], #0x10", "load", 128),
        ("aarch64", "madd x0, x1, x2, x3", "integer", 0),
        ("aarch64", "b.ne #0x40", "branch", 0),
    ],
)
def test_kind_and_width(architecture, text, kind, bits):
    assert (kind_of(architecture, text), vector_bits(architecture, text)) == (kind, bits)


def test_vector_loads_do_not_hide_scalar_arithmetic():
    assert vector_width("x86-64", ["vmovups ymm0, ymmword ptr [rax]"] * 3 + ["vaddss xmm0, xmm0, xmm1"]) == 0
    assert vector_width("x86-64", ["vmovups ymm0, ymmword ptr [rax]", "add rax, 32"]) == 256
    assert vector_width("x86-64", ["imul eax, ecx", "add edx, eax"]) == 0
    assert vector_width("aarch64", ["fmla z0.s, p0/m, z1.s, z2.s"]) is None


def test_the_hot_loop_is_found_by_control_flow_and_not_by_layout():
    texts = ["nop", "nop", "je 0x17", "nop", "jne 0x13", "jne 0x11", "ret", "nop", "jmp 0x13"]
    addresses = range(0x10, 0x19)
    loops = loops_of("x86-64", addresses, texts)
    assert hottest_loop(loops, {3: 5, 1: 1}) == ([3, 4], True)
    assert hottest_loop(loops, {3: 1, 7: 5}) == ([1, 2, 5, 7, 8], True)
    assert hottest_loop(loops, {0: 1}) == ([0, 6], False)
