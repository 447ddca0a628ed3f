"""A ledger's life, and how list and report find it."""

import json
import os
import random
import re
import signal
import subprocess
import time
from datetime import datetime
from pathlib import Path

import pytest

from subject import (PID_AT, START_AT, STATIC_SUBJECT, SUBJECT, killed, listed, live_and_peak,
                     only_child, patched, paused, report, resume, started, used_part)
from support import COMMAND, LIBRARY, check_relations, heapledger, preloaded, run, total, wait_for

MIB = 1 << 20


def test_a_running_process_is_read_and_a_clean_exit_leaves_nothing(ledger_dir):
    with paused("hold", 100, "spike", 50) as process:
        snapshot = report(process.pid)
        assert (snapshot["reason"], live_and_peak(snapshot)) == ("live", (100, 150))
        by_path = report(ledger_dir / f"{process.pid}.ledger")["tables"]
        # The history of a running process ends at the time of the reading, when RSS is read too.
        for tables in snapshot["tables"], by_path:
            del tables["memory_history"], tables["memory_summary_global"][0]["resident_time"]
            assert all(one.pop("sample_time") for one in tables["memory_resident"])
        assert snapshot["tables"] == by_path
        process.stdin.close()
        assert process.wait() == 0
    assert not list(ledger_dir.iterdir())
    assert "a clean exit leaves none" in heapledger("report", process.pid, status=1).stderr


def test_figures_outlive_sigkill():
    snapshot = report(killed("hold", 100, "spike", 50))
    assert (snapshot["reason"], live_and_peak(snapshot)) == ("dead", (100, 150))


def test_the_time_of_the_peak_moves_only_with_a_new_peak():
    def peak_time():
        return datetime.fromisoformat(total(report(process.pid))["high_time"]).timestamp()

    def go_on_later():
        """Returns a time that is clear of both steps, whatever the clock's tick."""
        time.sleep(0.05)
        between = time.time()
        time.sleep(0.05)
        resume(process)
        return between

    with paused("spike", 2 * MIB, "pause", "spike", MIB, "pause", "spike", 3 * MIB) as process:
        first = peak_time()
        assert first < go_on_later()
        assert peak_time() == first
        assert go_on_later() < peak_time() <= time.time()


def test_neither_arguments_nor_heap_contents_are_stored(ledger_dir, tmp_path):
    secret, dump = "swordfish", tmp_path / "dump.json"
    script = 'copy="$1$1$1"; kill -USR2 $$; echo; read line'
    with started("dash", "-c", script, "dash", secret, env=preloaded(output=dump)) as process:
        stored = [used_part(ledger_dir / f"{process.pid}.ledger"), dump.read_bytes(),
                  heapledger("report", "--format=json", "--no-sample", process.pid).stdout.encode()]
    for content in stored:
        assert b"memory/dash" in content and secret.encode() not in content


def test_a_zombie_is_dead():
    with paused("hold", 1) as process:
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        done = heapledger("report", process.pid)
        assert "] dead" in done.stdout and done.stderr == ""


def test_list_shows_the_running_before_the_dead(ledger_dir):
    with paused("hold", 2048) as process:
        dead = killed("hold", MIB, "spike", MIB)
        lines = heapledger("list").stdout.splitlines()
        assert re.match(rf" *{process.pid} running \S+ +subject +2.00 KiB +2.00 KiB ", lines[1])
        assert re.match(rf" *{dead} dead +\S+ +subject +1.00 MiB +2.00 MiB ", lines[2])
        assert len(lines) == 3 and max(map(len, lines)) <= 80
        assert heapledger("list", "--paths").stdout.endswith(f" {ledger_dir}/{dead}.ledger\n")
        assert [(one["pid"], one["state"], one["high_number_of_bytes_used"])
                for one in listed()] == [(process.pid, "running", 2048), (dead, "dead", 2 * MIB)]


def test_an_empty_list_says_where_it_looked(ledger_dir):
    done = heapledger("list")
    assert done.stdout == "" and f"no ledger in {ledger_dir}" in done.stderr
    assert "heapledger run" in done.stderr and not re.search("link|write|owner", done.stderr)


def test_an_empty_list_names_the_fault_of_its_directory(ledger_dir, monkeypatch):
    (ledger_dir / "link").symlink_to(".")
    ledger_dir.chmod(0o770)
    for name, cause in ("link", "symbolic link"), ("none", "not exist"), (".", "users can write"):
        monkeypatch.setenv("HEAPLEDGER_DIR", f"{ledger_dir}/{name}")
        assert cause in heapledger("list").stderr


