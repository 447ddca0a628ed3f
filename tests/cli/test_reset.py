"""Resets that meet each other, and commands that are stopped or killed in the middle of one."""

import re

import pytest

from subject import SUBJECT, live_and_peak, paused, report, resume
from support import COMMAND, preloaded, run


def reset_until_halfway(pid, *then):
    """Stops the command when it has read the ledger but restarted no row, and lets gdb go on."""
    steps = ["break request_slow_path_of_all", "run", "delete", *then]
    # A shell starts its background jobs with SIGINT ignored, and gdb would pass that on.
    done = run("env", "--default-signal=INT",
               "gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
               *(word for step in steps for word in ("-ex", step)), "--args", COMMAND, "reset", pid)
    assert re.search(r"Breakpoint [\d.]+, ", done.stdout)
    return done.stdout


def test_two_threads_that_reset_at_once_lose_no_later_peak():
    assert run(SUBJECT.with_name("resets"), env=preloaded(output="none")).stdout == "0"


@pytest.mark.slow
@pytest.mark.parametrize("then, finished", [
    (["shell {reset}", "continue"], 2), (["kill", "shell {reset}"], 1)], ids=["stopped", "killed"])
def test_a_reset_overtakes_one_that_is_stuck(then, finished):
    # The last spike fits the window that the hold opens, so only the row's capacity can show it.
    with paused("leave", "spike", 1 << 20, "rename", "other", "spike", 1, "pause",
                "hold", 1000, "spike", 20) as process:
        steps = (step.format(reset=f"{COMMAND} reset {process.pid}") for step in then)
        assert reset_until_halfway(process.pid, *steps).count("start afresh") == finished
        resume(process)
        live, peak = live_and_peak(report(process.pid))
        assert live + 20 <= peak < 1 << 20


@pytest.mark.slow
def test_ctrl_c_does_not_cut_a_reset_short():
    with paused("hold", 100, "spike", 900) as process:
        text = reset_until_halfway(process.pid, "handle SIGINT nostop pass", "signal SIGINT")
        assert "terminated with signal SIGINT" in text
        assert live_and_peak(report(process.pid)) == (100, 100)
