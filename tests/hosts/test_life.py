"""The whole life of a process and of its threads."""

import re
import signal

import pytest

from hosts import HOSTS, figures, live, pool
from support import JEMALLOC, LIBRARY, SOURCE, row, total

WAYS_OUT = ["exit", "_exit", "_Exit", "quick_exit"]


@pytest.mark.parametrize("scene", ["before_constructors", "first_call_in_atexit", "in_destructor"])
def test_first_and_last_calls_are_counted(stage, scene):
    stage.play("life", scene).check()


def test_heap_still_works_after_the_summary(stage):
    outcome = stage.play("life", "after_destructors")
    assert outcome.tally == (2, 100 + 2**20)
    assert figures(outcome.own()) == (1, 100, 100)


@pytest.mark.parametrize("way", WAYS_OUT)
@pytest.mark.parametrize("scene", ["way_out", "way_out_on_smallest_stack"])
def test_every_way_out_gives_one_summary_and_leaves_no_ledger(stage, ledger_dir, scene, way):
    outcome = stage.play("life", scene, way, status=5).check(kept=100)
    assert [snapshot["reason"] for snapshot in outcome.dumps] == ["exit"]
    assert not list(ledger_dir.iterdir())


def test_exit_handler_that_calls__exit_gives_one_summary(stage):
    outcome = stage.play("life", "_exit_in_exit_handler", "_exit", status=5).check(kept=100)
    assert len(outcome.dumps) == 1


@pytest.mark.parametrize("way", ["exit", "_exit"])
def test_exit_does_not_wait_for_busy_threads(stage, way):
    outcome = stage.play("life", "way_out_among_busy_threads", way, status=5)
    assert live(row(outcome.last, "memory_summary_by_pool_by_event_name", pool="main",
                    event_name="memory/life")) == 100


@pytest.mark.parametrize("way", [["_exit"], ["quick_exit"], ["_exit", "restore"]], ids="-".join)
def test_exit_from_a_handler_that_interrupted_malloc_does_not_hang(stage, way):
    for _ in range(8):
        outcome = stage.play("life", "way_out_from_inside_malloc", *way, status=5, at_rest=False)
        assert live(outcome.own()) in (100, 100100)


@pytest.mark.parametrize("way", ["_exit", "quick_exit"])
@pytest.mark.parametrize("scene", [
    "way_out_after_jump_from_malloc", "way_out_beside_thread_parked_in_malloc"])
def test_abrupt_exit_does_not_wait_for_a_malloc_that_never_ends(stage, scene, way):
    outcome = stage.play("life", scene, way, status=5, at_rest=False)
    assert live(outcome.own()) in (100, 100100)
    assert row(outcome.last, "malloc_stats_summary")["allocated"] is None


def test_abrupt_exit_samples_the_allocator_in_a_program_without_handlers(stage):
    outcome = stage.play("life", "way_out", "_exit", status=5)
    assert row(outcome.last, "malloc_stats_summary")["allocated"] >= 100


def test_exit_that_can_write_no_profile_says_so(over_jemalloc, monkeypatch, tmp_path):
    monkeypatch.setenv("MALLOC_CONF", "prof:true")
    outcome = over_jemalloc.play("life", "way_out_after_jump_from_malloc", "_exit", status=5,
                                 at_rest=False, profile_dir=tmp_path)
    outcome.check_warning("no heap profile was written")


@pytest.mark.parametrize("way", ["exit", "_exit"])
def test_way_out_before_our_constructor_gives_the_summary(stage, ledger_dir, way):
    stage.play("life", "way_out_before_constructors", way, status=5).check(kept=100)
    assert not list(ledger_dir.iterdir())


def test_killed_program_leaves_its_figures(stage, ledger_dir):
    stage.play("life", "killed", status=-signal.SIGKILL).add_dead_ledger(ledger_dir).check(kept=100)


# With 40 keys, the program's destructor runs after the library's.
@pytest.mark.parametrize("keys", [1, 40])
def test_every_round_of_key_destructors_is_counted(stage, keys):
    outcome = stage.play("threads", "every_destructor_round", keys).check()
    workers = pool(outcome.last, "arm")
    assert (workers["threads_live"], workers["threads_exited"], live(workers)) == (0, 50, 0)


@pytest.mark.parametrize("keys", [20, 40])
def test_thread_may_first_allocate_in_the_last_round(over_glibc, keys):
    # jemalloc itself crashes here.
    outcome = over_glibc.play("threads", "first_call_in_last_round", keys).check()
    assert pool(outcome.last, "arm_without_heap")["threads_exited"] == 8


def test_totals_are_right_without_a_pthread_key(over_glibc):
    # jemalloc itself needs a key.
    over_glibc.play("threads", "no_key_left").check(kept=500)


def test_cancelled_threads_are_folded(stage):
    outcome = stage.play("threads", "cancellation").check(kept=500)
    workers = pool(outcome.last, "await_cancellation")
    assert (workers["threads_exited"], workers["orphan_bytes"]) == (5, 500)


def test_start_routine_is_named_in_an_executable_with_gaps_between_its_segments(over_glibc):
    outcome = over_glibc.play("threads_with_gaps", "cancellation").check(kept=500)
    assert pool(outcome.last, "await_cancellation")["threads_exited"] == 5


def test_dump_inside_malloc_is_no_cancellation_point(stage):
    outcome = stage.play("threads", "pending_cancellation", dump_above="1M").check(kept=100)
    assert [snapshot["reason"] for snapshot in outcome.dumps] == ["threshold", "exit"]


