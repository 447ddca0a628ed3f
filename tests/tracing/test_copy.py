"""The pause and the copy for a scan show one moment, and the program notices nothing."""

import json
import os
import random
import select
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import BUILD, COMMAND, SOURCE, preloaded, run, wait_for
from tracing import CALLS, IN_PID_NAMESPACE, WAITS, Host, children, is_left_alone, read, threads

COPIER = BUILD / "tests/tracing/copier"


def host(*steps, **arguments):
    return Host(*steps, env=preloaded(signal="none", output="none"), **arguments)


def copy(pid, *addresses, pause="short", hold_ms=0):
    return json.loads(run(COPIER, pid, pause, hold_ms, *addresses).stdout)


def refusal(pid, hold_ms=0, before=()):
    return run(*before, COPIER, pid, "short", hold_ms, status=1).stderr


def start_copier(pid, hold_ms):
    return subprocess.Popen([COPIER, str(pid), "short", str(hold_ms)], stdout=subprocess.DEVNULL,
                            stderr=subprocess.PIPE, text=True, start_new_session=True)


def check_one_moment(program, **arguments):
    """The counters are private, not forked, wiped on fork and shared, and rise in that order."""
    taken = copy(program.pid, *(program.facts[f"counter{i}"] for i in range(4)), hold_ms=30,
                 **arguments)
    values = taken["values"]
    assert values == sorted(values, reverse=True) and 0 <= values[0] - values[3] <= 1 <= values[3]
    return taken


@pytest.mark.parametrize("role", [*WAITS, "compute", "sequence"])
def test_the_borrowed_thread_goes_on_as_it_was(role):
    with host(role) as program:
        for _ in range(10):
            assert copy(program.pid)["has_forked"]
            assert is_left_alone(program.pid) and not children(program.pid)
        assert int(threads(program.pid)[0]["SigBlk"], 16) == (role == "ppoll")


@pytest.mark.parametrize("role", ["write", "read", "large"])
def test_a_call_that_is_half_done_is_not_cut_short(role):
    with host(role) as program:
        for _ in range(60):
            copy(program.pid)


@contextmanager
def blocked(call, ending):
    with subprocess.Popen([BUILD / "tests/tracing/blocked", call, ending], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env=preloaded(output="none")) as program:
        try:
            assert program.stdout.readline() == "ready\n"
            wait_for(lambda: threads(program.pid)[0]["State"][0] == "S")
            yield program
        finally:
            program.kill()


@pytest.mark.parametrize("call", ["write", "writev", "recv"])
@pytest.mark.parametrize("ending, results", [
    ("reset", "a part\nECONNRESET\n"), ("signal", "a part\n"), ("timeout", "a part\n")],
    ids=["reset", "signal", "timeout"])
def test_the_rest_of_a_call_ends_as_the_whole_would_have(call, ending, results):
    with blocked(call, ending) as program:
        for _ in range(3):
            copy(program.pid)
        if ending != "timeout":
            wait_for(lambda: threads(program.pid)[0]["State"][0] == "S")
            assert not select.select([program.stdout], [], [], 0)[0]
        assert program.communicate("\n", timeout=30)[0] == results


def test_a_signal_during_the_pause_ends_a_call_that_is_half_done():
    with blocked("write", "none") as program:
        with subprocess.Popen(["strace", "-fo/dev/null", "-einject=ptrace:delay_exit=40000",
                               COPIER, str(program.pid), "short", "0"], stdout=subprocess.DEVNULL):
            wait_for(lambda: threads(program.pid)[0]["State"][0] == "t")
            os.kill(program.pid, signal.SIGUSR1)
        assert program.communicate("\n", timeout=30)[0] == "a part\n"


def test_a_write_is_finished_under_a_filter_that_cannot_be_read():
    with host(f"kill_for={CALLS['mount']}", "write") as program:
        for _ in range(20):
            run("setpriv", "--bounding-set=-sys_admin", COPIER, program.pid, "short", 0)