def test_a_running_process_is_found_in_an_unknown_directory(monkeypatch):
    with paused("hold", 31) as process:
        monkeypatch.delenv("HEAPLEDGER_DIR")
        assert live_and_peak(report(process.pid)) == (31, 31)
        assert [one["state"] for one in listed() if one["pid"] == process.pid] == ["running"]


def test_a_process_is_found_after_its_main_thread_has_left(monkeypatch):
    with paused("leave", "hold", MIB) as process:
        monkeypatch.delenv("HEAPLEDGER_DIR")
        wait_for(lambda: "State:\tZ" in run("cat", f"/proc/{process.pid}/status").stdout)
        assert live_and_peak(report(process.pid))[0] >= MIB


def test_a_process_without_a_ledger_gets_the_cure():
    with paused("hold", 1, dir="none") as process:
        assert "HEAPLEDGER_DIR is none" in heapledger("report", process.pid, status=1).stderr
    with started(SUBJECT, "pause") as process:
        assert "start it with 'heapledger run'" in heapledger("report", process.pid,
                                                              status=1).stderr


def test_a_forked_child_has_a_ledger_once_it_allocates_or_forks_and_says_that_it_is_one():
    with paused("hold", MIB, "detach", "pause", "detach", "hold", 10) as process:
        master = only_child(process.pid)
        assert "was forked and has not used" in heapledger("report", master, status=1).stderr
        resume(process)
        assert live_and_peak(report(master)) == (0, 0)
        assert live_and_peak(report(only_child(master))) == (10, 10)
        text = heapledger("report", "--no-sample", master).stdout
        assert "inherited 1.00 MiB in 1 block" in text and "no call of malloc" not in text
        assert "fork" not in heapledger("report", "--no-sample", process.pid).stdout


def test_the_pid_of_run_stands_for_its_program_and_other_wrappers_name_theirs():
    with started(COMMAND, "run", "--output=none", "--", SUBJECT, "hold", 7, "pause") as process:
        assert report(process.pid)["pid"] == only_child(process.pid)
    with started("timeout", 60, "env", f"LD_PRELOAD={LIBRARY}", SUBJECT, "pause") as process:
        hint = heapledger("report", process.pid, status=1).stderr
        assert f"its child {only_child(process.pid)} has one" in hint


def test_a_dead_process_says_that_its_sample_is_older_than_its_death():
    with paused("busy") as process:
        wait_for(lambda: heapledger("report", process.pid).stderr == "")
        assert "last read" not in heapledger("report", process.pid).stdout
    assert "; last read at " in heapledger("report", process.pid).stdout


def test_a_reader_is_not_taken_for_the_process_that_it_reads():
    with paused("hold", 1, jemalloc=True) as process:
        with subprocess.Popen([COMMAND, "profile", "--wait=600", str(process.pid), "off"],
                              stderr=subprocess.DEVNULL) as reader:
            wait_for(lambda: re.search(r"rw-s.*ledger", run("cat",
                                                            f"/proc/{reader.pid}/maps").stdout))
            done = heapledger("report", reader.pid, status=None)
            process.kill()
    assert "has no ledger" in done.stderr


def test_exec_starts_a_new_ledger_in_place_of_the_old():
    with paused("hold", 500, "exec", SUBJECT, "hold", 20) as process:
        assert live_and_peak(report(process.pid)) == (20, 20)
        assert len(listed()) == 1


def test_exec_of_an_uncounted_program_is_told():
    with paused("hold", 500, "exec", STATIC_SUBJECT) as process:
        done = heapledger("report", process.pid)
        assert "has called exec" in done.stderr and "] dead" in done.stdout


def forge(ledger_dir, name, ledger, pid):
    (ledger_dir / name).write_bytes(patched(ledger, PID_AT, "=q", pid))


def test_a_reused_pid_is_told_from_the_dead_process(ledger_dir):
    ledger = used_part(ledger_dir / f"{killed('hold', 500)}.ledger")
    time.sleep(0.05)  # The kernel keeps a process's start time in ticks of 10 ms.
    with started(SUBJECT, "pause") as stranger:
        forge(ledger_dir, f"{stranger.pid}.ledger", ledger, stranger.pid)
        assert "now belongs to another process" in heapledger("report", stranger.pid).stderr
        assert "has ended" in heapledger("reset", stranger.pid, status=1).stderr


def test_of_one_pid_the_running_is_chosen_and_then_the_newest(ledger_dir):
    ledger = used_part(ledger_dir / f"{killed('hold', 500)}.ledger")
    with paused("hold", 20) as process:
        forge(ledger_dir, f"{process.pid}.1.ledger", ledger, process.pid)
        assert live_and_peak(report(process.pid)) == (20, 20)
    done = heapledger("report", process.pid)
    assert "20 B in 1 block" in done.stdout and f"2 ledgers have pid {process.pid}" in done.stderr


