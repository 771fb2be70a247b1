"""What a reader gathered, as a `Log`, with a note on all that it left out or had to assume."""

from collections.abc import Iterator
from datetime import UTC, datetime

from opblame.model.capture import About
from opblame.model.library_log import Log
from opblame.model.privacy import without_folders
from opblame.tools.onednn.log_reader import LogReader
from opblame.tools.onednn.records import GEMM_API, PARTITION, is_stale

LIBRARY = "onednn"
HOW_TO_LOG = (
    "make one: ONEDNN_VERBOSE=1 PROGRAM > run.log (DNNL_VERBOSE before oneDNN 2.5), "
    "or opblame record --on onednn -- PROGRAM"
)


def _notes(reader: LogReader, log: Log) -> Iterator[str]:
    ledger, kinds = reader.ledger, {operation.call.kind for operation in log.operations}
    yield from reader.notes
    for reason, count, where, _ in log.skipped:
        yield f"skipped verbose lines that {reason}: {count:,}, the first at {where}"
    if not log.lines.get("exec"):
        yield "no operation ran with a time; ONEDNN_VERBOSE must be 1, 2, or include profile_exec"
    if count := ledger.lines["error"]:
        yield f"oneDNN's errors: {count:,}, the first: {without_folders(ledger.first_error)[:200]}"
    if ledger.processes > 1:
        yield f"it holds {ledger.processes:,} processes or runs, whose times are added up"
    for name in ("version", "isa", "threads"):
        if len(values := ledger.facts.get(name, ())) > 1:
            yield f"its processes differ in {name}: {'; '.join(values)}"
    if PARTITION in kinds:
        how = ", told by their order as it has no time stamps" * ledger.has_unstamped_partition
        yield f"a graph partition has only the time that is left by the primitives inside it{how}"
    if GEMM_API in kinds and len(kinds) > 1 and not ledger.has_stamped_gemm:
        yield "a gemm_api call inside a primitive counts twice, unless ONEDNN_VERBOSE_TIMESTAMP=1 is set"
    if stale := sorted({each.call.kind for each in log.operations if each.calls and is_stale(each.call)}):
        yield (
            f"for some {' and '.join(stale)} calls oneDNN printed an implementation that it had passed over; "
            "to see their own, log without dispatch (ONEDNN_VERBOSE=2, or --on onednn,verbose=2)"
        )
    if any("gpu" in operation.call.engine for operation in log.operations):
        yield "GPU times are the host's wait in older versions of oneDNN, and the device's own in newer ones"


def finished_log(reader: LogReader, name: str) -> Log:
    ledger = reader.ledger
    operations = ledger.operations()
    facts = {key: "; ".join(values) for key, values in ledger.facts.items()}
    about = About(name, "", LIBRARY, LIBRARY, datetime.now(UTC).isoformat(timespec="seconds"))
    about.versions = {LIBRARY: facts.pop("version")} if "version" in facts else {}
    about.threads = int(facts["threads"]) if facts.get("threads", "").isdecimal() else None
    about.settings, about.total_ms = facts, sum(operation.ms for operation in operations)
    ledger.lines["exec"] = sum(operation.calls for operation in operations)
    ledger.lines["create"] = sum(operation.creations for operation in operations)
    ledger.lines["skipped"] = sum(skipped.lines for skipped in reader.skipped.values())
    log = Log(about, operations, dict(+ledger.lines), list(reader.skipped.values()))
    about.notes = list(_notes(reader, log))
    return log
