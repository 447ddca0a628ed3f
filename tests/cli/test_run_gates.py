"""run --max-peak and --max-rss, the verdict as JSON, and processes that outlive the program."""

import json
import re
import subprocess
import sys

import pytest

from gates import CASES, gate, marked_line, verdict
from subject import STATIC_SUBJECT, SUBJECT, report
from support import COMMAND, heapledger, run, wait_for

MIB = 1 << 20


@pytest.mark.parametrize("stacks, mark", [("auto", "~"), ("all", "")])
def test_a_failed_max_peak_prints_the_stacks_at_the_peak(stacks, mark):
    text = gate("--max-peak=1M", f"--stacks={stacks}", CASES, "spike", "malloc", status=1)
    assert re.search(rf"  {mark}64.0 MiB at the heap's peak.*\n +spike +"
                     + marked_line("cases.c", "spike"), text)
    assert "leak_block" not in text and "realloc" not in text


def test_max_peak_says_how_much_is_the_old_block_of_a_realloc():
    text = gate("--max-peak=150M", CASES, "realloc", status=1)
    assert "peaked at 201 MiB" in text and marked_line("cases.c", "realloc") in text
    assert re.search(r"100 MiB of that is the old block of a realloc.*--max-rss", text, re.DOTALL)
    gate("--max-rss=150M", CASES, "realloc")


@pytest.mark.parametrize("cases", [["handoff"], ["spike", "handoff"], ["handoff", "spike"],
                                   ["handoff", "realloc", "handoff"]])
@pytest.mark.parametrize("stacks", ["auto", "all"])
def test_max_peak_finds_the_same_peak_as_precision_0(cases, stacks):
    found = [verdict("--max-peak=1", f"--stacks={stacks}", *flags, CASES, *cases, status=1)
             ["max-peak"]["violations"][0] for flags in ([], ["--precision=0"])]
    assert len({one[key] for one in found for key in ("bytes", "peak_bytes")}) == 1


def test_with_a_precision_max_peak_fails_only_on_what_is_certain():
    words = ["--precision=64K", CASES, "handoff"]
    failed = verdict("--max-peak=1", *words, status=1)["max-peak"]["violations"][0]
    certain, possible = failed["bytes"], failed["peak_bytes"]
    exact = verdict("--max-peak=1G", CASES, "handoff")["max-peak"]["largest_bytes"]
    assert certain <= exact <= possible and certain < possible
    assert "only a certain excess fails" in gate(f"--max-peak={certain}", *words)
    assert "That much is certain" in gate(f"--max-peak={certain - 1}", *words, status=1)
    assert gate(f"--max-peak={possible}", *words) == ""


def test_with_a_precision_max_peak_still_covers_the_time_before_an_exec():
    gate("--max-peak=8M", "--precision=64K", SUBJECT, "spike", 9 * MIB, "exec", "true", status=1)


def test_max_rss_catches_what_max_peak_only_warns_of():
    words = [sys.executable, "-c", "k = [{'a': i} for i in range(500000)]"]
    assert re.search(r"whose RSS reached \d+ MiB: --max-rss", gate("--max-peak=20M", *words))
    assert "most was not heap blocks" in gate("--max-rss=20M", *words, status=1)
    # Python unmaps its arenas before it exits.
    stacks = verdict("--max-rss=20M", *words, status=1)["max-rss"]["violations"][0]["stacks"]
    assert stacks[0]["kind"] == "mapping"
    assert sum(one["bytes"] for one in stacks if one["kind"] == "mapping") > 80 * MIB
    assert sum(one["bytes"] for one in stacks if one["kind"] == "heap") < 20 * MIB


def test_a_failed_max_rss_names_the_line_that_mapped():
    assert re.search(r"  64.0 MiB mapped at most.*\n +\w+ +cases.c:\d+",
                     gate("--max-rss=30M", CASES, "mapping", status=1))


