"""Abacus is a made-up runtime. `test_new_tool.py` adds this package to a copy of opblame."""

from opblame.tools.base.backend import Backend
from opblame.tools.base.file_kinds import ONNX_MODEL, Evidence, FileKind
from opblame.tools.base.tool import Importer, Tool

TIMES = FileKind("Abacus's times", Evidence.HEADER, lambda head: head.text.startswith("# abacus times\n"))


def _open(job):
    from opblame.tools.abacus.session import AbacusSession

    return AbacusSession(job)


def _import(files, builder, progress):
    from opblame.tools.abacus.importer import import_files

    return import_files(files, builder)


TOOL = Tool(
    backend=Backend(name="abacus", title="Abacus", formats=("onnx",), open=_open, packages=("numpy",)),
    importer=Importer(
        title="a file of Abacus's times",
        reads="Abacus's times",
        kinds=(TIMES,),
        beside=(ONNX_MODEL,),
        import_files=_import,
    ),
)