def test_process_ends_with_the_last_thread_after_main_has_left(stage):
    outcome = stage.play("threads", "main_leaves_first").check(kept=100)
    assert outcome.own()["orphan_bytes"] == 100
    assert len(outcome.last["tables"]["memory_resident"]) == 4


@pytest.mark.parametrize("scene, name", [
    ("c11_thread", "c11_worker"), ("thread_made_by_libc", "(unknown)"),
    ("failed_creation", "keep_100")])
def test_threads_of_every_origin_have_a_pool(stage, scene, name):
    outcome = stage.play("threads", scene).check(kept=100)
    assert live(row(outcome.last, "memory_summary_by_pool_by_event_name", pool=name,
                    event_name="memory/threads")) == 100
    assert pool(outcome.last, name)["threads_exited"] <= 1


def test_a_librarys_own_thrd_create_keeps_its_result_codes(stage):
    others = f"{HOSTS / 'neighbour.so'} {JEMALLOC if stage.jemalloc else ''}"
    outcome = stage.play("threads", "other_c11_thread", plain_preload=others,
                         preload=f"{LIBRARY} {others}").check(kept=100)
    assert row(outcome.last, "memory_summary_by_pool", threads_exited=1)["orphan_bytes"] == 100


SPLITS = ["fork", "_Fork", "clone"]


@pytest.mark.parametrize("way", SPLITS)
def test_child_starts_at_zero_and_counts_inherited_frees_apart(stage, ledger_dir, way):
    outcome = stage.play("children", "inherit", way).check()
    child, parent = outcome.dumps
    assert child["pid"] != parent["pid"]
    assert figures(total(child)) == (1, 300, 300)
    assert (total(child)["inherited_free_count"], total(child)["inherited_free_bytes"]) == (3, 9202)
    assert total(parent)["inherited_free_count"] == 0
    assert not list(ledger_dir.iterdir())


@pytest.mark.parametrize("first", SPLITS)
@pytest.mark.parametrize("second", SPLITS)
def test_each_generation_has_its_own_summary(stage, first, second):
    outcome = stage.play("children", "generations", first, second).check()
    assert [live(outcome.own(snapshot)) for snapshot in outcome.dumps] == [200, 100, 0]
    assert len({snapshot["pid"] for snapshot in outcome.dumps}) == 3


def test_fork_among_threads_and_allocating_handlers(stage):
    outcome = stage.play("children", "fork_among_threads")
    *children, parent = outcome.dumps
    assert [figures(outcome.own(child)) for child in children] == [(2, 48 + 64, 0)] * 50
    assert figures(row(parent, "memory_summary_by_pool_by_event_name", pool="main",
                       event_name="memory/children")) == (*outcome.tally, 0)


@pytest.mark.parametrize("way", ["_Fork", "clone"])
def test_child_with_a_locked_heap_can_still_leave(stage, way):
    *children, _ = stage.play("children", "bare_fork_among_threads", way).dumps
    assert [total(child)["count_alloc"] for child in children] == [0] * 50


def test_childs_ledger_is_made_on_the_smallest_stack(stage):
    outcome = stage.play("children", "fork_on_smallest_stack").check(kept=100)
    assert [live(outcome.own(snapshot)) for snapshot in outcome.dumps] == [100, 100]


@pytest.mark.parametrize("output", ["dumps.json", "stderr", "absent/dumps.json"])
def test_new_child_can_leave_on_as_small_a_stack_as_documented(stage, output):
    manual = " ".join((SOURCE / "docs/compatibility.md").read_text().split())
    kibibytes = int(re.search(r"`_exit` needs (\d+) KiB", manual)[1])
    outcome = stage.play("children", "leave_on_small_stack", kibibytes << 10, output=output,
                         complains=True)
    assert len(outcome.check().dumps) == 2


def test_child_on_a_small_stack_can_sweep_and_hand_in(stage, ledger_dir, tmp_path):
    stage.play("children", "die_on_small_stacks", collect=tmp_path / "absent").check()
    assert len(list(ledger_dir.iterdir())) >= 16


def test_vfork_child_prints_nothing_and_ends_nothing(stage):
    assert len(stage.play("children", "failed_vfork").check().dumps) == 1


def test_vfork_child_of_a_new_child_prints_nothing(stage):
    outcome = stage.play("children", "failed_vfork_in_child").check()
    assert [live(outcome.own(snapshot)) for snapshot in outcome.dumps] == [100, 0]


def test_spawned_programs_have_summaries_of_their_own(stage):
    outcome = stage.play("children", "spawn").check()
    assert [snapshot["command"] for snapshot in outcome.dumps] == ["children", "sh", "children"]
    assert figures(outcome.own(outcome.dumps[0])) == (1, 300, 300)


def test_exec_prints_no_summary_and_starts_afresh(stage, ledger_dir):
    assert len(stage.play("children", "replace_image").check(kept=300).dumps) == 1
    assert not list(ledger_dir.iterdir())


def test_both_sides_of_libcs_daemon_end_cleanly(stage, ledger_dir):
    outcome = stage.play("children", "libc_daemon")
    assert sorted(live(outcome.own(snapshot)) for snapshot in outcome.dumps) == [100, 200]
    assert not list(ledger_dir.iterdir())


@pytest.mark.parametrize("keep_directory, keep_streams", [(0, 0), (0, 1), (1, 0)])
def test_daemon_changes_what_libcs_own_does(stage, keep_directory, keep_streams):
    outcome = stage.play("children", "daemon_looks_around", keep_directory, keep_streams)
    assert "leads a session: 1" in outcome.stdout and len(outcome.dumps) == 2