@pytest.mark.parametrize("script, blamed", [
    ("exec {} mapping", r"cases \[\d+\]"),
    ("{} mapping; exit 0", r"cases \[\d+\]"),
    ("{} mapping die; exit 0", r"(cases \[\d+\]|sh, or a process that it started,)"),
    ("env -u LD_PRELOAD {} mapping; exit 0", "sh, or a process that it started,"),
    ("(env -u LD_PRELOAD {} mapping &); exit 0", "sh, or a process that it started,"),
], ids=["started", "child", "killed", "not counted", "orphan"])
def test_max_rss_covers_every_process(script, blamed):
    words = ["--wait-all", "sh", "-c", script.format(CASES)]
    assert re.search(blamed + r" reached an RSS of 6\d\.\d MiB",
                     gate("--max-rss=60M", *words, status=1))
    gate("--max-rss=80M", *words)


def test_max_rss_does_not_count_the_process_that_started_the_run():
    script = "import os, sys; held = b'x' * (100 << 20); os.execv(sys.argv[1], sys.argv[1:])"
    run(sys.executable, "-c", script, COMMAND, "run", "--max-rss=30M", SUBJECT, "hold", 1)


def test_max_rss_serves_a_static_program_but_never_guesses():
    gate("--max-rss=30M", STATIC_SUBJECT, "hold", 1)
    gate("--max-rss=1", STATIC_SUBJECT, "hold", 1, status=1)


def test_each_gate_that_holds_says_so():
    text = heapledger("run", "--max-leak=0", "--max-live=5", "--max-peak=1k", "--max-rss=1G",
                      SUBJECT, "hold", 5, "spike", 7).stderr
    assert "--max-leak 0 B holds: the largest leak was 0 B; 5 B was still reachable" in text
    assert "--max-live 5 B holds: the largest live heap at exit was 5 B" in text
    assert "--max-peak 1.00 KiB holds: the largest peak was 12 B" in text
    assert "--max-rss 1.00 GiB holds" in text


def test_the_verdict_is_part_of_the_last_snapshot(tmp_path):
    done = heapledger("run", "--format=json", "--max-leak=0", "--max-peak=1G", CASES, "child",
                      status=1)
    lines = [line for line in done.stderr.splitlines() if line.startswith("{")]
    child, parent = map(json.loads, lines)
    found = parent["gates"]
    assert "gates" not in child and found["passed"] is False and "max-rss" not in found
    assert (found["max-leak"]["result"], found["max-peak"]["result"]) == ("failed", "passed")
    violation, = found["max-leak"]["violations"]
    stack, = violation["stacks"]
    assert (violation["pid"], stack["bytes"], stack["count"]) == (child["pid"], 40, 1)
    assert f"cases.c:{stack['line']}" == marked_line("cases.c", "child")
    (tmp_path / "last.json").write_text(lines[-1])
    assert report(tmp_path / "last.json")["pid"] == parent["pid"]


def test_the_verdict_says_what_could_not_be_checked():
    found = verdict("--max-peak=1G", SUBJECT, "exec", STATIC_SUBJECT, status=1)
    assert found["passed"] is False and found["max-peak"]["result"] == "unchecked"
    assert "not counted to its end" in found["max-peak"]["unchecked_because"]


@pytest.mark.slow
@pytest.mark.parametrize("waits", [False, True])
def test_a_gate_covers_a_daemonised_redis_only_with_wait_all(waits, tmp_path):
    def redis(*words):
        return run("redis-cli", "-s", "socket", *words, cwd=tmp_path, status=None).stdout

    with open(tmp_path / "log", "w") as log, subprocess.Popen(
            [COMMAND, "run", "--max-peak=30M", *["--wait-all"] * waits, "redis-server", "--port",
             "0", "--unixsocket", "socket", "--daemonize", "yes", "--pidfile", "pid", "--save", ""],
            cwd=tmp_path, stderr=log) as process:
        try:
            wait_for(lambda: "PONG" in redis("ping"))
            pid = int(re.search(r"process_id:(\d+)", redis("info", "server"))[1])
            if not waits:
                process.wait(60)
            redis("setrange", "key", 40 * MIB, "x")
        finally:
            redis("shutdown", "nosave")
    text = (tmp_path / "log").read_text()
    assert process.returncode == waits
    assert (f"redis-server [{pid}] peaked at" if waits else
            f"do not cover redis-server [{pid}], still running: add --wait-all") in text