def test_report_says_when_a_sample_stays_pending():
    def sampled():
        return report(process.pid)["tables"]["malloc_stats_summary"][0]["allocated"] or 0

    with paused("hold", 64 * MIB, "pause", "hold", 1) as process:
        text = heapledger("report", process.pid).stdout
        pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
        figure, unit = re.search(r"^resident +([\d.]+) ([KM])iB", text, re.M).groups()
        assert float(figure) * {"K": 1024, "M": MIB}[unit] == pytest.approx(
            pages * os.sysconf("SC_PAGESIZE"), rel=0.2)
        assert "pending" in heapledger("report", "--sample", process.pid).stderr
        assert sampled() < 64 * MIB
        resume(process)
        assert sampled() >= 64 * MIB


def test_report_gets_a_fresh_sample_from_a_busy_process():
    with paused("busy") as process:
        wait_for(lambda: heapledger("report", process.pid).stderr == "")
        assert report(process.pid)["tables"]["malloc_stats_summary"][0]["allocated"] > 0


def bury(ledger_dir, ledger, count, first_pid, extra_bytes=0):
    """Dead ledgers, of which a greater pid is newer."""
    for pid in range(first_pid, first_pid + count):
        forge(ledger_dir, f"{pid}.ledger", patched(ledger, START_AT, "=q", pid), pid)
        if extra_bytes:
            with open(ledger_dir / f"{pid}.ledger", "r+b") as file:
                os.posix_fallocate(file.fileno(), 0, extra_bytes)


def take_ledger(ledger_dir, *steps):
    path = ledger_dir / f"{killed(*steps)}.ledger"
    ledger = used_part(path)
    path.unlink()
    return ledger


def pids_after_a_sweep(ledger_dir):
    """Only some of the processes that start sweep the directory."""
    def swept():
        run(SUBJECT, "hold", 1, env=preloaded(output="none"))
        return len(list(ledger_dir.iterdir())) < before

    before = len(list(ledger_dir.iterdir()))
    wait_for(swept)
    return sorted(one["pid"] for one in listed())


NO_PID = 5_000_000


def test_dead_ledgers_are_bounded_in_number_and_small_ones_push_out_no_large(ledger_dir):
    large, small = (take_ledger(ledger_dir, "hold", size) for size in (8 * MIB, 1))
    with paused("hold", 1) as running:
        bury(ledger_dir, large, 40, NO_PID)
        bury(ledger_dir, small, 100, NO_PID + 100)
        assert pids_after_a_sweep(ledger_dir) == [running.pid, *range(NO_PID + 8, NO_PID + 40),
                                                  *range(NO_PID + 184, NO_PID + 200)]


def test_a_server_that_started_first_and_died_last_is_kept(ledger_dir):
    large = take_ledger(ledger_dir, "hold", 8 * MIB)
    bury(ledger_dir, large, 60, NO_PID + 100)
    assert pids_after_a_sweep(ledger_dir) == [*range(NO_PID + 128, NO_PID + 160)]
    bury(ledger_dir, large, 20, NO_PID)
    assert pids_after_a_sweep(ledger_dir) == [*range(NO_PID, NO_PID + 20),
                                              *range(NO_PID + 148, NO_PID + 160)]


@pytest.mark.parametrize("steps, others", [
    (["map", 20 * MIB] * 3, ["hold", 1]),
    (["fill", 40 * MIB, "detach", "hold", 1], ["hold", 1]),
    (["map", 20 * MIB] * 10, ["hold", 8 * MIB])], ids=["mapper", "fork", "much larger"])
def test_a_large_process_with_a_small_heap_outlasts_many_later_deaths(ledger_dir, steps, others):
    small = take_ledger(ledger_dir, *others)
    with paused(*steps) as process:
        pid = only_child(process.pid) if "detach" in steps else process.pid
    wait_for(lambda: {one["state"] for one in listed()} == {"dead"})
    for first in NO_PID, NO_PID + 100:
        bury(ledger_dir, small, 60, first)
        assert pid in pids_after_a_sweep(ledger_dir)


def test_a_saved_scan_goes_with_its_ledger(ledger_dir):
    with paused("hold", 1, "pause", "exec", SUBJECT, "pause") as process:
        scan = ledger_dir / f"{process.pid}.ledger.scan"
        scan.touch()
        resume(process)
        assert not scan.exists()
        scan.touch()
        process.stdin.close()
        assert process.wait() == 0 and not scan.exists()
    bury(ledger_dir, take_ledger(ledger_dir, "hold", 1), 60, NO_PID)
    for pid in range(NO_PID, NO_PID + 61):
        (ledger_dir / f"{pid}.ledger.scan").touch()
    kept = pids_after_a_sweep(ledger_dir)
    assert sorted(int(path.name.split(".")[0]) for path in ledger_dir.glob("*.scan")) == kept


