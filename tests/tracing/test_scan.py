"""`heapledger leaks` is killed in the middle of its work, and a confined program sees nothing."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from scan import scan
from support import COMMAND, preloaded, wait_for
from tracing import CALLS, IN_PID_NAMESPACE, WAITS, Host, children, is_left_alone, read, threads

BUSY = [*WAITS, "write", "allocate", "threads", "compute"]
KILLS = 10


def is_traced(pid):
    return "TracerPid:\t0\n" not in read(f"/proc/{pid}/status")


def kill_a_scan(pid, seconds, from_pause):
    """Returns whether the command was still at work, so long after its start or the pause's."""
    with subprocess.Popen([COMMAND, "leaks", str(pid)], stdout=subprocess.DEVNULL,
                          start_new_session=True) as command:
        while from_pause and not is_traced(pid) and command.poll() is None:
            pass
        time.sleep(seconds)
        if command.poll() is None:
            os.killpg(command.pid, signal.SIGKILL)
    assert command.returncode in (0, -signal.SIGKILL)
    return command.returncode != 0


@pytest.mark.slow
@pytest.mark.parametrize("steps, before", [
    ([f"kill_for={CALLS['mount']}"], []), ([f"kill_for={CALLS['clone']}"], []),
    ([], IN_PID_NAMESPACE), ([f"kill_for={CALLS['mount']}"], IN_PID_NAMESPACE)],
    ids=["seccomp", "seccomp_without_fork", "pid_namespace", "both"])
def test_killing_the_command_at_any_moment_does_no_harm(steps, before):
    chance, kills, copies = random.Random(3), 0, 0
    with Host("fill=32", *steps, *BUSY, before=before,
              env=preloaded(signal="none", output="none")) as program:
        start = time.monotonic()
        scan(program.pid)
        seconds = time.monotonic() - start
        for turn in range(KILLS):
            # The pause is a small part of a scan, so every other kill is aimed at it.
            kills += kill_a_scan(program.pid, chance.uniform(0, 0.01 if turn % 2 else seconds),
                                 from_pause=turn % 2)
            wait_for(lambda: all(one["TracerPid"] == "0" for one in threads(program.pid)), 10)
            # The first copy that is left behind must end by itself. The others are spared the wait.
            for forked in children(program.pid):
                copies += 1
                with suppress(ProcessLookupError):
                    os.kill(forked, signal.SIGKILL if copies > 1 else 0)
            wait_for(lambda: is_left_alone(program.pid) and not children(program.pid), 10)
            assert program.process.poll() is None
        assert kills and scan(program.pid)["memory_scan"][0]["lost_count"] == 0
