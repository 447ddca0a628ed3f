"""Many threads in the recorder at once: none waits, and the figures stay right."""

import os
import signal
from datetime import datetime

import pytest

from stack_sums import check_stack_sums
from stacks import PROGRAMS
from subject import report
from support import preloaded, read_dumps, row, run, total

LIVE = "current_number_of_bytes_used"
ONE_CORE = ("taskset", "-c", min(os.sched_getaffinity(0)))


def play(directory, *words, wrapper=(), status=0, **options):
    env = preloaded(output=directory / "dumps.json", **options)
    done = run(*wrapper, "env", f"LD_PRELOAD={env.pop('LD_PRELOAD')}", PROGRAMS / "crowds", *words,
               env=env, status=status)
    return done.stdout, read_dumps(directory / "dumps.json")


def stacks_of(snapshot, function):
    return [one for one in snapshot["tables"]["memory_stacks"] if one["function"] == function]


@pytest.mark.parametrize("options", [{}, {"stacks": "all"}, {"mode": "light"}], ids=str)
def test_threads_that_are_preempted_in_the_recorder_put_no_other_to_sleep(tmp_path, monkeypatch,
                                                                          options):
    # With an arena each, the threads do not wait for the allocator's locks either.
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1000")
    output, _ = play(tmp_path, "convoy", 500, wrapper=ONE_CORE, **options)
    # A thread may still sleep in the kernel, for a page fault or a read of /proc.
    assert int(output) < 1000


@pytest.mark.parametrize("wrapper", [ONE_CORE, ()], ids=["one_core", "all_cores"])
def test_mappings_of_4000_threads_are_exact_after_a_kill(tmp_path, ledger_dir, wrapper):
    play(tmp_path, "mapping_threads", 4000, wrapper=wrapper, status=-signal.SIGKILL)
    snapshot = report(*ledger_dir.glob("*.ledger"))
    assert total(snapshot)["mapped_bytes"] == 4000 * os.sysconf("SC_PAGESIZE")
    assert snapshot["warnings"] == []


def inherited_and_found(output, dumps):
    found = dict(map(int, line.split()) for line in output.splitlines())
    children = [one for one in dumps if one["pid"] in found]
    assert len(children) == len(found) > 0
    return [(total(one)["inherited_bytes"], found[one["pid"]]) for one in children]


@pytest.mark.parametrize("stacks", ["auto", "all"])
def test_a_child_of_busy_threads_knows_what_it_has_inherited(tmp_path, stacks):
    for inherited, found in inherited_and_found(*play(tmp_path, "busy_forks", 4, stacks=stacks)):
        # Each thread may be inside a call, and libc has a block for each.
        assert -4 * 1000 <= inherited - found <= 4 * (1000 + 400)


def test_a_thread_that_frees_and_exits_during_a_fork_counts_once(tmp_path):
    [(inherited, found)] = inherited_and_found(*play(tmp_path, "frees_during_fork"))
    assert found == 20_000_000 and 0 <= inherited - found < 1000


@pytest.mark.parametrize("mode", ["exact", "light"])
def test_a_thread_that_slows_down_is_seen_again_within_200_small_blocks(tmp_path, ledger_dir, mode):
    output, _ = play(tmp_path, "quiet_after_burst", status=-signal.SIGKILL, mode=mode)
    last_seen = total(report(*ledger_dir.glob("*.ledger")))["last_active_time"]
    assert datetime.fromisoformat(last_seen).timestamp() > float(output) - 0.02


def test_with_all_the_temporaries_of_threads_are_exact(tmp_path):
    play(tmp_path, "temporaries", 4, stacks="all")
    snapshot = report(tmp_path / "dumps.json")
    [short], [lasting] = stacks_of(snapshot, "make_temporary"), stacks_of(snapshot, "make_lasting")
    assert short["count_alloc"] == short["count_temporary"] == 1_600_000
    assert (short["count_alloc_error"], short[LIVE], lasting["count_temporary"]) == (0, 0, 0)
    assert short["mean_lifetime_seconds"] < 0.3 <= lasting["mean_lifetime_seconds"]


@pytest.mark.parametrize("mode", ["exact", "light"])
def test_sampled_counts_and_sizes_are_near_the_truth_and_have_an_error(tmp_path, mode):
    play(tmp_path, "temporaries", 4, stacks="16K", mode=mode)
    snapshot = report(tmp_path / "dumps.json")
    [short], [lasting] = stacks_of(snapshot, "make_temporary"), stacks_of(snapshot, "make_lasting")
    # The error is two standard deviations.
    assert abs(short["count_alloc"] - 1_600_000) < 2.5 * short["count_alloc_error"] < 200_000
    assert short["count_temporary"] == short["count_alloc"] and lasting["count_temporary"] == 0
    assert lasting["mean_lifetime_seconds"] >= 0.3
    sizes = row(snapshot, "memory_sizes", low_bytes=2048)
    assert sizes["count_alloc"] == pytest.approx(20_000, rel=0.1)
    assert sizes["current_count_used"] == pytest.approx(10_000, rel=0.15)


def test_blocks_that_another_thread_frees_after_a_reset_stay_in_their_stacks_sums(tmp_path):
    _, [snapshot] = play(tmp_path, "frees_after_reset", stacks="all")
    assert total(snapshot)["count_alloc"] >= 20_000
    check_stack_sums(snapshot)


def test_light_mode_sees_empty_blocks(tmp_path):
    _, [snapshot] = play(tmp_path, "empty_blocks", mode="light", stacks="4K")
    assert total(snapshot)["current_count_used"] == pytest.approx(2_000_000, rel=0.25)
