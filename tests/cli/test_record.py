"""What `record` keeps, and how it treats the file. test_page.py looks at the page itself."""

import json
import os
import resource
import signal
import subprocess

import pytest

from page import (GROWER, HOLDERS, KIB, MIB, add_stacks, curves, flame, holders, live, page_data,
                  page_of, recorder, remembered, snapshot, started, write_dump)
from subject import STATIC_SUBJECT, SUBJECT, paused, resume
from support import COMMAND, heapledger, wait_for


def split(data):
    return data["last"]["tables"]["memory_resident"]["rows"]


def test_a_running_program_is_watched_until_the_duration_ends(tmp_path):
    page = tmp_path / "page.html"
    with holders("small", "large") as program:
        heapledger("record", program.pid, "--html", page, "--duration", "200ms")
        assert program.poll() is None
    data = page_data(page)
    assert data["last"]["reason"] == "live"
    assert data["time_ms"][-1] - data["time_ms"][0] >= 190
    assert curves(data, "pool")["large"][-1] == 2 * MIB
    assert 3 * MIB < sum(row["bytes"] for row in split(data)) < 100 * MIB


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_recording_and_gives_the_page(tmp_path, stop):
    page = tmp_path / "page.html"
    with holders("cache") as program, recorder(
            program, page, preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL)) as command:
        command.send_signal(stop)
        command.send_signal(stop)
        assert command.wait(60) == 0
        assert program.poll() is None
    assert curves(page_data(page), "pool")["cache"][-1] == MIB


def test_under_nohup_a_hangup_does_not_end_the_recording(tmp_path):
    with holders("cache") as program, recorder(
            program, tmp_path / "page.html",
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)) as command:
        with open(f"/proc/{command.pid}/status") as status:
            blocked = next(int(line.split()[1], 16) for line in status if "SigBlk" in line)
        assert not blocked >> (signal.SIGHUP - 1) & 1
        command.send_signal(signal.SIGHUP)
        program.kill()
        assert "has ended" in command.stderr.read()


@pytest.mark.parametrize("reason", ["exit", "dead"])
def test_the_end_of_the_program_gives_the_page(tmp_path, reason):
    page = tmp_path / "page.html"
    with holders("cache") as program, recorder(program, page) as command:
        program.stdin.close() if reason == "exit" else program.kill()
        assert command.wait(60) == 0
    data = page_data(page)
    assert data["last"]["reason"] == reason
    assert curves(data, "pool")["cache"][-1] == MIB
    assert "heap blocks" in [row["part"] for row in split(data)]


@pytest.mark.parametrize("successor", [SUBJECT, STATIC_SUBJECT], ids=["counted", "uncounted"])
def test_an_exec_is_not_called_the_end_of_the_process(tmp_path, successor):
    page = tmp_path / "page.html"
    with paused("hold", 5, "pause", "exec", successor) as program:
        with recorder(program, page) as command:
            resume(program)
            said = command.stderr.read()
    assert "has called exec" in said and "ended" not in said
    assert live(page_data(page))["low"][-1] == 5


def test_a_recorder_that_is_killed_leaves_the_page_that_it_saved(tmp_path):
    page = tmp_path / "page.html"
    with holders("cache") as program, recorder(program, page):
        wait_for(page.exists)
    assert page_data(page)["ending"]["text"] == "Still running"


def test_run_saves_the_page_as_it_goes(tmp_path):
    page = tmp_path / "page.html"
    with started(COMMAND, "run", "--html", page, "--", HOLDERS, "cache", stdin=subprocess.PIPE):
        wait_for(page.exists)
    assert curves(page_data(page), "pool")["cache"][-1] == MIB


def test_after_a_clean_exit_the_page_has_more_stacks_than_the_summary(tmp_path):
    page, dump = tmp_path / "page.html", tmp_path / "summary.json"
    with started(COMMAND, "run", "--stacks=all", "--html", page, "--output", dump, "--", GROWER,
                 "stacks", stdin=subprocess.PIPE) as command:
        wait_for(page.exists)
        command.stdin.close()
        assert command.wait(60) == 0
    stacks = flame(page_data(page), "Allocated")["stacks"]
    in_summary = json.loads(dump.read_text())["tables"]["memory_stacks"]
    assert [stack[0] for stack in stacks].count(777) > \
        [row["sum_number_of_bytes_alloc"] for row in in_summary].count(777) > 0


def test_the_allocator_is_asked_for_its_figures_unless_that_is_forbidden(tmp_path):
    def has_figures(*flags):
        heapledger("record", program.pid, "--html", tmp_path / "page.html", *flags)
        tables = page_data(tmp_path / "page.html")["last"]["tables"]
        return any("allocated" in row for row in tables["malloc_stats_summary"]["rows"])

    with paused("busy") as program:
        assert not has_figures("--duration=1.2", "--no-sample")
        wait_for(lambda: has_figures("--duration=1ms"))


def test_a_process_that_died_earlier_gives_its_last_figures(tmp_path):
    with holders("cache") as program:
        pass
    heapledger("record", program.pid, "--html", tmp_path / "page.html")
    assert curves(page_data(tmp_path / "page.html"), "pool")["cache"][-1] == MIB


def test_many_snapshots_without_history_keep_their_peaks_and_floors(tmp_path):
    sizes = {123: 900 * MIB, 2345: 700 * MIB, 1456: MIB}
    data = page_data(page_of(tmp_path, (snapshot(t, {"a": sizes.get(t, 100 * MIB)})
                                        for t in range(3000))))
    assert len(data["time_ms"]) <= 321 and data["time_ms"][-1] - data["time_ms"][0] == 2999_000
    assert set(live(data)["high"]) == {100 * MIB, 700 * MIB, 900 * MIB}
    assert set(live(data)["low"]) == {100 * MIB, MIB}


