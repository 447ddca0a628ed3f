"""The stacks' figures under the preloaded library: estimates, exact sums and bounded storage."""

import signal
from collections import defaultdict

import pytest

from stacks import PROGRAMS, ledger_at_exit
from subject import report, used_part
from support import heapledger, preloaded, read_dumps, run, total

MIB = 1 << 20
LIVE = "current_number_of_bytes_used"
SUMS = ["count_alloc", "sum_number_of_bytes_alloc", "current_count_used", LIVE]


def play(directory, scene, **options):
    run(PROGRAMS / "heaps", scene, env=preloaded(output=directory / "dump.json", **options))
    return read_dumps(directory / "dump.json")


def summed(snapshot, column):
    return sum(one[column] for one in snapshot["tables"]["memory_stacks"])


def sites_within_their_error(snapshot):
    truth = {one["event_name"]: one[LIVE]
             for one in snapshot["tables"]["memory_summary_global_by_event_name"]}
    by_event = defaultdict(list)
    for one in snapshot["tables"]["memory_stacks"]:
        if one["event_name"].startswith("memory/site"):
            by_event[one["event_name"]].append(one)
    rows = [one for [one] in by_event.values() if one["samples"] >= 10]
    assert len(rows) > 290 and all(0 < one["current_bytes_error"] < one[LIVE] for one in rows)
    assert summed(snapshot, LIVE) == pytest.approx(total(snapshot)[LIVE], rel=0.06)
    return [abs(one[LIVE] - truth[one["event_name"]]) <= one["current_bytes_error"] for one in rows]


# The library's seed is the clock. Of 600 rows, 5% miss on average, and 10% are 5 deviations more.
@pytest.mark.parametrize("scene, stacks", [
    ("periodic", "4K"), ("mixed_sizes", "4K"), ("resized", "4K"), ("freed_by_others", "4K"),
    ("short_threads", "4K"), ("bursts", "auto")])
def test_the_truth_lies_within_the_error_of_nine_rows_in_ten(tmp_path, scene, stacks):
    within = [one for _ in range(2)
              for one in sites_within_their_error(play(tmp_path, scene, stacks=stacks)[-1])]
    assert sum(within) >= 0.9 * len(within)


@pytest.mark.parametrize("jemalloc", [False, True], ids=["glibc", "jemalloc"])
@pytest.mark.parametrize("scene", ["mixed_sizes", "resized", "every_function", "reset_midway",
                                   "freed_by_others"])
def test_with_all_the_stacks_add_up_to_the_totals(tmp_path, scene, jemalloc):
    snapshots = play(tmp_path, scene, stacks="all", precision=0, jemalloc=jemalloc)
    assert len(snapshots) == (3 if scene == "reset_midway" else 1)
    for snapshot in snapshots:
        whole = total(snapshot)
        assert snapshot["warnings"] == [] and whole[LIVE] > MIB
        assert [summed(snapshot, name) for name in SUMS] == [whole[name] for name in SUMS]
        assert summed(snapshot, "samples") == whole["current_count_used"]
        assert summed(snapshot, "current_bytes_error") == 0
        # Threads may reach the stacks and the rows in different orders.
        if scene != "freed_by_others":
            assert summed(snapshot, "bytes_at_peak") == whole["high_number_of_bytes_used"]


@pytest.mark.slow
def test_a_leak_that_starts_after_two_million_stacks_is_named(ledger_dir):
    run(PROGRAMS / "heaps", "many_stacks", env=preloaded(stacks="4K"), status=-signal.SIGKILL,
        timeout=600)
    [ledger] = ledger_dir.glob("*.ledger")
    snapshot = report(ledger)
    stacks = snapshot["tables"]["memory_stacks"]
    assert max(one["stack_id"] for one in stacks) > 2_000_000
    leak = max((one for one in stacks if one["stack_id"]), key=lambda one: one[LIVE])
    assert leak["function"] == "late_leak" and leak[LIVE] == pytest.approx(20_000_000, rel=0.1)
    assert summed(snapshot, LIVE) == pytest.approx(total(snapshot)[LIVE], rel=0.01)
    assert "late_leak" in heapledger("report", ledger).stdout
    # The 300 events take a part of this.
    assert len(used_part(ledger)) < 4.25 * MIB


@pytest.mark.slow
@pytest.mark.parametrize("name", ["python3", "clang++"])
def test_the_stacks_of_a_large_program_add_at_most_4_mib(name, ledger_dir):
    without = ledger_at_exit(name, ledger_dir, stacks="off")
    for options in {}, {"stacks": "4K"}:
        ledger = ledger_at_exit(name, ledger_dir, **options)
        assert len(report(ledger)["tables"]["memory_stacks"]) > (1000 if options else 10)
        assert len(used_part(ledger)) - len(used_part(without)) <= 4 * MIB
