"""A signal may come anywhere in the library, and no other thread waits for its handler."""

import platform

import pytest

from hosts import HOSTS, event, live
from stack_sums import check_stack_sums
from support import LIBRARY, check_relations, preloaded, read_dumps, run, total

pytestmark = [pytest.mark.slow,
              pytest.mark.skipif(platform.machine() != "x86_64", reason="sets x86 breakpoints")]

PLACES = ["ledger_reserve", "os_syscall"]


def interrupt(stage, scene, function, *words, **options):
    """Returns the number of children that were interrupted, how many of them noticed, and dumps."""
    [offset] = [line.split()[0] for line in run("nm", LIBRARY).stdout.splitlines()
                if line.split()[-1] == function]
    path = stage.directory / "dumps.json"
    env = preloaded(stage.jemalloc, **{"output": path, "profile_dir": stage.directory, **options})
    done = run("env", f"LD_PRELOAD={env.pop('LD_PRELOAD')}", HOSTS / "interrupted", scene,
               f"0x{offset}", *words, env=env, status=None)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    dumps = read_dumps(path)
    for snapshot in dumps:
        check_relations(snapshot, at_rest=False if scene == "exit_in_handler" else None)
    interrupted, noticed = map(int, done.stdout.split()[:2])
    return interrupted, noticed, dumps


@pytest.mark.parametrize("function, way", [
    ("ledger_reserve", "_exit"), ("ledger_reserve", "quick_exit"), ("os_syscall", "_exit")])
def test_handler_may_exit_wherever_it_interrupts(stage, monkeypatch, function, way):
    monkeypatch.setenv("MALLOC_CONF", "prof:true")
    interrupted, exited, dumps = interrupt(stage, "exit_in_handler", function, way)
    assert exited == interrupted > 20
    # The first calls come before the child has a ledger to give a summary of.
    assert len([one for one in dumps if one["reason"] == "exit"]) > interrupted / 2


@pytest.mark.parametrize("function", PLACES)
def test_dump_signal_changes_no_figure_wherever_it_interrupts(stage, function):
    interrupted, _, dumps = interrupt(stage, "dump_signal", function)
    *children, _ = [one for one in dumps if one["reason"] == "exit"]
    assert [live(event(one, "interrupted")) for one in children] == [100] * (interrupted + 1)
    for snapshot in children:
        check_stack_sums(snapshot)
    assert len([one for one in dumps if one["reason"] == "signal"]) > interrupted / 2 > 10


@pytest.mark.parametrize("function", ["ledger_reserve", "stacks_add", "range_index_swap"])
def test_no_call_waits_for_a_thread_that_a_signal_has_stopped(over_glibc, function):
    _, stopped, dumps = interrupt(over_glibc, "stopped_world", function)
    assert [total(one)["mapped_bytes"] for one in dumps].count(16 << 20) == stopped >= 1
    assert not any(one["warnings"] for one in dumps)


def test_survey_does_not_keep_a_thread_from_its_signals(over_glibc):
    _, stopped, _ = interrupt(over_glibc, "stop_during_survey", "ledger_reserve", stacks="off")
    assert stopped >= 1
