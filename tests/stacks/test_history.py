"""The history under the preloaded library. history.c tests its rules with a simulated clock."""

import signal
from datetime import datetime

import pytest

from stacks import PROGRAMS
from subject import report
from support import LIBRARY, preloaded, read_dumps, row, run, total

MIB = 1 << 20


def seconds(time):
    return datetime.fromisoformat(time.replace("Z", "+00:00")).timestamp()


def test_a_block_counts_for_the_whole_pause_before_its_free(tmp_path):
    run(PROGRAMS / "heaps", "pause_then_free", env=preloaded(output=tmp_path / "dump.json"))
    [snapshot] = read_dumps(tmp_path / "dump.json")
    stack = row(snapshot, "memory_stacks", sum_number_of_bytes_alloc=8 * MIB)
    for stack_id, scope in (None, "global"), (stack["stack_id"], "stack"):
        held = [one for one in snapshot["tables"]["memory_history"]
                if (one["scope"], one["stack_id"]) == (scope, stack_id)
                and one["high_bytes"] >= 8 * MIB]
        assert seconds(held[-1]["end_time"]) - seconds(held[0]["time"]) > 0.55


@pytest.mark.parametrize("stacks", ["auto", "off"])
def test_the_last_activity_is_known_to_within_a_second(stacks, ledger_dir):
    done = run(PROGRAMS / "heaps", "churn_until_killed", env=preloaded(stacks=stacks),
               status=-signal.SIGKILL)
    [ledger] = ledger_dir.glob("*.ledger")
    before, after = map(float, done.stdout.split())
    assert before - 1 < seconds(total(report(ledger))["last_active_time"]) < after + 0.1


@pytest.mark.parametrize("stacks", ["auto", "off"])
def test_a_steady_program_makes_no_system_call_for_its_history(stacks, tmp_path):
    # Without a file, the library does not note the resident size from time to time.
    variables = {"LD_PRELOAD": LIBRARY, "HEAPLEDGER_DIR": "none", "HEAPLEDGER_STACKS": stacks,
                 "HEAPLEDGER_OUTPUT": tmp_path / "dump.json"}
    trace = run("strace", *(f"-E{name}={value}" for name, value in variables.items()),
                PROGRAMS / "heaps", "steady").stderr
    calls = [line.split("(")[0] for line in trace.splitlines()
             # On some machines, the vDSO cannot serve the fine clocks.
             if not line.startswith("clock_gettime") or "COARSE" in line]
    *_, start, end = (at for at, call in enumerate(calls) if call == "getppid")
    assert calls[start + 1:end] == []
    [snapshot] = read_dumps(tmp_path / "dump.json")
    assert sum(one["scope"] == "global" for one in snapshot["tables"]["memory_history"]) >= 4
