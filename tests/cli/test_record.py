"""What `record` keeps, and how it treats the file. test_page.py looks at the page itself."""

import json
import os
import resource
import signal
import subprocess

import pytest

from page import (GROWER, HOLDERS, KIB, MIB, add_stacks, holders, page_data, page_of, recorder,
                  snapshot, started, summary_row, write_dump)
from subject import STATIC_SUBJECT, SUBJECT, paused, resume
from support import COMMAND, heapledger, wait_for


def series(data, dimension):
    return {"/".join(one["keys"]): one["bytes"] for one in data["timeline"][dimension]}


def test_a_running_program_is_sampled_until_the_duration_ends(tmp_path):
    page = tmp_path / "page.html"
    with holders("small", "large") as program:
        heapledger("record", program.pid, "--html", page, "--duration", "200ms")
        assert program.poll() is None
    data = page_data(page)
    assert data["last"]["reason"] == "live"
    assert data["sample_count"] >= 2
    assert series(data, "pool")["large"] == [2 * MIB] * data["sample_count"]
    assert all(3 * MIB < resident < 100 * MIB for resident in data["timeline"]["resident"])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_recording_and_gives_the_page(tmp_path, stop):
    page = tmp_path / "page.html"
    with holders("cache") as program, recorder(
            program, page, preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL)) as command:
        command.send_signal(stop)
        command.send_signal(stop)
        assert command.wait(60) == 0
        assert program.poll() is None
    assert series(page_data(page), "pool")["cache"][-1] == MIB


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
    assert series(data, "pool")["cache"][-1] == MIB
    assert data["timeline"]["resident"][-1] is None


@pytest.mark.parametrize("successor", [SUBJECT, STATIC_SUBJECT], ids=["counted", "uncounted"])
def test_an_exec_is_not_called_the_end_of_the_process(tmp_path, successor):
    page = tmp_path / "page.html"
    with paused("hold", 5, "pause", "exec", successor) as program:
        with recorder(program, page) as command:
            resume(program)
            said = command.stderr.read()
    assert "has called exec" in said and "ended" not in said
    assert page_data(page)["timeline"]["live"][-1] == 5


def test_a_recorder_that_is_killed_leaves_the_page_that_it_saved(tmp_path):
    page = tmp_path / "page.html"
    with holders("cache") as program, recorder(program, page):
        wait_for(page.exists)
    assert page_data(page)["timeline"]["time_ms"][-1] > 1000


def test_run_saves_the_page_as_it_goes(tmp_path):
    page = tmp_path / "page.html"
    with started(COMMAND, "run", "--html", page, "--", HOLDERS, "cache", stdin=subprocess.PIPE):
        wait_for(page.exists)
    assert series(page_data(page), "pool")["cache"][-1] == MIB


def test_after_a_clean_exit_the_page_has_more_stacks_than_the_summary(tmp_path):
    page, dump = tmp_path / "page.html", tmp_path / "summary.json"
    with started(COMMAND, "run", "--stacks=all", "--html", page, "--output", dump, "--", GROWER,
                 "stacks", stdin=subprocess.PIPE) as command:
        wait_for(page.exists)
        command.stdin.close()
        assert command.wait(60) == 0
    stacks = page_data(page)["stacks"]["flames"]["allocated"]["stacks"]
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
    assert series(page_data(tmp_path / "page.html"), "pool")["cache"] == [MIB]


