"""A signal may come wherever the library holds a lock, and no thread waits for one for ever."""

import platform

import pytest

from hosts import HOSTS, event, live
from stack_sums import check_stack_sums
from subject import as_root
from support import LIBRARY, check_relations, preloaded, read_dumps, run, total

pytestmark = [pytest.mark.slow,
              pytest.mark.skipif(platform.machine() != "x86_64", reason="sets x86 breakpoints")]

# Each lock that is taken is still held when lock_release is called.
PLACES = ["lock_release", "os_syscall"]


def interrupt(stage, scene, function, *words, wrapper=(), **options):
    """Returns the number of children that were interrupted, how many of them noticed, and dumps."""
    [offset] = [line.split()[0] for line in run("nm", LIBRARY).stdout.splitlines()
                if line.split()[-1] == function]
    path = stage.directory / "dumps.json"
    env = preloaded(stage.jemalloc, **{"output": path, "profile_dir": stage.directory, **options})
    done = run(*wrapper, "env", f"LD_PRELOAD={env.pop('LD_PRELOAD')}", HOSTS / "interrupted", scene,
               f"0x{offset}", *words, env=env, status=None)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    dumps = read_dumps(path)
    for snapshot in dumps:
        check_relations(snapshot, at_rest=False if scene == "exit_in_handler" else None)
    interrupted, noticed = map(int, done.stdout.split()[:2])
    return interrupted, noticed, dumps


@pytest.mark.parametrize("function, way", [
    ("lock_release", "_exit"), ("lock_release", "quick_exit"), ("os_syscall", "_exit")])
def test_handler_may_exit_wherever_it_interrupts(stage, monkeypatch, function, way):
    monkeypatch.setenv("MALLOC_CONF", "prof:true")
    interrupted, exited, dumps = interrupt(stage, "exit_in_handler", function, way)
    assert exited == interrupted > 40
    # The first calls come before the child has a ledger to give a summary of.
    assert len([one for one in dumps if one["reason"] == "exit"]) > interrupted / 2


@pytest.mark.parametrize("function", PLACES)
def test_dump_signal_changes_no_figure_wherever_it_interrupts(stage, function):
    interrupted, _, dumps = interrupt(stage, "dump_signal", function)
    *children, _ = [one for one in dumps if one["reason"] == "exit"]
    assert [live(event(one, "interrupted")) for one in children] == [100] * (interrupted + 1)
    for snapshot in children:
        check_stack_sums(snapshot)
    assert len([one for one in dumps if one["reason"] == "signal"]) > interrupted / 2 > 20


def test_real_time_waiter_lends_its_priority_to_the_holder(over_glibc):
    _, waited, _ = interrupt(over_glibc, "real_time_waiter", "lock_release", wrapper=as_root(),
                             output="none", dir="none")
    assert waited >= 2


def test_waiter_goes_on_although_a_filter_keeps_the_holder_from_waking_it(over_glibc):
    _, waited, _ = interrupt(over_glibc, "holder_may_not_wake", "lock_release", output="none")
    assert waited >= 2


def stop_in_three_places(stage, scene, **options):
    """A slow child takes locks for its history too, which can end the series of stops early."""
    for _ in range(10):
        (stage.directory / "dumps.json").unlink(missing_ok=True)
        _, stopped, dumps = interrupt(stage, scene, "lock_release", **options)
        if stopped >= 3:
            break
    return stopped, dumps


def test_mmap_does_not_wait_for_a_thread_that_a_signal_has_stopped(over_glibc):
    stopped, dumps = stop_in_three_places(over_glibc, "stopped_world")
    assert [total(one)["mapped_bytes"] for one in dumps].count(16 << 20) == stopped >= 3
    assert not any(one["warnings"] for one in dumps)


def test_survey_does_not_block_signals_while_it_waits_for_a_stopped_thread(over_glibc):
    stopped, _ = stop_in_three_places(over_glibc, "stop_during_survey", stacks="off")
    assert stopped >= 3
