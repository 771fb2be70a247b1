"""Assembles the x86-64 loops that find a processor's limits.

A library's product would not do: it reaches nine tenths of the limit, and another library may beat it. The
loops follow the System V convention, and take an address, a number of bytes and a number of repeats.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from iced_x86 import BlockEncoder, Code, Instruction, MemoryOperand, Register

_ACCUMULATORS = 14
"""This many independent sums hide the latency of an instruction. The two other registers are its factors."""
_VECTORS_IN_A_STEP = 4
_LOOP_START = 1
_PASS_START = 2
"""These stand for the addresses of jumps' targets, until the encoder lays the code out."""


class _Arithmetic(NamedTuple):
    """An instruction that multiplies and adds."""

    precision: str
    feature: str
    """The processor has it if Linux lists this flag."""
    code: Any
    vector_bytes: int
    element_bytes: int


_ARITHMETIC = (
    _Arithmetic("f32", "fma", Code.VEX_VFMADD231PS_YMM_YMM_YMMM256, 32, 4),
    _Arithmetic("f32", "avx512f", Code.EVEX_VFMADD231PS_ZMM_K1Z_ZMM_ZMMM512B32_ER, 64, 4),
    _Arithmetic("f64", "fma", Code.VEX_VFMADD231PD_YMM_YMM_YMMM256, 32, 8),
    _Arithmetic("f64", "avx512f", Code.EVEX_VFMADD231PD_ZMM_K1Z_ZMM_ZMMM512B64_ER, 64, 8),
    _Arithmetic("bf16", "avx512_bf16", Code.EVEX_VDPBF16PS_ZMM_K1Z_ZMM_ZMMM512B32, 64, 2),
    _Arithmetic("f16", "avx512_fp16", Code.EVEX_VFMADD231PH_ZMM_K1Z_ZMM_ZMMM512B16_ER, 64, 2),
    _Arithmetic("i8", "avx2", Code.VEX_VPMADDUBSW_YMM_YMM_YMMM256, 32, 1),
    _Arithmetic("i8", "avx512bw", Code.EVEX_VPMADDUBSW_ZMM_K1Z_ZMM_ZMMM512, 64, 1),
    _Arithmetic("i8", "avx_vnni", Code.VEX_VPDPBUSD_YMM_YMM_YMMM256, 32, 1),
    _Arithmetic("i8", "avx512_vnni", Code.EVEX_VPDPBUSD_ZMM_K1Z_ZMM_ZMMM512B32, 64, 1),
)


class ArithmeticLoop(NamedTuple):
    """A loop that only computes."""

    precision: str
    operations: int
    """It does this many in each repeat."""
    code: bytes


def _register(vector_bytes: int, number: int) -> Any:
    first = Register.ZMM0 if vector_bytes == 64 else Register.YMM0
    return first + number


def _function(body: Sequence[Instruction]) -> bytes:
    """Returns a function that repeats `body` as often as its third argument says."""
    body[0].ip = _PASS_START
    encoder = BlockEncoder(64)
    encoder.add_many(
        [
            Instruction.create(Code.VEX_VZEROALL),
            *body,
            Instruction.create_reg(Code.DEC_RM64, Register.RDX),
            Instruction.create_branch(Code.JNE_REL32_64, _PASS_START),
            Instruction.create(Code.VEX_VZEROUPPER),
            Instruction.create(Code.RETNQ),
        ]
    )
    return encoder.encode(0)


def arithmetic_loops(features: Collection[str]) -> list[ArithmeticLoop]:
    """Returns a loop for each instruction that the processor has."""
    loops = []
    for precision, feature, code, vector_bytes, element_bytes in _ARITHMETIC:
        if feature not in features:
            continue
        *sums, left, right = (_register(vector_bytes, number) for number in range(_ACCUMULATORS + 2))
        body = [Instruction.create_reg_reg_reg(code, total, left, right) for total in sums]
        operations = 2 * _ACCUMULATORS * vector_bytes // element_bytes
        loops.append(ArithmeticLoop(precision, operations, _function(body)))
    return loops


def memory_loop(features: Collection[str], *, writes: bool) -> bytes:
    """Returns a loop that reads all the bytes, and with `writes` puts them back.

    It goes through their two halves at once, since one stream does not keep the memory busy.
    """
    vector_bytes = 32
    load, store = Code.VEX_VMOVUPS_YMM_YMMM256, Code.VEX_VMOVUPS_YMMM256_YMM
    if "avx512f" in features:
        vector_bytes = 64
        load, store = Code.EVEX_VMOVUPS_ZMM_K1Z_ZMMM512, Code.EVEX_VMOVUPS_ZMMM512_K1Z_ZMM

    step = []
    for second_half in (Register.NONE, Register.RCX):
        for number in range(_VECTORS_IN_A_STEP):
            place = MemoryOperand(Register.RAX, second_half, displ=number * vector_bytes, displ_size=8)
            vector = _register(vector_bytes, number)
            step.append(Instruction.create_reg_mem(load, vector, place))
            if writes:
                step.append(Instruction.create_mem_reg(store, place, vector))
    step[0].ip = _LOOP_START
    return _function(
        [
            Instruction.create_reg_reg(Code.MOV_R64_RM64, Register.RAX, Register.RDI),
            Instruction.create_reg_reg(Code.MOV_R64_RM64, Register.RCX, Register.RSI),
            Instruction.create_reg_i32(Code.SHR_RM64_IMM8, Register.RCX, 1),
            Instruction.create_reg_mem(
                Code.LEA_R64_M, Register.R8, MemoryOperand(Register.RAX, Register.RCX)
            ),
            *step,
            Instruction.create_reg_i32(Code.ADD_RM64_IMM32, Register.RAX, _VECTORS_IN_A_STEP * vector_bytes),
            Instruction.create_reg_reg(Code.CMP_R64_RM64, Register.RAX, Register.R8),
            Instruction.create_branch(Code.JB_REL32_64, _LOOP_START),
        ]
    )
