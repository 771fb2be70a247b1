"""A compressed file reads as its content, whatever its name, from a file or a pipe, whole or cut off."""

import bz2
import gzip
import lzma
import os
import subprocess
import sys
import threading
import zlib

import pytest
import zstandard
from support import cli

from opblame.io.streams import InputFile

DATA = "".join(f"line {number} took {number / 7} ms\n" for number in range(15_000)).encode()
PACKERS = {"gzip": gzip.compress, "zstd": zstandard.compress, "xz": lzma.compress, "bzip2": bz2.compress}


def content(path):
    file = InputFile(path)
    return b"".join(file.blocks()), file.damage


@pytest.mark.parametrize("packer", [*PACKERS, "none"])
@pytest.mark.parametrize("name", ["log", "log.gz", "log.zst"])
def test_the_content_decides_and_no_program_starts(packer, name, tmp_path, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda *words, **options: pytest.fail("a program started"))
    pack = PACKERS.get(packer, bytes)
    (path := tmp_path / name).write_bytes(pack(DATA[:1000]) + pack(DATA[1000:]))
    assert content(path) == (DATA, [])


@pytest.mark.parametrize("packer", PACKERS)
def test_a_pipe_whose_first_bytes_come_one_by_one(packer, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    packed = PACKERS[packer](DATA.decode().encode("utf-16"))

    def write():
        with pipe.open("wb") as file:
            for index in range(8):
                file.write(packed[index : index + 1])
                file.flush()
            file.write(packed[8:])

    threading.Thread(target=write, daemon=True).start()
    assert content(pipe) == (DATA, [])


@pytest.mark.parametrize("size", [200, 3000, 60_000])
def test_a_cut_off_file_loses_a_thousandth_at_most(size, tmp_path):
    (path := tmp_path / "log").write_bytes(gzip.compress(DATA)[:size])
    recoverable = zlib.decompressobj(31).decompress(path.read_bytes())
    data, damage = content(path)
    assert recoverable.startswith(data)
    assert len(data) >= 0.999 * len(recoverable) - 2  # Decoders differ on the last symbol before a cut.
    assert damage == ["is compressed and cut off"]


@pytest.mark.parametrize("packer", PACKERS)
def test_damage_is_named(packer, tmp_path):
    packed = PACKERS[packer](DATA)
    (path := tmp_path / "log").write_bytes(packed[:6] + b"\xff" * 2000)
    assert content(path)[1][0].startswith("is compressed and ")


def test_a_clean_text_is_not_copied(tmp_path):
    (path := tmp_path / "m.mlir").write_bytes(DATA + b"x" * 1_000_000)
    assert InputFile(path).clean_path(tmp_path) == path


def test_importing_the_readers_loads_no_library_for_files():
    code = "import sys, opblame.io.streams; print({'xopen', 'webencodings', 'zstandard'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.runtime
def test_tensorflows_worker_gets_a_text_that_is_decoded(tmp_path):
    text = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = "tf.Neg"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
"""
    pytest.importorskip("tensorflow")
    (path := tmp_path / "m.mlir").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    cli("record", path, "-o", tmp_path / "run.opb")
    assert "Neg" in cli("top", tmp_path / "run.opb").stdout
