"""Turns what a reader gathered into a `Log`, with a note on all that it left out or had to assume."""

from collections.abc import Iterator
from datetime import UTC, datetime

from opblame.model.capture import About
from opblame.model.library_log import Log
from opblame.model.privacy import without_folders
from opblame.tools.onednn.ledger import Ledger
from opblame.tools.onednn.log_reader import LogReader
from opblame.tools.onednn.records import GEMM_API, PARTITION, is_stale

LIBRARY = "onednn"
HOW_TO_LOG = (
    "make one: ONEDNN_VERBOSE=1 PROGRAM > run.log (DNNL_VERBOSE before oneDNN 2.5), "
    "or opblame record --on onednn -- PROGRAM"
)
_MAX_ERROR_CHARACTERS = 200


def _notes_on_lines(ledger: Ledger, log: Log) -> Iterator[str]:
    for skipped in log.skipped:
        yield f"skipped verbose lines that {skipped.reason}: {skipped.lines:,}, the first at {skipped.where}"
    if not log.lines.get("exec"):
        yield "no operation ran with a time; ONEDNN_VERBOSE must be 1, 2, or include profile_exec"
    if errors := ledger.line_counts["error"]:
        first_error = without_folders(ledger.first_error)[:_MAX_ERROR_CHARACTERS]
        yield f"oneDNN's errors: {errors:,}, the first: {first_error}"


def _notes_on_processes(ledger: Ledger) -> Iterator[str]:
    if ledger.processes > 1:
        yield f"it holds {ledger.processes:,} processes or runs, whose times are added up"
    for name in ("version", "isa", "threads"):
        values = ledger.facts.get(name, ())
        if len(values) > 1:
            yield f"its processes differ in {name}: {'; '.join(values)}"


def _notes_on_times(ledger: Ledger, log: Log) -> Iterator[str]:
    kinds = {operation.call.kind for operation in log.operations}
    if PARTITION in kinds:
        note = "a graph partition's time excludes that of the primitives inside it"
        if ledger.has_unstamped_partition:
            note += "; the log has no time stamps, so those are inferred from the order of the lines"
        yield note
    if GEMM_API in kinds and len(kinds) > 1 and not ledger.has_stamped_gemm:
        yield "a gemm_api call inside a primitive counts twice, unless ONEDNN_VERBOSE_TIMESTAMP=1 is set"
    stale_kinds = {
        operation.call.kind for operation in log.operations if operation.calls and is_stale(operation.call)
    }
    if stale_kinds:
        names = " and ".join(sorted(stale_kinds))
        yield (
            f"for some {names} calls oneDNN printed an implementation that it had passed over; "
            "to see their own, log without dispatch (ONEDNN_VERBOSE=2, or --on onednn,verbose=2)"
        )
    if any("gpu" in operation.call.engine for operation in log.operations):
        yield "GPU times are the host's wait in older versions of oneDNN, and the device's own in newer ones"


def _describe_run(ledger: Ledger, name: str) -> About:
    created = datetime.now(UTC).isoformat(timespec="seconds")
    about = About(model=name, model_sha256="", backend=LIBRARY, setup=LIBRARY, created=created)
    facts = {key: "; ".join(values) for key, values in ledger.facts.items()}
    if "version" in facts:
        about.versions = {LIBRARY: facts.pop("version")}
    if facts.get("threads", "").isdecimal():
        about.threads = int(facts["threads"])
    about.settings = facts
    return about


def finished_log(reader: LogReader, name: str) -> Log:
    """Returns all that the reader has read, as a log of this name."""
    ledger = reader.ledger
    operations = ledger.operations()
    about = _describe_run(ledger, name)
    about.total_ms = sum(operation.ms for operation in operations)

    counts = ledger.line_counts
    counts["exec"] = sum(operation.calls for operation in operations)
    counts["create"] = sum(operation.creations for operation in operations)
    counts["skipped"] = sum(skipped.lines for skipped in reader.skipped.values())
    nonzero_counts = {role: count for role, count in counts.items() if count}
    log = Log(about, operations, nonzero_counts, list(reader.skipped.values()))
    about.notes = [
        *reader.notes,
        *_notes_on_lines(ledger, log),
        *_notes_on_processes(ledger),
        *_notes_on_times(ledger, log),
    ]
    return log
