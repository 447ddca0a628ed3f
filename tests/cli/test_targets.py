"""A program's name as a TARGET, and targets under limits on files and memory."""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from puppet import Puppet
from subject import (SUBJECT, killed, live_and_peak, only_child, paused, report, started,
                     used_part)
from support import COMMAND, heapledger, preloaded, run


def listed_pids(stderr):
    return [(int(pid), state) for pid, state in re.findall(r"^ +(\d+) (\w+) +started ", stderr,
                                                           re.M)]


def test_a_name_stands_for_its_only_ledger_running_or_dead():
    with Puppet(), paused("hold", 42, "spike", 8):
        done = heapledger("report", "--no-sample", "subject")
        assert "42 B in 1 block" in done.stdout and done.stderr == ""
        heapledger("reset", "subject")
    assert live_and_peak(report("subject")) == (42, 42)
    assert "no program of that name" in heapledger("report", "subj", status=1).stderr


def test_after_a_restart_a_name_gives_the_newest_and_lists_the_dead():
    first, second = killed("hold", 1), killed("hold", 2)
    assert report("subject")["pid"] == second
    with paused("hold", 3) as process:
        done = heapledger("report", "--no-sample", "subject")
    assert "3 B in 1 block" in done.stdout
    assert listed_pids(done.stderr) == [(process.pid, "running"), (second, "dead"), (first, "dead")]


def test_a_name_of_unrelated_processes_is_refused_with_their_pids():
    with paused("hold", 1) as one, paused("hold", 2) as two:
        done = heapledger("reset", "subject", status=1)
    assert listed_pids(done.stderr) == [(two.pid, "running"), (one.pid, "running")]


def test_a_name_of_a_tree_gives_its_root_and_many_workers_hide_no_dead_process():
    dead = killed("hold", 1)
    with paused(*["hold", 1, "detach"] * 10, "hold", 1) as process:
        done = heapledger("report", "--format=json", "--no-sample", "subject")
        assert report(only_child(process.pid))["command"] == "subject"
    assert json.loads(done.stdout)["pid"] == process.pid
    assert (dead, "dead") in listed_pids(done.stderr) and "and 4 more" in done.stderr


def test_a_file_comes_before_a_program_of_its_name(tmp_path, ledger_dir):
    (tmp_path / "subject").write_bytes(used_part(ledger_dir / f"{killed('hold', 1)}.ledger"))
    with paused("hold", 2):
        assert live_and_peak(report("subject", cwd=tmp_path)) == (1, 1)


@pytest.mark.parametrize("make", [lambda path: shutil.copy(SUBJECT, path), os.mkdir])
def test_the_programs_own_file_or_a_directory_does_not_hide_its_name(tmp_path, make):
    make(tmp_path / "subject")
    assert "neither a ledger" in heapledger("report", "subject", cwd=tmp_path, status=1).stderr
    with paused("hold", 2):
        for words in ["report"], ["report", "--tree"], ["profile", "top"]:
            heapledger(*words, "subject", cwd=tmp_path)
        assert live_and_peak(report("subject", cwd=tmp_path)) == (2, 2)


def test_a_name_may_have_any_characters(tmp_path):
    program = shutil.copy(SUBJECT, tmp_path / "my server@v2")
    with started(program, "hold", 7, "pause", env=preloaded(output="none")):
        assert live_and_peak(report("my server@v2")) == (7, 7)


@pytest.mark.parametrize("table", ["memory_summary_global", "malloc_stats_summary"])
def test_sql_reads_more_processes_than_it_may_have_files_or_whole_ledgers_mapped(table):
    with ExitStack() as stack:
        pids = [stack.enter_context(paused("hold", 1)).pid for _ in range(40)]
        done = run("prlimit", "--nofile=16", f"--as={200 << 20}", COMMAND, "sql", "--format=csv",
                   *pids, f"select pid from {table}")
    assert done.stdout.split()[1:] == [str(pid) for pid in pids]


def test_a_ledger_is_followed_when_it_outgrows_the_readers_mapping(tmp_path, ledger_dir):
    with Puppet() as puppet:
        words = [COMMAND, "record", str(puppet.pid), "--html", tmp_path / "page.html"]
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as recorder:
            assert "recording" in recorder.stderr.readline()
            before = len(used_part(ledger_dir / f"{puppet.pid}.ledger"))
            for number in range(1000):
                puppet.tell(f"late_{number}", "hold", 1, 100)
            assert len(used_part(ledger_dir / f"{puppet.pid}.ledger")) > 2 * before + (1 << 20)
            puppet.kill()
            assert "cannot read" not in recorder.stderr.read()
    assert recorder.returncode == 0 and '"late"' in (tmp_path / "page.html").read_text()


def test_a_dump_that_does_not_fit_in_memory_is_not_called_damaged(tmp_path):
    snapshot = report(killed("hold", 1))
    snapshot["padding"] = [{}] * 1_000_000
    (tmp_path / "dump.json").write_text(json.dumps(snapshot))
    done = run("prlimit", f"--as={150 << 20}", COMMAND, "report", tmp_path / "dump.json", status=1)
    assert done.stderr == "heapledger: out of memory\n"
