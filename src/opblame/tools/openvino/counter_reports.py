"""Reads the counters of `benchmark_app`: its CSV and JSON reports, and what `-pc` prints."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import Any, NamedTuple

CUT_MARK = "..."
"""This ends a name that `-pc` has shortened."""

_TABLE_HEADER = re.compile(
    r"^(?=.*layerName)(?=.*realTime).*?(?P<separator>[;,\t]) *\"?execStatus.*$", re.MULTILINE | re.IGNORECASE
)
_TABLE_COLUMNS = ("layername", "execstatus", "layertype", "exectype", "realtime (ms)")
_JSON_KEYS = ("name", "status", "node_type", "exec_type", "real_time")
"""Both list the fields in the order of the parameters of `_parse_counter`."""

_PRINTED_LINE = re.compile(
    r"(?:\[ INFO \] )?(?P<name>.*?) *"
    r"(?:(?:Layer)?Status\.)?(?P<status>EXECUTED|NOT_RUN|OPTIMIZED_OUT) *"
    r"layerType: (?P<type>\S*?) *"
    r"(?P<rest>(?:execType|real_?[tT]ime)\b.*)"  # Releases differ in the order of the other fields.
)
_PRINTED_KERNEL = re.compile(r"execType: (?P<kernel>\S*?) *(?:real_?[tT]ime|$| )")
_PRINTED_TIME = re.compile(
    r"real_?[tT]ime(?P<in_ms> \(ms\))?: *"
    r"(?:(?P<hours>\d+):(?P<minutes>\d\d):)?"
    r"(?P<number>\d+(?:[.,]\d+)?(?:e[-+]?\d+)?) *(?:cpu|$| )"
)
_PRINTED_TOTAL = re.compile(r"(?:\[ INFO \] )?\s*Total time")

_MAX_MS = 1e12
"""A time that is not below this is damaged."""
_MAX_HEADER_OFFSET = 1 << 16
"""A table's header is looked for in this many characters at the start of a file."""
_MAX_LINE_LENGTH = 4096
"""Only this many characters of a printed line are parsed."""


class Counter(NamedTuple):
    """Is one layer's row in a report."""

    name: str
    ran: bool
    type: str
    kernel: str
    ms: float
    """This is its mean time in an inference."""


def _parse_decimal(text: str) -> float:
    """Parses a number with a decimal point or a decimal comma."""
    return float(text.replace(",", "."))


def _parse_counter(name: str, status: str, layer_type: str, kernel: str, ms_text: str) -> Counter:
    ms = _parse_decimal(ms_text)
    if not 0 <= ms < _MAX_MS:
        raise ValueError(f"{name} has the time {ms_text}")
    return Counter(name, ran="EXECUTED" in status, type=layer_type, kernel=kernel, ms=ms)


def _requests_in_json(report: Any) -> Iterator[list[Counter]]:
    """Yields the counters of each inference request."""
    for key, value in report.items():
        if not key.endswith("_performance"):
            continue
        requests = value if isinstance(value, list) else [value]
        for request in requests:
            yield [_parse_json_node(node) for node in request["nodes"]]


def _parse_json_node(node: Any) -> Counter:
    fields = [str(node[key]) for key in _JSON_KEYS]
    return _parse_counter(*fields)


def _printed_ms(time: re.Match[str]) -> float:
    """Converts a printed time to milliseconds.

    Up to 2022.2 it is in microseconds, or as Python prints a `timedelta`. Later releases say `(ms)`.
    """
    number = _parse_decimal(time["number"])
    if time["hours"]:
        return 1000 * (3600 * int(time["hours"]) + 60 * int(time["minutes"]) + number)
    return number if time["in_ms"] else number / 1000


def _parse_printed_line(line: str) -> Counter | None:
    fields = _PRINTED_LINE.match(line)
    if not fields:
        return None
    time = _PRINTED_TIME.search(fields["rest"])
    if not time:
        raise ValueError(f"{fields['name']} has no time")
    kernel_match = _PRINTED_KERNEL.search(fields["rest"])
    kernel = kernel_match["kernel"] if kernel_match else ""
    return _parse_counter(
        fields["name"].strip(), fields["status"], fields["type"], kernel, str(_printed_ms(time))
    )


def _printed_rows(text: str) -> Iterator[Counter | None]:
    """Yields the counters that `-pc` printed, and None for each total."""
    for line in text.split("\n"):
        counter = _parse_printed_line(line[:_MAX_LINE_LENGTH]) if "layerType:" in line else None
        if counter:
            yield counter
        elif _PRINTED_TOTAL.match(line):
            yield None


def _table_rows(table: str, separator: str) -> Iterator[Counter | None]:
    """Yields the counters of a table that starts with its header, and None for each total."""
    titles, *rows = csv.reader(table.split("\n"), delimiter=separator, skipinitialspace=True)
    plain_titles = [title.strip().lower() for title in titles]
    columns = [plain_titles.index(title) for title in _TABLE_COLUMNS]
    for row in rows:
        if not any(row) or row == titles:
            continue
        # A name is not quoted, though it may hold the separator. So any extra cells are parts of it.
        name_cells = 1 + max(0, len(row) - len(titles))
        name = separator.join(row[:name_cells])
        cells = [name, *row[name_cells:]]
        if name == "Total" or name.startswith("Total time"):
            yield None
        elif len(cells) == len(titles):
            yield _parse_counter(*(cells[column] for column in columns))


def _split_at_totals(rows: Iterable[Counter | None]) -> Iterator[list[Counter]]:
    """Yields the counters of each inference request. Only a list that ends in its total is whole."""
    counters: list[Counter] = []
    for row in rows:
        if row:
            counters.append(row)
        elif counters:
            yield counters
            counters = []


def _read_requests(text: str) -> Iterator[list[Counter]]:
    """Returns the counters of each inference request, in whichever form the report has."""
    if text.lstrip().startswith("{"):
        return _requests_in_json(json.loads(text))
    if header := _TABLE_HEADER.search(text[:_MAX_HEADER_OFFSET]):
        return _split_at_totals(_table_rows(text[header.start() :], header["separator"]))
    return _split_at_totals(_printed_rows(text))


def _indexes_by_layer(counters: list[Counter]) -> list[int]:
    """Returns the indexes of the counters in an order that does not depend on their times."""
    layers = [(counter.name, counter.ran, counter.type, counter.kernel) for counter in counters]
    return sorted(range(len(layers)), key=layers.__getitem__)


def _mean_counters(requests: list[list[Counter]]) -> list[Counter]:
    """Returns the first request's counters with the mean times of all, whose rows may be in other orders."""
    orders = [_indexes_by_layer(request) for request in requests]
    means = list(requests[0])
    for indexes in zip(*orders, strict=True):  # These are one layer's, in each request.
        ms = fmean(request[index].ms for request, index in zip(requests, indexes, strict=True))
        means[indexes[0]] = means[indexes[0]]._replace(ms=ms)
    return means


def read_counters(text: str) -> list[Counter]:
    """Returns the means over the requests that ran. Raises ValueError for a report that is not whole."""
    try:
        requests = list(_read_requests(text))
    except (LookupError, TypeError, AttributeError, RecursionError, csv.Error) as error:
        raise ValueError("a layer lacks a field") from error
    if not requests:
        raise ValueError("it has no whole list of layers")
    used_requests = [request for request in requests if any(counter.ms for counter in request)]
    if not used_requests:
        return []
    layer_names = [sorted(counter.name for counter in request) for request in used_requests]
    if any(names != layer_names[0] for names in layer_names):
        raise ValueError("its lists are of different layers")
    return _mean_counters(used_requests)