def test_a_timed_wait_keeps_its_end():
    with host("nap") as program:
        output = [program.process.stdout]
        wait_for(lambda: copy(program.pid) and select.select(output, [], [], 0)[0], 20)


def test_the_copy_has_every_thread_with_its_vector_registers_and_tls():
    with host(*WAITS, "vector") as program:
        wait_for(lambda: len({one["Name"] for one in threads(program.pid)}) == len(WAITS) + 1)
        main, *others = copy(program.pid)["threads"]
    assert sorted(one["name"] for one in others) == sorted(WAITS)
    assert all(one["has_stack"] for one in others)
    assert main["tls"] == program.facts["tls"] and 2 * 0x1234567800 in main["words"]


def test_the_copy_shows_one_moment_also_of_what_a_fork_lacks():
    with host("counters", "threads", "threads", "count") as program:
        for _ in range(10):
            assert check_one_moment(program)["has_forked"]


def test_a_reservation_of_terabytes_takes_few_steps():
    with host("reserve", "sleep") as program:
        done = run("strace", "-feioctl", COPIER, program.pid, "short", 0, program.facts["reserved"])
    assert json.loads(done.stdout)["values"] == [42] and done.stderr.count("ioctl(") < 2000


def test_a_process_whose_main_thread_has_left_is_copied():
    with host("counters", "count", "leave") as program:
        wait_for(lambda: threads(program.pid)[0]["State"][0] == "Z")
        assert check_one_moment(program)["has_forked"]


def test_process_1_of_a_pid_namespace_gets_no_child():
    with host("counters", "count", "epoll", before=IN_PID_NAMESPACE) as program:
        taken = check_one_moment(program)
    assert taken["has_forked"] and [one["inner_tid"] for one in taken["threads"]] == [1, 2]


def test_a_stopped_process_is_copied_and_stays_stopped():
    with host("counters", "count") as program:
        os.kill(program.pid, signal.SIGSTOP)
        wait_for(lambda: threads(program.pid)[0]["State"][0] == "T")
        check_one_moment(program)
        wait_for(lambda: threads(program.pid)[0]["State"][0] == "T")
        os.kill(program.pid, signal.SIGCONT)


def test_the_copy_holds_no_descriptor_and_no_ledger():
    with host("epoll") as program, start_copier(program.pid, 60000) as copier:
        [forked] = wait_for(lambda: children(program.pid))
        wait_for(lambda: not os.listdir(f"/proc/{forked}/fd"))
        assert ".ledger" in read(f"/proc/{program.pid}/maps")
        assert ".ledger" not in read(f"/proc/{forked}/maps")
        wait_for(lambda: read(f"/proc/{forked}/oom_score_adj") == "1000\n")
        copier.kill()


def test_a_copy_that_ends_early_gives_no_result():
    with host("epoll") as program, start_copier(program.pid, 60000) as copier:
        [forked] = wait_for(lambda: children(program.pid))
        wait_for(lambda: threads(program.pid)[0]["TracerPid"] == "0")
        copier.send_signal(signal.SIGSTOP)
        wait_for(lambda: not Path(f"/proc/{forked}").exists(), 10)
        copier.kill()
    with host("epoll") as program, start_copier(program.pid, 1000) as copier:
        [forked] = wait_for(lambda: children(program.pid))
        wait_for(lambda: threads(program.pid)[0]["TracerPid"] == "0")
        os.kill(forked, signal.SIGKILL)
        assert "its copy ended before it had been read" in copier.stderr.read()


@pytest.mark.parametrize("is_whole_scan, kills", [(False, 100), (True, 15)])
def test_killing_the_command_at_any_moment_does_no_harm(is_whole_scan, kills):
    chance = random.Random(1)
    with host(*WAITS, "threads", "compute") as program:
        pid = str(program.pid)
        words = [COMMAND, "leaks", pid] if is_whole_scan else [COPIER, pid, "short", "0"]
        start = time.monotonic()
        run(*words)
        seconds = time.monotonic() - start
        for _ in range(kills):
            with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                                  start_new_session=True) as command:
                time.sleep(chance.uniform(0, seconds))
                os.killpg(command.pid, signal.SIGKILL)
            wait_for(lambda: threads(program.pid)[0]["TracerPid"] == "0")
            # This spares the wait for the lease, so that the next round forks again.
            for forked in children(program.pid):
                run("kill", forked, status=None)


