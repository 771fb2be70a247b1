"""Each span keeps the thread that it ran on."""

import json
import sqlite3
from contextlib import closing

from places import FIXTURES

import opblame
from opblame.model.timing import FIRST_THREAD
from opblame.store.reader import CaptureFile


def kernel(name, index, thread, start):
    arguments = {"op_name": "Relu", "node_index": str(index), "provider": "CPUExecutionProvider"}
    event = {"cat": "Node", "tid": thread, "dur": 100, "ts": start, "ph": "X", "args": arguments}
    return {**event, "name": f"{name}_kernel_time"}


def test_ops_of_two_threads_have_two_tracks_even_if_they_do_not_overlap(tmp_path):
    events = [kernel("a", 0, 4711, 10), kernel("b", 1, 4712, 200), kernel("c", 2, 4711, 400)]
    events.append({"cat": "Session", "tid": 4711, "dur": 600, "ts": 0, "ph": "X", "name": "model_run"})
    (tmp_path / "profile.json").write_text(json.dumps(events))
    with opblame.import_files(tmp_path / "profile.json", tmp_path / "run.opb") as run:
        run.export("chrome", tmp_path / "trace.json")

    query = (
        "SELECT name, kind, number FROM spans JOIN launches ON launch = launches.id "
        "JOIN tracks ON track = tracks.id ORDER BY start_ns"
    )
    with closing(sqlite3.connect(tmp_path / "run.opb")) as database:
        stored = database.execute(query).fetchall()
    assert stored == [("Relu a", "thread", 0), ("Relu b", "thread", 1), ("Relu c", "thread", 0)]

    trace = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    titles = {event["tid"]: event["args"]["name"] for event in trace if event["name"] == "thread_name"}
    rows = {event["name"]: titles[event["tid"]] for event in trace if event.get("cat") == "Relu"}
    first, second = "launches 1, on thread 0", "launches 2, on thread 1"
    assert rows == {"Relu a": first, "Relu b": second, "Relu c": first}


def test_a_capture_without_tracks_has_all_its_spans_on_the_first_thread():
    with closing(CaptureFile.open(FIXTURES / "format-1.opb")) as capture:
        tracks = {span.track for inference in capture.inferences() for span in inference.spans}
    assert tracks == {FIRST_THREAD}
