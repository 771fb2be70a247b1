"""The counters of `benchmark_app`: its CSV and JSON reports, and what `-pc` prints."""

import csv
import json
import re
from collections.abc import Iterator
from statistics import fmean
from typing import Any, NamedTuple

_HEADER = re.compile(
    r"^(?=.*layerName)(?=.*realTime).*?([;,\t]) *\"?execStatus.*$", re.MULTILINE | re.IGNORECASE
)
IS_REPORT = re.compile(
    r'(?i:execStatus"? *[;,\t] *"?layerType)|"(?:avg|detailed|sorted)_performance"'
    r"|layerType: \S+ *(?:execType|real_?[tT]ime): "
)
CUT = "..."
"""It ends a name that `-pc` has shortened."""

_PRINTED = re.compile(
    r"(?:\[ INFO \] )?(.*?) *(?:(?:Layer)?Status\.)?(EXECUTED|NOT_RUN|OPTIMIZED_OUT) *layerType: (\S*?) *"
    r"((?:execType|real_?[tT]ime)\b.*)"
)
_KERNEL = re.compile(r"execType: (\S*?) *(?:real_?[tT]ime|$| )")
_TIME = re.compile(
    r"real_?[tT]ime( \(ms\))?: *(?:(\d+):(\d\d):)?(\d+(?:[.,]\d+)?(?:e[-+]?\d+)?) *(?:cpu|$| )"
)
_TOTAL = re.compile(r"(?:\[ INFO \] )?\s*Total time")
_COLUMNS = ("layername", "execstatus", "layertype", "exectype", "realtime (ms)")


class Counter(NamedTuple):
    name: str
    ran: bool
    type: str
    kernel: str
    ms: float
    """Its mean in an inference."""


def _from_json(report: Any) -> Iterator[list[Counter]]:
    for key, value in report.items():
        for request in (
            (value if isinstance(value, list) else [value]) if key.endswith("_performance") else ()
        ):
            keys = ("name", "status", "node_type", "exec_type", "real_time")
            yield [_counter(*(str(node[key]) for key in keys)) for node in request["nodes"]]


def _counter(name: str, status: str, kind: str, kernel: str, ms: str) -> Counter:
    if not 0 <= (time := float(ms.replace(",", "."))) < 1e12:
        raise ValueError(f"{name} has the time {ms}")
    return Counter(name, "EXECUTED" in status, kind, kernel, time)


def _printed(line: str) -> Counter | None:
    """Up to 2022.2 a time is in microseconds, or as Python prints a `timedelta`. Later ones say `(ms)`."""
    if not (found := _PRINTED.match(line)):
        return None
    name, status, kind, rest = found.groups()
    if not (time := _TIME.search(rest)):
        raise ValueError(f"{name} has no time")
    in_ms, hours, minutes, digits = time.groups()
    ms = float(digits.replace(",", "."))
    if hours:
        ms = 1000 * (3600 * int(hours) + 60 * int(minutes) + ms)
    elif not in_ms:
        ms /= 1000
    kernel = _KERNEL.search(rest)
    return _counter(name.strip(), status, kind, kernel[1] if kernel else "", str(ms))


def _rows(text: str) -> Iterator[Counter | None]:
    """None for a total. A name in a table is not quoted, though it may hold the separator."""
    if not (header := _HEADER.search(text[: 1 << 16])):
        for line in text.split("\n"):
            if "layerType:" in line and (counter := _printed(line[:4096])):
                yield counter
            elif _TOTAL.match(line):
                yield None
        return
    titles, *rows = csv.reader(text[header.start() :].split("\n"), delimiter=header[1], skipinitialspace=True)
    places = [[title.strip().lower() for title in titles].index(column) for column in _COLUMNS]
    for row in (row for row in rows if any(row) and row != titles):
        extra = max(0, len(row) - len(titles))
        row = [header[1].join(row[: extra + 1]), *row[extra + 1 :]]
        if row[0] == "Total" or row[0].startswith("Total time"):
            yield None
        elif len(row) == len(titles):
            yield _counter(*(row[place] for place in places))


def _from_lines(text: str) -> Iterator[list[Counter]]:
    """Only a list that ends in its total is whole."""
    counters: list[Counter] = []
    for row in _rows(text):
        if row:
            counters.append(row)
        elif counters:
            yield counters
            counters = []


def read_counters(text: str) -> list[Counter]:
    """The mean over the requests that ran. Raises ValueError for a report that is not whole."""
    try:
        lists = list(_from_json(json.loads(text)) if text.lstrip().startswith("{") else _from_lines(text))
    except (LookupError, TypeError, AttributeError, RecursionError, csv.Error) as error:
        raise ValueError("a layer lacks a field") from error
    if not lists:
        raise ValueError("it has no whole list of layers")
    if not (used := [each for each in lists if any(counter.ms for counter in each)]):
        return []
    if len({tuple(sorted(counter.name for counter in each)) for each in used}) > 1:
        raise ValueError("its lists are of different layers")
    by_name = [sorted(range(len(each)), key=lambda index: each[index][:4]) for each in used]
    means = {
        places[0]: fmean(each[place].ms for each, place in zip(used, places, strict=True))
        for places in zip(*by_name, strict=True)
    }
    return [counter._replace(ms=means[index]) for index, counter in enumerate(used[0])]
