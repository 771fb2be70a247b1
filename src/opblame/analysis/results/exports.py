"""The answer of `export`."""

from typing import TypedDict

from opblame.analysis.results.base import Result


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
