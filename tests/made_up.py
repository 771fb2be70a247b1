"""A capture with invented times, so that what the analysis makes of them is known exactly.

Launches 0 and 1 (conv_a +relu_a, conv_b +relu_b) share kernel `conv`, and take 4 and 10 ms. Launch 2
(`add` +`scale`) takes 2 ms and has no samples. An inference takes 20 ms.
"""

from opblame.build.attribution import attribute
from opblame.build.launch_times import join_samples, launch_times
from opblame.build.python_lines.stacks import with_kept_frames
from opblame.model.capture import About
from opblame.model.compilation import (
    Code,
    Edit,
    Kernel,
    Launch,
    Line,
    Listing,
    Node,
    NodeChange,
    Place,
    Stage,
)
from opblame.model.profile import Profile
from opblame.model.timing import Inference, Sample, Span
from opblame.store.writer import CaptureWriter

MS = 1_000_000
LOAD, FMA, JUMP, MAX = 0x104, 0x108, 0x10D, 0x10F
NAMES = ["a/conv", "a/relu", "b/conv", "b/relu", "add", "scale"]
TYPES = ["Conv", "Relu", "Conv", "Relu", "Add", "Mul"]


def op(text, origins, nodes, parent=0, weight=1, basis="exact"):
    return Line(text, text.split()[0], parent, weight, origins, basis, nodes)


OWN = [
    op("dispatch a", (1,), (0,), weight=0),
    op("conv", (1,), (0,), 1, 9),
    op("max", (2,), (1,), 1),
    op("dispatch b", (3,), (2,), weight=0),
    op("conv", (3,), (2,), 4, 9),
    op("max", (4,), (3,), 4),
    op("dispatch c", (5,), (4,), weight=0),
    op("add", (5,), (4,), 7, 9),
    op("mul", (6,), (5,), 7),
]
MERGED = [
    op("conv", (2, 5), (0, 2), weight=9),
    op("max", (3, 6), (1, 3)),
    op("add", (8,), (4,), weight=9),
    op("call a", (1,), (0,)),
    op("call b", (4,), (2,)),
    op("call c", (7,), (4,)),
]
TILED = [op("for", (1,), (0, 2), weight=0), op("fma", (1,), (0, 2), 1, 9), op("max", (2,), (1, 3))]
ASM = [
    op("vxorps xmm0, xmm0, xmm0", (1,), (0, 2)),
    op("vmovss xmm1, dword ptr [rax]", (1,), (0, 2)),
    op("vfmadd231ss xmm0, xmm1, dword ptr [rbx]", (1,), (0, 2)),
    op("jne 0x104", (1,), (0, 2)),
    op("vmaxps ymm0, ymm0, ymm2", (2,), (1, 3), basis="inferred"),
    Line("ret", "ret"),
    op("vaddps ymm0, ymm0, ymm1", (3,), (4,)),
]
CODE = Code(
    "x86-64",
    [0x100, LOAD, FMA, JUMP, MAX, 0x113, 0x120],
    ["c5f857c0", "c5fa1008", "c4e271b903", "75f5", "c5fc5fc2", "c3", "c5fc58c1"],
    [Kernel("conv", 1, 6), Kernel("add_7_mul", 7, 7)],
)
LAUNCHES = [
    Launch("Conv a", "Conv", "conv", (0, 1), "exact", False, Place("merged", 4), Place("own", 2)),
    Launch("Conv b", "Conv", "conv", (2, 3), "exact", False, Place("merged", 5), Place("own", 5)),
    Launch("Add add", "Add", "add_7_mul", (4, 5), "exact", False, Place("merged", 6), Place("own", 8)),
]
INFERENCE = Inference(20.0, [Span(0, 0, 4 * MS), Span(1, 5 * MS, 15 * MS), Span(2, 16 * MS, 18 * MS)])
SAMPLES = [Sample(1 * MS + i, 1, address) for i, address in enumerate([FMA] * 6 + [MAX] * 2)]
SAMPLES += [Sample(6 * MS + i, 1, address) for i, address in enumerate([FMA] * 6 + [LOAD, LOAD, MAX, None])]


def write(path, names=NAMES, stacks=None):
    """`stacks` has the Python frames of each node."""
    about = About("toy.onnx", "0" * 64, "toy", "toy", "2026-01-01T00:00:00+00:00")
    about.latency_ms, about.total_ms = 19.0, 20.0
    source = [op(f"{kind} {i}", (), (i,)) for i, kind in enumerate(TYPES)]
    with CaptureWriter(path, about) as writer:
        nodes = [Node(n, TYPES[i], i + 1, n.rpartition("/")[0]) for i, n in enumerate(names)]
        writer.add_nodes(nodes)
        if stacks:
            nodes = [node._replace(frames=stack) for node, stack in zip(nodes, stacks, strict=True)]
            writer.add_python(*with_kept_frames(nodes, None))
        tiling = (
            [Edit("conv", [(1, 3)], "merged", [(1, 2)])],
            {2: NodeChange("3-tile", {"conv": 1}, {"fma": 1}, 2, [3])},
        )
        for stage, lines, extra in (
            (Stage("source", "source", "source"), source, ()),
            (Stage("own", "own", "phase", "source"), OWN, ()),
            (Stage("merged", "merged", "phase", "own"), MERGED, ()),
            (Stage("3-tile", "tile", "pass", "merged", whole=False, origins_lost=2), TILED, tiling),
            (Stage("asm", "asm", "asm", "merged"), ASM, ()),
        ):
            stage.count_ops(Listing(lines))
            writer.add_stage(stage, Listing(lines), *extra)
        writer.add_code(CODE)
        samples, _ = join_samples(SAMPLES, [INFERENCE], LAUNCHES, CODE)
        totals = launch_times([INFERENCE], LAUNCHES, samples)
        profile = Profile(
            INFERENCE.ms, totals, [INFERENCE], plain_inferences=[Inference(19.0, [])], samples=samples
        )
        writer.add_profile(LAUNCHES, profile)
        for times in attribute(writer.so_far(), samples):
            writer.add_times(*times)
        writer.finish(path)
    return path
