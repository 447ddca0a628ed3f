"""What the Python tests share: where the build is, and how to run things under the library."""

import json
import os
import subprocess
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("BUILD_DIR", SOURCE / "build-test")).resolve()
LIBRARY = BUILD / "src/libheapledger.so"
COMMAND = BUILD / "src/cli/heapledger"
JEMALLOC = "libjemalloc.so.2"


def preloaded(jemalloc=False, **options):
    """An environment with the library preloaded; output="x" sets HEAPLEDGER_OUTPUT."""
    preload = f"{LIBRARY} {JEMALLOC}" if jemalloc else str(LIBRARY)
    variables = {f"HEAPLEDGER_{name.upper()}": str(value) for name, value in options.items()}
    return {**os.environ, "LD_PRELOAD": preload, **variables}


def run(*words, status=0, timeout=120, **arguments):
    """Runs a program to its end, and checks its exit status unless that is None."""
    if "input" not in arguments:
        arguments.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True,
                          errors="replace", timeout=timeout, **arguments)
    assert status is None or done.returncode == status, (words, done.returncode, done.stderr)
    return done


def heapledger(*words, **arguments):
    return run(COMMAND, *words, **arguments)


def wait_for(condition, seconds=60):
    """Returns the condition's first true value. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return value


def read_dumps(path):
    """The whole snapshots in a JSON output file."""
    lines = Path(path).read_bytes().split(b"\n")[:-1] if Path(path).exists() else []
    return [json.loads(line.decode("utf-8")) for line in lines]


def total(snapshot):
    return snapshot["tables"]["memory_summary_global"][0]


def row(snapshot, table, **keys):
    """The one row of a table that has these values."""
    rows = snapshot["tables"][table]
    found = [one for one in rows if all(one[name] == value for name, value in keys.items())]
    assert len(found) == 1, (table, keys, rows)
    return found[0]


def is_at_rest(snapshot):
    """Whether it is the last of a process in which no other thread can have moved the figures."""
    threads = sum(one["threads_live"] for one in snapshot["tables"]["memory_summary_by_pool"])
    return snapshot["reason"] == "exit" and threads <= 1


def check_sums(snapshot):
    """Nothing moves in a dead ledger, so its pools and its events each add up to the total."""
    tables, whole = snapshot["tables"], total(snapshot)
    # A kill in the middle of a call can leave a row below zero, which the reader corrects.
    if snapshot["warnings"] or snapshot.get("clamps") or tables.get("processes") or any(
            one == {"variable_name": "mode", "value": "light"} for one in tables["variables"]):
        return
    # A kill while frees are being sent to another thread leaves those in doubt.
    threads = sum(one["threads_live"] + one["threads_exited"]
                  for one in tables["memory_summary_by_pool"])
    assert threads > 1 or not whole["current_bytes_error"]
    for name in "memory_summary_by_pool", "memory_summary_global_by_event_name":
        for column in "current_count_used", "current_number_of_bytes_used":
            assert sum(one[column] for one in tables[name]) == whole[column], (name, column)


def check_relations(snapshot, at_rest=None):
    """What holds in every row of every snapshot, even one of a running or killed process.

    The reader forces most of this on figures that moved while it read them, and counts those in
    "clamps". So at rest there must be none. `at_rest` overrules is_at_rest.
    """
    assert snapshot["format"] == "heapledger"
    if is_at_rest(snapshot) if at_rest is None else at_rest:
        assert snapshot.get("clamps", 0) == 0
    assert len(snapshot["tables"]["memory_summary_global"]) == 1
    if snapshot["reason"] == "dead":
        check_sums(snapshot)
    for name, rows in snapshot["tables"].items():
        for one in rows if name.startswith("memory_summary") else []:
            for sums, used in (("count", "count"), ("sum_number_of_bytes", "number_of_bytes")):
                low, current, high = (one[f"{m}_{used}_used"] for m in ("low", "current", "high"))
                assert current == one[f"{sums}_alloc"] - one[f"{sums}_free"], (name, one)
                assert 0 <= low <= current <= high, (name, one)
            assert 0 <= one["high_bytes_error"] <= one["high_number_of_bytes_used"], (name, one)