def test_thinning_keeps_the_peaks_the_floor_and_the_newest_samples(tmp_path):
    def pools(second):
        return {"large": {1234: 900 * MIB, 2345: 700 * MIB, 3456: MIB}.get(second, 100 * MIB),
                "small": {4567: 9 * KIB, 4568: KIB}.get(second, KIB),
                "mirror": {4567: KIB}.get(second, 9 * KIB)}

    data = page_data(page_of(tmp_path, (snapshot(t, pools(t)) for t in range(8000))))
    seconds = [time // 1000 for time in data["timeline"]["time_ms"]]
    assert data["sample_count"] == 8000 and len(seconds) <= 1600
    assert seconds == sorted(set(seconds))
    assert {0, 1234, 2345, 3456, 4567, *range(7600, 8000)} <= set(seconds)
    assert max(b - a for a, b in zip(seconds, seconds[1:])) < 8000 / 50
    for name, values in series(data, "pool").items():
        assert values == [pools(second)[name] for second in seconds]
    assert data["highest"]["time"].endswith("12:20:34.000Z")


@pytest.mark.slow
def test_a_day_with_every_sample_and_series_in_use_stays_under_2_mb(tmp_path):
    def full(step):
        pools = {f"{i:x>120}": (100 << 30) + step % 1000 * i for i in range(33)}
        one = snapshot(step * 54, pools)
        one["tables"]["memory_summary_by_account"] = [
            summary_row(size, user=name, host=name) for name, size in pools.items()]
        return one

    page = page_of(tmp_path, map(full, range(1600)))
    assert len(page_data(page)["timeline"]["time_ms"]) == 1600
    assert page.stat().st_size < 2_000_000


def test_a_huge_profile_loses_its_smallest_stacks_but_no_bytes(tmp_path):
    sizes = range(1000, 21000)
    profile = tmp_path / "huge.heap"
    profile.write_text(f"heap_v2/1\n  t*: {len(sizes)}: {sum(sizes)} [0: 0]\n" + "".join(
        f"@ {' '.join(hex(size << 16 | i << 4) for i in range(8))}\n  t*: 1: {size} [0: 0]\n"
        for size in sizes) + "\nMAPPED_LIBRARIES:\n")
    one = snapshot(0, {"main": 5})
    one["tables"]["heap_profiles"] = [{"path": str(profile), "time": one["time"]}]
    page = page_of(tmp_path, [one])
    flame = page_data(page)["profiles"][0]["flame"]
    kept = [stack[0] for stack in flame["stacks"]]
    assert len(kept) > 1000 and kept == list(reversed(sizes))[:len(kept)]
    assert sum(kept) + flame["omitted_bytes"] == sum(sizes)
    assert page.stat().st_size < 700_000


def test_the_stacks_of_a_huge_ledger_are_cut_but_lose_no_bytes(tmp_path):
    sizes = range(1000, 7000)
    stacks = [([f"function_{size}_{i}" for i in range(8)], size) for size in sizes]
    page = page_of(tmp_path, [add_stacks(snapshot(0, {"main": sum(sizes)}), stacks)])
    for name, factor in (("live", 1), ("peak", 2), ("allocated", 3)):
        flame = page_data(page)["stacks"]["flames"][name]
        kept = [stack[0] // factor for stack in flame["stacks"]]
        assert len(kept) > 500 and kept == list(reversed(sizes))[:len(kept)]
        assert factor * sum(kept) + flame["omitted_bytes"] == factor * sum(sizes)
    assert page.stat().st_size < 1_100_000


def test_a_late_grower_displaces_the_smallest_series_and_its_past_is_not_invented(tmp_path):
    crowd = {f"pool{i}x": MIB + i for i in range(300)}
    data = page_data(page_of(tmp_path, [snapshot(t, {**crowd, "late": size})
                                        for t, size in enumerate([KIB, 2 * KIB, 5 * MIB])]))
    pools = series(data, "pool")
    assert set(pools) == {"late", *list(crowd)[-15:]}
    assert pools["late"] == [None, None, 5 * MIB]
    table = data["last"]["tables"]["memory_summary_by_pool"]
    assert (table["count"], len(table["rows"]), table["rows"][0]["pool"]) == (301, 200, "late")


def test_a_pool_that_is_absent_holds_nothing(tmp_path):
    data = page_data(page_of(tmp_path, [snapshot(0, {"a": 1}), snapshot(1, {"b": 2})]))
    assert series(data, "pool") == {"a": [1, 0], "b": [0, 2]}


def test_time_goes_on_when_the_clock_is_set_back(tmp_path):
    data = page_data(page_of(tmp_path, [snapshot(t, {"a": 1}) for t in (100, 101.5, 3, 4)]))
    assert data["timeline"]["time_ms"] == [0, 1500, 1500, 2500]


def test_processes_that_share_a_dump_are_not_mixed(tmp_path):
    dump = write_dump(tmp_path, [snapshot(t, {"a": pid}, pid=pid)
                                 for t, pid in enumerate([7, 8, 7])])
    done = heapledger("record", dump, "--html", tmp_path / "page.html")
    assert "about process 7" in done.stderr
    assert page_data(tmp_path / "page.html")["timeline"]["live"] == [7, 7]


def test_processes_that_had_the_same_pid_are_not_mixed(tmp_path):
    dump = write_dump(tmp_path, [
        {**snapshot(t, {"a": 10 + t}, pid=1), "start_time": f"2026-01-31T11:00:0{start}.000Z"}
        for t, start in enumerate([1, 2, 1, 2])])
    assert "left out: 2" in heapledger("record", dump, "--html", tmp_path / "page.html").stderr
    assert page_data(tmp_path / "page.html")["timeline"]["live"] == [11, 13]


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
    assert page_data(real)["timeline"]["live"] == [5]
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
