"""The answers of `export` and `report`."""

from typing import TypedDict

from opblame.analysis.results.base import Result, RunResult


class BatchFile(TypedDict):
    file: str
    driver: str
    problems: int
    ms: float


class LeftOut(TypedDict):
    name: str
    ms: float
    why: str


class Batches(Result):
    version: str
    rows: list[BatchFile]
    left_out: list[LeftOut]


class Exported(RunResult):
    format: str
    files: list[str]
    how: str


class Reported(Result):
    title: str
    views: list[str]
    bytes: int
