"""heapledger run, and the processes that outlive the program."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager

import pytest

from gates import CASES
from subject import SUBJECT, live_and_peak, report
from support import COMMAND, heapledger, run, wait_for


@contextmanager
def daemon(log, *words):
    """Gives the run and the daemon's pid. The daemon goes on when its input is closed."""
    with open(log, "w") as stderr, subprocess.Popen(
            [COMMAND, "run", *words], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=stderr) as process:
        yield process, int(process.stdout.readline())
        process.stdin.close()
        process.stdout.read()


def test_says_which_pid_carries_on_and_how_to_look_at_it(tmp_path):
    with daemon(tmp_path / "log", CASES, "daemon") as (process, pid):
        assert process.wait() == 0
        text = (tmp_path / "log").read_text()
        assert re.search(rf"cases \[{pid}\].* carr(ies|y) on", text)
        assert report(re.search(r"'heapledger report (\d+)'", text)[1])["pid"] == pid


def test_finds_a_daemon_that_has_no_ledger(tmp_path):
    with daemon(tmp_path / "log", "--dir=none", CASES, "daemon") as (process, pid):
        assert process.wait() == 0
        assert re.search(rf"cases \[{pid}\].* carr.*\n.*leave out --dir none",
                         (tmp_path / "log").read_text())


def test_names_the_root_of_several_processes(tmp_path):
    os.mkfifo(tmp_path / "ready")
    script = (f"exec 3<&0; {SUBJECT} hold 5 detach detach pause <&3 >{tmp_path}/ready & "
              f"read x <{tmp_path}/ready; echo $!")
    with daemon(tmp_path / "log", "sh", "-c", script) as (process, pid):
        assert process.wait() == 0
        assert f"subject [{pid}] and 2 more processes carry on" in (tmp_path / "log").read_text()
        assert f"'heapledger report --tree {pid}'" in (tmp_path / "log").read_text()
        assert live_and_peak(report(pid)) == (5, 5)


def test_wait_all_waits_for_a_daemon_and_gives_its_figures(tmp_path):
    log = tmp_path / "log"
    with daemon(log, "--wait-all", CASES, "daemon", "spike") as (process, pid):
        wait_for(lambda: "waiting for cases" in log.read_text())
        assert process.poll() is None
    assert process.returncode == 0 and "carr" not in log.read_text()
    assert re.search(r"^cases +2 .* 64.0 MiB$", log.read_text(), re.MULTILINE)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_wait_all_passes_signals_on_to_the_daemon(number, tmp_path):
    log = tmp_path / "log"
    with daemon(log, "--wait-all", CASES, "daemon") as (process, pid):
        wait_for(lambda: f"waiting for cases [{pid}]" in log.read_text())
        process.send_signal(number)
        assert process.wait(60) == 0
    assert f"dead, pid {pid}" in log.read_text()


def test_wait_all_keeps_the_status_of_the_started_program():
    heapledger("run", "--wait-all", "sh", "-c", "(sleep 0.1; exit 3) & exit 7", status=7)


def test_wait_all_does_not_wait_for_the_reader_of_its_own_output():
    done = run("bash", "-c", 'exec "$@" 2> >(cat)', "bash", COMMAND, "run", "--wait-all", SUBJECT,
               "hold", 5)
    assert "5 B in 1 block" in done.stdout
