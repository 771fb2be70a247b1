"""Tells the files of Nsight Systems from others."""

from opblame.tools.base.file_kinds import Evidence, FileKind

# The list of tables may lie anywhere in a database, so the importer is the one to refuse any other.
EXPORT = FileKind(
    "SQLite database", Evidence.MAGIC_NUMBER, lambda head: head.data.startswith(b"SQLite format 3\0")
)
REPORT = FileKind(
    "report of Nsight Systems",
    Evidence.MAGIC_NUMBER,
    lambda head: head.data.startswith(b"NVIDIA Tegra Profiler Report"),
    endings=(".nsys-rep", ".qdrep"),
)
