"""Debian's MLIR and LLVM programs, and a small module for them to lower."""

import subprocess

import pytest
from support import program

PROGRAM = """\
// Two functions, so that a nested pass has more than one to run on.
#id = affine_map<(d0) -> (d0)>
!square = memref<96x96xf32>
func.func @light(%x: memref<4096xf32>, %y: memref<4096xf32>) {
  linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]}
      ins(%x : memref<4096xf32>) outs(%y : memref<4096xf32>) {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    linalg.yield %s : f32
  }
  return
}

func.func @main_graph(%a: !square, %b: !square, %c: !square) {
  linalg.add ins(%a, %b : !square, !square) outs(%c : !square)
  linalg.matmul ins(%a, %b : !square, !square) outs(%c : !square)
  linalg.mul ins(%a, %b : !square, !square) outs(%c : !square)
  return
}
"""
HOT, HOT_LINE = "linalg.matmul#1", 16
NESTED = ["convert-linalg-to-affine-loops", "lower-affine", "cse", "convert-scf-to-cf"]
ON_THE_MODULE = [
    "convert-arith-to-llvm",
    "finalize-memref-to-llvm",
    "convert-func-to-llvm",
    "convert-cf-to-llvm",
    "reconcile-unrealized-casts",
]
PIPELINE = (
    f"builtin.module(func.func({','.join(NESTED)}),{','.join(ON_THE_MODULE)},ensure-debug-info-scope-on-llvm-func)"
).replace("func-to-llvm", "func-to-llvm{use-bare-ptr-memref-call-conv}")
CALLER = """\
static float a[96 * 96], b[96 * 96], c[96 * 96];
void light(float *, float *), main_graph(float *, float *, float *);
int main(void) { for (int i = 0; i < 300; i++) { light(a, b); main_graph(a, b, c); } return 0; }
"""


def tool(name):
    return program(*(f"{name}-{version}" for version in range(30, 18, -1)), name)


def changing():
    """The passes that change the program. In MLIR 19, that for functions lowers the branches too."""
    idle = ["convert-cf-to-llvm"] * tool("mlir-opt").endswith("-19")
    return [name for name in (*NESTED, *ON_THE_MODULE) if name not in idle]


def run(folder, name, *words, into=None):
    """With `into`, all that it prints goes to that file."""
    done = subprocess.run([tool(name), *words], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout.decode()
    if into:
        (folder / into).write_bytes(done.stdout)


def lower(folder, *flags, source="prog.mlir", output="low.mlir", log=None):
    run(folder, "mlir-opt", source, f"--pass-pipeline={PIPELINE}", "-o", output, *flags, into=log)


def build(folder, lowered, binary, level="-O2"):
    run(folder, "mlir-translate", "--mlir-to-llvmir", lowered, "-o", "low.ll")
    run(folder, "llc", level, "-filetype=obj", "-relocation-model=pic", "low.ll", "-o", "low.o")
    (folder / "main.c").write_text(CALLER)
    run(folder, "cc", "-g", "-Wl,--build-id", "main.c", "low.o", "-o", binary)


def profile(folder, binary, data, *flags):
    words = ["record", "-q", "-N", "-e", "cpu-clock:u", "-F", "999", *flags, "-o", data, f"./{binary}"]
    done = subprocess.run([tool("perf"), *words], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"this machine does not let perf sample: {done.stderr[:200]}")