def test_a_chart_has_the_largest_series_and_the_one_that_grows(tmp_path):
    crowd = {f"pool{i}x": lambda t, i=i: MIB + i for i in range(220)}
    page = page_of(tmp_path, remembered(20, {**crowd, "late": lambda t: t * 50 * KIB}))
    data = page_data(page)
    assert list(curves(data, "pool")) == ["late", *reversed(list(crowd)[-7:])]
    table = data["last"]["tables"]["memory_summary_by_pool"]
    assert (table["count"], len(table["rows"]), table["rows"][0]["pool"]) == (221, 200, "pool219x")
    assert page.stat().st_size < 500_000


def test_a_huge_profile_loses_its_smallest_stacks_but_no_bytes(tmp_path):
    sizes = range(1000, 21000)
    profile = tmp_path / "huge.heap"
    profile.write_text(f"heap_v2/1\n  t*: {len(sizes)}: {sum(sizes)} [0: 0]\n" + "".join(
        f"@ {' '.join(hex(size << 16 | i << 4) for i in range(8))}\n  t*: 1: {size} [0: 0]\n"
        for size in sizes) + "\nMAPPED_LIBRARIES:\n")
    one = snapshot(0, {"main": 5})
    one["tables"]["heap_profiles"] = [{"path": str(profile), "time": one["time"]}]
    page = page_of(tmp_path, [one])
    graph = flame(page_data(page), "Newest profile")
    kept = [stack[0] for stack in graph["stacks"]]
    assert len(kept) > 1000 and kept == list(reversed(sizes))[:len(kept)]
    assert sum(kept) + graph["omitted"] == sum(sizes)
    assert page.stat().st_size < 700_000


def test_the_stacks_of_a_huge_ledger_are_cut_but_lose_no_bytes(tmp_path):
    sizes = range(1000, 7000)
    stacks = [([f"function_{size}_{i}" for i in range(8)], size) for size in sizes]
    page = page_of(tmp_path, [add_stacks(snapshot(0, {"main": sum(sizes)}), stacks)])
    for name, factor in (("Live", 1), ("At the peak", 2), ("Allocated", 3)):
        graph = flame(page_data(page), name)
        kept = [stack[0] // factor for stack in graph["stacks"]]
        assert len(kept) > 500 and kept == list(reversed(sizes))[:len(kept)]
        assert factor * sum(kept) + graph["omitted"] == factor * sum(sizes)
    assert page.stat().st_size < 1_100_000


def test_time_goes_on_when_the_clock_is_set_back(tmp_path):
    data = page_data(page_of(tmp_path, [snapshot(t, {"a": 1}) for t in (100, 101.5, 3, 4)]))
    assert [time - data["time_ms"][0] for time in data["time_ms"]] == [0, 1500, 2500]


def test_processes_that_share_a_dump_are_not_mixed(tmp_path):
    dump = write_dump(tmp_path, [snapshot(t, {"a": pid}, pid=pid)
                                 for t, pid in enumerate([7, 8, 7])])
    done = heapledger("record", dump, "--html", tmp_path / "page.html")
    assert "about process 7" in done.stderr
    assert live(page_data(tmp_path / "page.html"))["low"] == [7, 7]


def test_processes_that_had_the_same_pid_are_not_mixed(tmp_path):
    dump = write_dump(tmp_path, [
        {**snapshot(t, {"a": 10 + t}, pid=1), "start_time": f"2026-01-31T11:00:0{start}.000Z"}
        for t, start in enumerate([1, 2, 1, 2])])
    assert "left out: 2" in heapledger("record", dump, "--html", tmp_path / "page.html").stderr
    assert live(page_data(tmp_path / "page.html"))["low"] == [11, 13]


@pytest.mark.parametrize("path, cause", [("missing/page.html", "directory does not exist"),
                                         (".", "not a regular file"),
                                         ("", "No such file"),
                                         ("x" * 300, "too long")])
def test_a_bad_path_is_refused_before_the_recording_starts(tmp_path, path, cause):
    with holders("cache") as program:
        done = heapledger("record", program.pid, "--html", path, status=1, cwd=tmp_path)
    assert cause in done.stderr and "recording" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_older_page_whole(tmp_path):
    page = tmp_path / "page.html"
    page.write_text("older")
    with holders("cache") as program:
        done = heapledger("record", program.pid, "--html", page, "--duration", "1ms", status=1,
                          preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9)))
    assert "File too large" in done.stderr
    assert page.read_text() == "older" and list(tmp_path.iterdir()) == [page]


def test_a_link_and_the_mode_of_an_older_page_are_kept(tmp_path):
    real = tmp_path / "real.html"
    real.touch(0o600)
    os.symlink(real, tmp_path / "page.html")
    assert page_of(tmp_path, [snapshot(0, {"a": 5})]).is_symlink()
    assert live(page_data(real))["low"] == [5]
    assert real.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("suffix", ["", "@1"])
def test_the_page_never_replaces_its_own_source(tmp_path, suffix):
    dump = write_dump(tmp_path, [snapshot(0, {"a": 5})])
    before = dump.read_text()
    assert "itself" in heapledger("record", f"{dump}{suffix}", "--html", dump, status=2).stderr
    assert dump.read_text() == before


@pytest.mark.parametrize("duration", ["", "0", "-1", "soon", "5x", "nan", "inf"])
def test_a_bad_duration_is_bad_usage(tmp_path, duration):
    done = heapledger("record", 1, "--html", tmp_path / "a", "--duration", duration, status=2)
    assert "such as 30s" in done.stderr


def test_the_page_must_be_named():
    assert "--html FILE" in heapledger("record", 1, status=2).stderr
