"""heapledger run hears of every process, however many there are and however they end."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from subject import (STATIC_SUBJECT, SUBJECT, VERSION_AT, killed, live_and_peak, patched, report,
                     resume, started, used_part)
from support import COMMAND, SOURCE, heapledger, preloaded, read_dumps, run, wait_for

MIB = 1 << 20


def repeated(count, command):
    return f"i=0; while [ $i -lt {count} ]; do {command}; i=$((i + 1)); done"


def collector_in(directory):
    path, = Path(directory).glob("heapledger-run.*/*")
    return path


def processes(text, name, ending=""):
    return int(re.search(rf"^{name} +([\d,]+) .*B *{ending}", text, re.M)[1].replace(",", ""))


def test_the_summaries_of_many_children_take_little_room(tmp_path):
    script = f"echo; read x; {repeated(1500, f'{SUBJECT} hold 1')}; echo; read x; exit 0"
    with started(COMMAND, "run", "sh", "-c", script, stderr=subprocess.PIPE,
                 env={**os.environ, "TMPDIR": str(tmp_path)}) as process:
        process.stdin.write("\n")
        resume(process)
        collector = collector_in(tmp_path)
        assert collector.stat().st_size > 4 * MIB
        wait_for(lambda: collector.stat().st_blocks * 512 < 2 * MIB, seconds=20)
        text = process.communicate()[1]
    assert processes(text, "subject") == 1500 and "lost" not in text


def test_a_run_that_falls_far_behind_gets_no_more_and_says_so(tmp_path):
    with started(COMMAND, "run", "--max-peak=1G", SUBJECT, "hold", 5, "pause",
                 stderr=subprocess.PIPE, env={**os.environ, "TMPDIR": str(tmp_path)}) as process:
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        collector = collector_in(tmp_path)
        collector.write_text((" " * (MIB - 1) + "\n") * 65)
        late = run(SUBJECT, "hold", 7, env=preloaded(collect=collector))
        assert "7 B in 1 block" in late.stderr and collector.stat().st_size < 65 * MIB + 10
        process.send_signal(signal.SIGCONT)
        text = process.communicate()[1]
    assert process.returncode == 1 and "some processes are lost" in text


@pytest.mark.parametrize("wrapper", [[], [SUBJECT, "detach"]], ids=["started", "child"])
def test_max_peak_covers_the_time_before_an_exec(wrapper):
    words = [*(wrapper or [SUBJECT]), "spike", 9 * MIB, "exec", "env", "true"]
    text = heapledger("run", "--children", "--max-peak=9M", *words).stderr
    summaries, verdict = text.split("heapledger: --max-peak")
    assert "9.00 MiB" not in summaries and "dead" not in text and "was 9.00 MiB" in verdict
    text = heapledger("run", "--max-peak=8M", *words, status=1).stderr
    assert re.search(r"subject \[\d+\] peaked at 9.00 MiB", text)


def test_max_peak_does_not_pass_after_a_reset_before_an_exec():
    script = f"{COMMAND} reset $$; exec true"
    assert "a reset" in heapledger("run", "--max-peak=1G", "sh", "-c", script, status=1).stderr


# Chance decides which child sweeps, so they die until the first is swept. It prints their number.
KILLED_CHILDREN = f"""{SUBJECT} hold {9 * MIB} raise 13 & wait; count=1
    while [ -e "$HEAPLEDGER_DIR/$!.ledger" ] || [ $count -lt 300 ]; do
        {SUBJECT} hold {2 * MIB} raise 13; count=$((count + 1))
    done; echo $count"""


def test_killed_children_count_though_their_ledgers_are_swept(ledger_dir):
    done = heapledger("run", "--max-peak=8M", "sh", "-c", KILLED_CHILDREN, status=1)
    assert processes(done.stderr, "subject", "dead") == int(done.stdout)
    assert "peaked at 9.00 MiB" in done.stderr
    assert len(list(ledger_dir.iterdir())) < int(done.stdout)


def test_children_in_the_middle_of_an_exec_are_not_swept_as_dead():
    script = repeated(48, f"({repeated(30, '/bin/true')}) & :") + "; wait"
    text = heapledger("run", "bash", "-c", script).stderr
    assert processes(text, "true") == 48 * 30 and "dead" not in text


def test_swept_children_get_their_summaries(tmp_path):
    done = heapledger("run", "--output", tmp_path / "all.json", "sh", "-c", KILLED_CHILDREN)
    reasons = sorted(one["reason"] for one in read_dumps(tmp_path / "all.json"))
    assert reasons == ["dead"] * int(done.stdout) + ["exit"]


def test_a_killed_child_counts_though_a_stranger_sweeps_its_ledger(ledger_dir):
    script = f"{SUBJECT} hold 77 raise 13; echo; read x; exit 0"
    with started(COMMAND, "run", "sh", "-c", script, stderr=subprocess.PIPE) as process:
        ledger, = [path for path in ledger_dir.iterdir() if report(path)["reason"] == "dead"]
        wait_for(lambda: killed("hold", 1000) and not ledger.exists())
        text = process.communicate()[1]
    assert re.search(r"^subject +1 +1 +77 B +dead", text, re.MULTILINE)


@contextmanager
def waiting_run(directory, *flags):
    """A run whose program waits, and its inbox."""
    with started(COMMAND, "run", *flags, SUBJECT, "hold", 5, "pause", stderr=subprocess.PIPE,
                 env={**os.environ, "TMPDIR": str(directory)}) as process:
        yield process, collector_in(directory)


def sweep_away(ledger):
    wait_for(lambda: killed("hold", 1000) and not ledger.exists())


def test_a_host_hands_a_swept_ledger_over_unread(tmp_path, ledger_dir):
    with waiting_run(tmp_path) as (process, collector):
        ledger = ledger_dir / f"{killed('hold', 77, collect=collector)}.ledger"
        body = used_part(ledger)[4096:]
        sweep_away(ledger)
        assert body in collector.read_bytes() and b'"tables"' not in collector.read_bytes()
        assert processes(process.communicate()[1], "subject", "dead") == 1


def test_a_swept_ledger_that_is_damaged_counts_as_lost(tmp_path, ledger_dir):
    with waiting_run(tmp_path, "--max-peak=1G") as (process, collector):
        ledger = ledger_dir / f"{killed('hold', 77, collect=collector)}.ledger"
        ledger.write_bytes(patched(used_part(ledger), VERSION_AT, "=I", 99))
        sweep_away(ledger)
        assert "are lost: its format is newer" in process.communicate()[1]
    assert process.returncode == 1


@pytest.mark.parametrize("length", [1000, 50 * MIB], ids=["overrun", "never reached"])
def test_what_follows_a_ledger_that_was_cut_short_is_still_read(length, tmp_path):
    with waiting_run(tmp_path) as (process, collector):
        with open(collector, "ab") as inbox:
            inbox.write(b"\nledger %d 0\nheapldgr\0\0" % length)
        text = process.communicate()[1]
    assert "5 B in 1 block" in text and "are lost" in text


def test_a_ledger_cannot_have_a_private_file_written_to(tmp_path, ledger_dir):
    private = tmp_path / "private"
    private.touch(0o644)
    with started("flock", private, "sh", "-c", "echo; read x"):
        ledger = ledger_dir / f"{killed('hold', 1, collect=private)}.ledger"
        wait_for(lambda: killed("hold", 1000) and not ledger.exists())
    assert private.read_text() == ""


def test_a_strangers_damaged_ledger_is_not_mentioned(ledger_dir):
    ledger = ledger_dir / f"{killed('hold', 1)}.ledger"
    ledger.write_bytes(patched(used_part(ledger), VERSION_AT, "=I", 99))
    assert heapledger("run", "--output=none", "--max-peak=1G", "true").stderr == ""


def test_the_hint_for_a_killed_program_works_whatever_the_directory(tmp_path):
    done = heapledger("run", "--dir", tmp_path / "d", SUBJECT, "hold", 5, "raise", 9, status=137)
    assert live_and_peak(report(re.search(r"'heapledger report (\S+)'", done.stderr)[1])) == (5, 5)


@pytest.mark.parametrize("wrapper", [["env"], ["sh", "-c", '"$@"; exit 0', "sh"]])
def test_max_peak_does_not_pass_a_built_in_allocator_behind_a_wrapper(wrapper, tmp_path):
    run("gcc", "-o", tmp_path / "own", SOURCE / "tests/subject/subject.c", "-D_GNU_SOURCE",
        "-pthread", "-l:libjemalloc_pic.a", "-lm")
    done = heapledger("run", "--max-peak=1M", *wrapper, tmp_path / "own", "hold", 9 * MIB, status=1)
    assert re.search(r"cannot be checked: own \[\d+\] has a heap", done.stderr)


def test_says_that_dead_may_mean_an_exec():
    text = heapledger("run", "sh", "-c", f"{SUBJECT} exec {STATIC_SUBJECT}; exit 0").stderr
    assert processes(text, "subject", "dead") == 1
    assert "or replaced by a program that is not counted" in text