def test_dead_ledgers_are_bounded_in_size(tmp_path, monkeypatch):
    monkeypatch.setenv("HEAPLEDGER_DIR", str(tmp_path))
    large, small = (take_ledger(tmp_path, "hold", size) for size in (8 * MIB, 1))
    bury(tmp_path, large, 3, NO_PID, extra_bytes=100 * MIB)
    bury(tmp_path, small, 60, NO_PID + 100)
    kept = pids_after_a_sweep(tmp_path)
    for ledger in tmp_path.iterdir():
        ledger.unlink()
    assert kept == [NO_PID + 1, NO_PID + 2, *range(NO_PID + 144, NO_PID + 160)]


def check_stacks_of_busy(snapshot):
    """Its stacks add up to the total, but for the calls that seven threads had under way."""
    rows, whole = snapshot["tables"]["memory_stacks"], total(snapshot)
    for name, most in ("current_count_used", 1), ("current_number_of_bytes_used", 20_000):
        assert all(one[name] >= 0 for one in rows)
        assert abs(sum(one[name] for one in rows) - whole[name]) <= 2 * 7 * most, name


@pytest.mark.parametrize("kills, stacks", [(20, "auto"), (40, "all"),
                                           pytest.param(200, "auto", marks=pytest.mark.slow)])
def test_sigkill_at_any_moment_leaves_a_ledger_that_keeps_the_relations(kills, stacks, ledger_dir):
    chance = random.Random(kills)
    allocations = corrected = doubtful = 0
    for number in range(kills):
        with paused("hold", 1024, "busy", precision=chance.choice([0, "1K", "64K"]),
                    jemalloc=number % 4 == 0, stacks=stacks) as process:
            time.sleep(chance.random() * 0.04)
        assert process.returncode == -signal.SIGKILL
        snapshot = report(process.pid)
        assert snapshot["reason"] == "dead"
        check_relations(snapshot)
        # It holds 1 KiB, up to 256 blocks of 20,000 bytes, and a few in its threads' hands.
        assert 1 <= total(snapshot)["current_count_used"] <= 256 + 32
        assert 1024 <= total(snapshot)["current_number_of_bytes_used"] <= 262 * 20_000
        error = total(snapshot)["current_bytes_error"]
        assert error <= 7 * 64 * 1024
        if stacks == "all" and not error:
            check_stacks_of_busy(snapshot)
        doubtful += error > 0
        corrected += snapshot["clamps"] > 0
        allocations += total(snapshot)["count_alloc"]
        (ledger_dir / f"{process.pid}.ledger").unlink()
    assert allocations > 100 * kills and corrected < 0.8 * kills and doubtful < kills / 4


@pytest.mark.parametrize("reason, why", [("dead", "it died in the middle of a call"),
                                         ("live", "it moved while being read")])
def test_an_error_of_the_live_bytes_comes_with_its_cause(reason, why, tmp_path):
    snapshot = {**report(killed("hold", MIB)), "reason": reason}
    total(snapshot)["current_bytes_error"] = 100
    (tmp_path / "dump").write_text(json.dumps(snapshot))
    assert f"(give or take 100 B: {why})" in heapledger("report", tmp_path / "dump").stdout


def test_sigkill_at_any_moment_leaves_a_ledger_of_light_mode_with_fair_estimates(ledger_dir):
    chance, allocations = random.Random(1), 0
    for number in range(40):
        with paused("hold", MIB, "busy", mode="light", stacks="4K",
                    jemalloc=number % 4 == 0) as process:
            time.sleep(chance.random() * 0.04)
        assert process.returncode == -signal.SIGKILL
        snapshot = report(process.pid)
        assert snapshot["reason"] == "dead"
        check_relations(snapshot)
        # Beside the 1 MiB are up to 256 blocks, of 10,000 bytes on average.
        for rows in [total(snapshot)], snapshot["tables"]["memory_stacks"]:
            assert MIB <= sum(one["current_number_of_bytes_used"] for one in rows) < 5 * MIB
        allocations += total(snapshot)["count_alloc"]
        (ledger_dir / f"{process.pid}.ledger").unlink()
    assert allocations > 100 * 40


@pytest.mark.slow
def test_a_busy_process_keeps_the_relations_while_it_is_read_and_reset():
    with paused("busy") as process:
        for _ in range(20):
            check_relations(report(process.pid))
            heapledger("reset", process.pid)
        assert process.poll() is None
