"""Defines the answers of `export` and `report`."""

from typing import TypedDict

from opblame.analysis.results.common_keys import Result, RunResult


class BatchFile(TypedDict):
    """The batch file for one of benchdnn's drivers."""

    file: str
    driver: str
    problems: int
    ms: float


class LeftOut(TypedDict):
    """A logged operation that benchdnn cannot express."""

    name: str
    ms: float
    why: str


class Batches(Result):
    """The answer of an export for benchdnn."""

    version: str
    """The version of benchdnn that the files are for."""
    rows: list[BatchFile]
    left_out: list[LeftOut]


class Exported(RunResult):
    """The answer of any other `export`."""

    format: str
    files: list[str]
    how: str
    """How to read the files."""
    ranks: list[int]
    """The files have these ranks side by side. It is empty if they have one run."""


class Reported(Result):
    """The answer of `report`."""

    title: str
    views: list[str]
    bytes: int
