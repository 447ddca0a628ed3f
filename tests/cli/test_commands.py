"""diff, reset, the live half of profile, and the manners of every command."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

from puppet import Puppet
from subject import SUBJECT, killed, live_and_peak, paused, report, resume, started
from support import COMMAND, heapledger, preloaded, row, run, total

COMMANDS = re.findall(r"^  (\w+)  ", heapledger("--help").stdout, re.MULTILINE)


def save(pid, path):
    path.write_text(json.dumps(report(pid)))
    return path


def test_diff_ranks_what_grew_came_and_went(tmp_path):
    with Puppet() as puppet:
        for pool in ("steady", "leaky", "shrinking"):
            puppet.tell(pool, "hold", 4, 1024)
        before = save(puppet.pid, tmp_path / "before.json")
        puppet.tell("shrinking", "free", 3)
        puppet.tell("leaky", "hold", 100, 1024)
        puppet.tell("new", "hold", 2, 1024)
        text = heapledger("diff", before, puppet.pid).stdout
        tables = json.loads(heapledger("diff", "--format=json", before, puppet.pid).stdout)
    pools = [line.split() for line in text.split("\nPOOL ")[1].split("\n\n")[0].splitlines()[1:]]
    assert pools[0] == "leaky 4.00 KiB 104 KiB +100 KiB +100".split()
    assert pools[1] == "new 0 B 2.00 KiB +2.00 KiB +2".split()
    assert pools[-1] == "shrinking 4.00 KiB 1.00 KiB -3.00 KiB -3".split()
    assert "steady" not in text and max(map(len, text.splitlines())) <= 80
    assert row(tables, "memory_summary_by_pool", pool="leaky") == {
        "pool": "leaky", "old_bytes": 4096, "new_bytes": 106496, "growth_bytes": 102400,
        "old_count": 4, "new_count": 104, "growth_count": 100}
    assert total(tables)["growth_bytes"] == \
        sum(one["growth_bytes"] for one in tables["tables"]["memory_summary_by_pool"])


def test_all_shows_the_rows_that_were_cut(tmp_path):
    names = [f"pool_{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    with Puppet() as puppet:
        before = save(puppet.pid, tmp_path / "before.json")
        for name in names:
            puppet.tell(name, "hold", 1, 1000)
        for words in (["report", puppet.pid], ["diff", before, puppet.pid]):
            short, full = (heapledger(*words, *flags).stdout for flags in ([], ["--all"]))
            assert "--all" in short and not all(name in short for name in names)
            assert "--all" not in full and all(name in full for name in names)


@pytest.mark.parametrize("name, choice", [("dump.json", ""), ("dump.json", "@1"),
                                          ("it's a " + "long " * 20 + "name.json", "")])
def test_the_hint_to_see_all_works_when_it_is_pasted(tmp_path, name, choice):
    with Puppet(output=tmp_path / name) as puppet:
        for letter in "abcdefghijklmnopqrstuvwxyz":
            puppet.tell(f"pool_{letter}", "hold", 1, 1000)
        puppet.dump()
        puppet.finish()
    target = f"{tmp_path / name}{choice}"
    hint, = (line for line in heapledger("report", target).stdout.splitlines() if "--all" in line)
    assert shlex.split(hint) == ["heapledger", "report", target, "--all"]


def test_diff_compares_no_threads_of_two_processes():
    old, new = killed("hold", 100), killed("hold", 300)
    text = heapledger("diff", old, new).stdout
    assert re.search(r"^main +100 B +300 B +\+200 B +0$", text, re.MULTILINE)
    assert "THREAD" not in text and "threads are not compared" in text


def test_reset_acts_at_once_on_an_idle_process():
    with paused("hold", 100, "spike", 900, "pause", "spike", 20) as process:
        assert "afresh at 100 B; its peak was 1000 B" in heapledger("reset", process.pid).stdout
        after = report(process.pid)
        assert live_and_peak(after) == (100, 100) and after["reset_time"]
        assert (total(after)["count_alloc"], total(after)["low_number_of_bytes_used"]) == (1, 100)
        resume(process)
        assert live_and_peak(report(process.pid)) == (100, 120)


@pytest.mark.parametrize("before, after", [(["reset"], []), (["profile"], ["on"])])
def test_only_a_running_process_takes_requests(before, after, tmp_path):
    pid = killed("hold", 1)
    assert "has ended" in heapledger(*before, pid, *after, status=1).stderr
    dump = save(pid, tmp_path / "dump.json")
    assert "is a dump" in heapledger(*before, dump, *after, status=1).stderr


def profiling(pid):
    return row(report(pid), "variables", variable_name="jemalloc_profiling")["value"]


def with_profiler(*steps, **options):
    return started(SUBJECT, *steps, "pause", env={**preloaded(jemalloc=True, **options),
                                                  "MALLOC_CONF": "prof:true,prof_active:false"})


def test_profile_switches_and_flushes(tmp_path):
    with with_profiler("busy", profile_dir=tmp_path) as process:
        for state in ("on", "off", "on"):
            assert f"is {state}" in heapledger("profile", "--wait=60", process.pid, state).stdout
            assert profiling(process.pid) == state.upper()
        paths = [Path(heapledger("profile", "--wait=60", process.pid, "flush").stdout[:-1])
                 for _ in range(2)]
    assert paths[0] != paths[1]
    assert all(path.parent == tmp_path and path.read_text().startswith("heap_v2") for path in paths)


def test_profile_top_takes_a_pid_running_or_dead(tmp_path):
    with with_profiler("busy", "pause", "hold", 1 << 30, profile_dir=tmp_path) as process:
        done = heapledger("profile", "top", "--source=jemalloc", killed(), status=1)
        assert "names no heap profile" in done.stderr
        heapledger("profile", "--wait=60", process.pid, "on")
        resume(process)
        live = heapledger("profile", "top", "--wait=60", process.pid).stdout
    assert re.match(r"Live: 1\.[0-2]\d GiB", live) and len(list(tmp_path.glob("jeprof_*"))) == 1
    assert heapledger("profile", "top", process.pid).stdout == live


def test_profile_top_fails_while_its_flush_is_pending(tmp_path):
    with with_profiler("hold", 1, profile_dir=tmp_path) as process:
        assert "pending" in heapledger("profile", "top", "--wait=0", process.pid, status=1).stderr
    assert "empty" in heapledger("profile", "top", "", status=2).stderr


def test_a_request_to_an_idle_process_stays_pending():
    with with_profiler("hold", 1, "pause", "hold", 1) as process:
        done = heapledger("profile", "--wait=0", process.pid, "on")
        assert "pending" in done.stderr and done.stdout == ""
        assert profiling(process.pid) == "OFF"
        resume(process)
        assert profiling(process.pid) == "ON"


@pytest.mark.parametrize("jemalloc, cure", [(False, "run --profile"), (True, "prof:true")])
def test_profile_names_the_cure_when_it_cannot_work(jemalloc, cure):
    with paused("busy", jemalloc=jemalloc) as process:
        assert cure in heapledger("profile", "--wait=60", process.pid, "on", status=1).stderr


def test_no_command_sends_a_signal_or_traces(tmp_path):
    with with_profiler("busy", profile_dir=tmp_path) as process:
        for words in (["list"], ["report", process.pid], ["reset", process.pid],
                      ["profile", process.pid, "on"]):
            run("strace", "-f", "-o", tmp_path / "calls", "-e", "trace=%signal,ptrace,flock",
                COMMAND, *words)
            calls = (tmp_path / "calls").read_text()
            assert "flock" in calls and not re.search("kill|sigqueue|send_signal|ptrace", calls)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_and_fits_the_terminal(name):
    text = heapledger(name, "--help").stdout
    assert text.startswith(f"Usage: heapledger {name}") and text == heapledger("help", name).stdout
    assert f"heapledger {name}" in text.split("Examples:")[1]
    assert [line for line in text.splitlines() if len(line) > 80] == []
    # Each flag's help starts in one column, on the next line if the flag reaches that far.
    for flag in re.findall(r"^  --.*(?:\n {26}.*)*", text, re.MULTILINE):
        assert {len(line) - len(line.lstrip()) for line in flag.split("\n")[1:]} <= {26}
        assert re.match(r"(.{25} |  --\S+ \S+\n {26})\S", flag), flag


def test_the_overview_names_the_commands_and_version_gives_one():
    assert {"run", "list", "report", "diff", "reset", "profile"} <= set(COMMANDS)
    assert re.fullmatch(r"heapledger \d+\.\d+\.\d+\n", heapledger("--version").stdout)


@pytest.mark.parametrize("words", [
    ["nonsense"], ["run"], ["report"], ["report", "1", "2"], ["report", "--format=xml", "1"],
    ["report", "--format"], ["list", "-x"], ["diff", "1"], ["profile", "1", "maybe"],
    ["profile", "--wait=soon", "1", "on"]])
def test_bad_usage_is_status_2_and_points_to_help(words):
    assert "--help" in heapledger(*words, status=2).stderr


@pytest.mark.parametrize("words", ["report {pid}", "list", "diff {pid} {pid}", "run true"])
def test_colour_is_only_for_a_terminal_and_never_with_no_color(words):
    line = f"{COMMAND} {words.format(pid=killed('hold', 1))}"
    terminal = {**os.environ, "TERM": "xterm"}
    assert "\033[" in run("script", "-qec", line, "/dev/null", env=terminal).stdout
    assert "\033" not in run("script", "-qec", line, "/dev/null",
                             env={**terminal, "NO_COLOR": "1"}).stdout
    assert "\033" not in run("sh", "-c", f"{line} 2>&1", env=terminal).stdout


def test_output_that_cannot_be_written_is_a_failure():
    done = run("sh", "-c", f"{COMMAND} report {killed('hold', 1)} >/dev/full", status=1)
    assert "No space left" in done.stderr
