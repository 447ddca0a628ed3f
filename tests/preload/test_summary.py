"""The summary of ordinary programs, and the options that steer it."""

import os
import re
import signal
import socket
import subprocess
import time

import pytest

from puppet import Puppet
from support import (LIBRARY, SOURCE, check_relations, preloaded, read_dumps, row, run,
                     total, wait_for)

FIGURES = """count_alloc count_free sum_number_of_bytes_alloc sum_number_of_bytes_free
    low_count_used current_count_used high_count_used low_number_of_bytes_used
    current_number_of_bytes_used high_number_of_bytes_used high_bytes_error""".split()
KEYS = {"by_thread": ["thread_id"], "by_pool": ["pool"], "by_account": ["user", "host"],
        "by_user": ["user"], "by_host": ["host"], "global": []}


@pytest.mark.parametrize("words", [["ls", "/"], ["cat", "/dev/null"], ["dash", "-c", "true"]])
def test_programs_that_close_stderr_or_leave_by_exit_print_one_summary(words, ledger_dir):
    done = run(*words, env=preloaded())
    assert done.stdout == run(*words).stdout
    assert re.match(rf"heapledger: {words[0]} \[\d+\] at exit, .* UTC\nlive .*\npeak .*exact",
                    done.stderr)
    assert done.stderr.count("heapledger:") == 1 and not list(ledger_dir.iterdir())


def test_the_tables_have_the_fixed_names_and_order(tmp_path):
    with Puppet(output=tmp_path / "out.json") as puppet:
        puppet.tell("reader", "hold", 300, 1000)
        puppet.tell("writer", "free", 100)
        puppet.tell("reader", "exit")
        puppet.finish()
    [dump] = read_dumps(tmp_path / "out.json")
    check_relations(dump)
    assert list(dump)[:6] == ["format", "version", "pid", "command", "time", "reason"]
    for scope, keys in KEYS.items():
        for suffix, more in (("", []), ("_by_event_name", ["event_name"])):
            columns = list(dump["tables"][f"memory_summary_{scope}{suffix}"][0])
            assert columns[:len(keys + more + FIGURES)] == keys + more + FIGURES
    assert row(dump, "memory_summary_by_pool", pool="reader")["orphan_bytes"] == 200_000
    assert row(dump, "memory_handoffs", from_pool="reader", to_pool="writer")["count"] == 100


def test_an_idle_program_answers_the_signal_with_all_its_figures(tmp_path):
    path = tmp_path / "out.json"
    with subprocess.Popen(["cat"], env=preloaded(output=path, signal="rtmin+3"),
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as cat:
        cat.stdin.write(b"ready\n")
        assert cat.stdout.read(6) == b"ready\n"
        wait_for(lambda: "State:\tS" in open(f"/proc/{cat.pid}/status").read())
        cat.send_signal(signal.SIGRTMIN + 3)
        [dump] = wait_for(lambda: read_dumps(path))
    assert cat.returncode == 0 and dump["reason"] == "signal"
    live = total(dump)["current_number_of_bytes_used"]
    assert 0 < live <= dump["tables"]["malloc_stats_summary"][0]["allocated"]


def test_an_output_path_is_filled_in_and_fixed_at_the_start(tmp_path):
    done = run("dash", "-c", "echo $$; cd /", cwd=tmp_path,
               env=preloaded(output="%e.%p.%h.%t.txt"))
    [path] = tmp_path.iterdir()
    name = re.fullmatch(rf"dash\.{int(done.stdout)}\.{socket.gethostname()}\.(\d+)\.txt", path.name)
    assert abs(int(name[1]) - time.time()) < 3600 and done.stderr == ""
    assert path.read_text().startswith("heapledger: dash") and path.stat().st_mode & 0o77 == 0


def test_an_output_file_is_appended_to(tmp_path):
    for _ in range(2):
        run("ls", env=preloaded(output=tmp_path / "log", format=" JSON "))
    assert [dump["command"] for dump in read_dumps(tmp_path / "log")] == ["ls", "ls"]


@pytest.mark.parametrize("name, value", [("precision", "lots"), ("precison", "0")])
def test_a_bad_option_gets_one_warning_and_the_program_runs_on(name, value):
    done = run("echo", "fine", env=preloaded(**{name: value}))
    assert done.stdout == "fine\n" and "at exit" in done.stderr
    assert done.stderr.count(f"HEAPLEDGER_{name.upper()}") == 1


def test_the_options_in_force_are_in_the_variables(tmp_path):
    run("ls", env=preloaded(output=tmp_path / "out.json", precision="1.5k", signal="10"))
    [dump] = read_dumps(tmp_path / "out.json")
    assert row(dump, "variables", variable_name="heapledger_precision")["value"] == "1536"
    assert row(dump, "variables", variable_name="heapledger_signal")["value"] == "USR1"


def test_a_program_that_never_allocates_is_told_what_that_means():
    assert "no call of malloc or new" in run("true", env=preloaded()).stderr


def test_a_name_of_any_bytes_stays_text(tmp_path):
    program = os.fsencode(tmp_path) + b'/l\xff"\n\x1b[2J'
    os.symlink("/bin/ls", program)
    subprocess.run([program], env=preloaded(output=tmp_path / "out.json"), capture_output=True)
    assert read_dumps(tmp_path / "out.json")[0]["command"] == 'l\\xff"\n\x1b[2J'
    text = subprocess.run([program], env=preloaded(), capture_output=True).stderr.decode("ascii")
    assert 'memory/l\\xff"\\x0a\\x1b[2J' in text and "\x1b" not in text


@pytest.mark.slow
def test_the_readmes_first_command_shows_the_leaking_line():
    done = run(SOURCE / "tools/run", timeout=1800)
    assert re.search(r"session_open +demo\.c:\d+", done.stdout), done.stdout
    assert re.search(r",\s+lost", done.stdout) and "audit.failures (global, demo.c:" in done.stdout


def test_a_sanitizer_in_front_is_not_told_to_go_behind():
    summary = run("setarch", "-R", "env", f"LD_PRELOAD=liblsan.so.0 {LIBRARY}",
                  "LSAN_OPTIONS=detect_leaks=0", "true").stderr
    assert "liblsan.so.0 is a sanitizer" in summary and "first" not in summary