@pytest.mark.parametrize("role", ["compute", "ppoll", "sleep"])
def test_killing_the_tracer_too_at_each_of_its_steps_does_no_harm(role):
    """strace kills it as it makes its first call of ptrace, then its second, and so on."""
    for step in range(1, 100):
        with host(role) as program:
            done = run("strace", "-fo/dev/null", "-eptrace",
                       f"-einject=ptrace:signal=9:when={step}", COPIER, program.pid, "short", 0,
                       status=None)
            wait_for(lambda: int(threads(program.pid)[0]["SigBlk"], 16) == (role == "ppoll"), 10)
            while len(threads(program.pid)) > 1:
                run("kill", *children(program.pid), status=None)
        if done.returncode == 0:
            break
        assert "cut short" in done.stderr
    assert 20 < step < 99


@pytest.mark.parametrize("confinement, has_forked", [
    (f"kill_for={CALLS['mount']}", True),
    (f"kill_for={CALLS['clone']}", False),
    (f"fail={CALLS['clone']}", False)])
def test_under_seccomp_it_forks_only_if_the_filter_allows(confinement, has_forked):
    with host("counters", confinement, "count") as program:
        assert check_one_moment(program)["has_forked"] == has_forked


def test_a_long_pause_must_be_asked_for():
    without_admin = ["setpriv", "--bounding-set=-sys_admin"]
    with host("counters", "fill=140", f"kill_for={CALLS['mount']}", "count") as program:
        assert "confined by seccomp" in (text := refusal(program.pid, before=without_admin))
        assert "--long-pause" in text
        done = run(*without_admin, COPIER, program.pid, "long", 0)
        assert not json.loads(done.stdout)["has_forked"]


def test_the_copy_is_given_up_before_the_cgroup_runs_out(in_small_cgroup):
    with host("fill=32", "rewrite", before=in_small_cgroup) as program:
        assert "of memory was left under its limit" in refusal(program.pid, hold_ms=1500)


def test_a_process_near_its_limit_does_not_fork(in_small_cgroup):
    with host("counters", "fill=50", "count", before=in_small_cgroup) as program:
        assert not check_one_moment(program)["has_forked"]
        assert "the command has no room" in refusal(program.pid, before=in_small_cgroup)


def test_refusals_say_what_to_do():
    with host("sleep") as program:
        assert "CAP_SYS_PTRACE" in refusal(program.pid,
                                           before=["setpriv", "--bounding-set=-sys_ptrace"])
        with subprocess.Popen(["strace", "-qo/dev/null", "-p", str(program.pid)]) as other:
            wait_for(lambda: threads(program.pid)[0]["TracerPid"] != "0")
            assert f"process {other.pid} is tracing it" in refusal(program.pid)
            other.terminate()
    assert refusal(program.pid) == "it has ended"


@pytest.mark.slow
def test_the_tracer_compiles_for_aarch64():
    """qemu-user has no ptrace, so it cannot run there."""
    run("aarch64-linux-gnu-gcc", "-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE",
        f"-I{SOURCE / 'src'}", *(SOURCE / "src/cli/trace").glob("*.c"))


@pytest.mark.parametrize("compiler", ["cc", pytest.param("aarch64-linux-gnu-gcc",
                                                         marks=pytest.mark.slow)])
def test_the_code_that_finishes_a_call_refers_to_nothing_else(compiler, tmp_path):
    run(compiler, "-c", "-Os", "-fPIC", "-fno-stack-protector", "-mgeneral-regs-only",
        f"-I{SOURCE / 'src'}", SOURCE / "src/base/finish_call.c", "-o", tmp_path / "code.o")
    sections = run("readelf", "-SW", tmp_path / "code.o").stdout
    assert " finish_call " in sections and "relafinish_call" not in sections
