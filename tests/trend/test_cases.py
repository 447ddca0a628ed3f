"""The programs of cases.c get the right verdict, and the same one in every view."""

import json
import os
import random
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from pytest import approx
from scan import ALLOCATORS
from subject import started
from support import BUILD, LIBRARY, SOURCE, heapledger, preloaded, wait_for
from trend import (KIB, MIB, answer_of, assert_accuses_nobody, cache, explain, killed, kinds, leak,
                   line_of_malloc, seconds_before_end, trends)

CASES = BUILD / "tests/trend/cases"


@contextmanager
def playing(name, seconds, ending, variables=(), **options):
    env = {**preloaded(**{"output": "none", **options}), "SIMULATED_SECONDS": str(seconds),
           **dict(variables)}
    with subprocess.Popen([CASES, name, str(seconds), ending], env=env, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        try:
            if ending == "stay":
                assert process.stdout.readline() == b"ready\n"
            else:
                assert process.wait(120) == (0 if ending == "exit" else -signal.SIGKILL)
            yield process.pid
        finally:
            process.kill()


def dead(name, seconds=20, **how):
    with playing(name, seconds, "kill", **how) as pid:
        return pid


def names(finding):
    return [one["name"] for one in finding["holders"]]


def test_small_late_leak_beside_a_large_heap_has_its_line():
    answer = answer_of(dead("late_leak", 14))
    assert (answer["kind"], names(answer)) == ("growth", ["creep"])


def test_reservations_are_no_growth_in_any_view():
    pid = dead("reservations", 6)
    assert_accuses_nobody(explain(pid))
    assert "grew" not in heapledger("report", pid).stdout


def test_three_leaks_are_named_beside_a_cache_that_still_fills():
    pid, lines = dead("three_leaks", 30), ["cache_put", "parse_header", "open_session", "track"]
    assert sorted(names(answer_of(pid))) == sorted(lines)
    assert [name for name in lines if name not in heapledger("explain", pid).stdout] == []
    lead = heapledger("report", pid).stdout.split("\nlive ")[0]
    assert [name for name in lines if name not in lead] == []


@pytest.mark.parametrize("name", ["few_steps_each", "many_callers"])
def test_line_that_many_stacks_reach_has_the_whole_rate(name):
    [line] = answer_of(dead(name))["holders"]
    assert line["name"] == "creep" and len(line["stack_ids"]) >= 60
    assert line["growth_bytes_per_second"] == approx(1000 * KIB, rel=0.15)


def test_line_that_several_pools_reach_has_the_whole_rate():
    [line] = answer_of(killed([leak(MIB, pool=pool) for pool in ("a", "b", "c")], 10))["holders"]
    assert (line["name"], line["pool"]) == ("session_open", None)
    assert line["growth_bytes_per_second"] == approx(3 * MIB, rel=0.1)


def test_untouched_reservation_is_not_blamed_for_fragmentation():
    answer = answer_of(dead("fragmented", 5))
    assert (answer["kind"], answer["bytes"]) == ("fragmentation", approx(72 * MIB, rel=0.1))
    assert "probably" in answer["text"]


def test_many_arenas_are_fragmentation_after_a_kill_as_before_it():
    with playing("many_arenas", 5, "stay") as pid:
        running = answer_of(pid)
    for answer in running, answer_of(pid):
        assert (answer["kind"], answer["bytes"]) == ("fragmentation", approx(83 * MIB, rel=0.1))
        assert "MALLOC_ARENA_MAX" in answer["next_step"]


def test_several_heaps_of_one_arena_get_no_advice_on_arenas_and_no_promise():
    with playing("one_large_arena", 3, "stay", {"MALLOC_ARENA_MAX": "2"}) as pid:
        answer = answer_of(pid)
    assert answer["kind"] == "fragmentation" and "arena" not in answer["next_step"].lower()
    assert "may raise RSS instead" in answer["next_step"]


@pytest.mark.slow
def test_burst_of_compressions_in_node_gets_advice_that_says_it_may_not_help():
    with started("node", "--expose-gc", SOURCE / "tests/trend/burst.js",
                 env=preloaded(output="none")) as process:
        answer = answer_of(process.pid)
    assert answer["kind"] == "fragmentation" and "MALLOC_ARENA_MAX" not in answer["next_step"]
    assert "may raise RSS instead" in answer["next_step"] and "--mode light" in answer["next_step"]


def test_threads_that_nobody_joins_have_the_line_that_starts_them():
    pid = dead("unjoined_threads")
    answer = answer_of(pid)
    assert kinds(explain(pid)) == ["threads"]
    assert (answer["kind"], names(answer)) == ("threads", ["start_tone"])
    assert re.search(r"About (99\d|1,000) threads", answer["text"])
    assert_accuses_nobody(explain(dead("joined_threads")))


def test_faster_leak_of_mappings_comes_before_that_of_blocks():
    explanation = explain(dead("two_leaks", 14))
    assert kinds(explanation) == ["mapping_growth", "growth"]
    assert list(map(names, explanation["findings"])) == [["map_pages"], ["creep"]]


@pytest.mark.parametrize("name, holder", [("within_mapping", "map_pages"),
                                          ("within_block", "within_block")])
def test_rss_that_climbs_beside_a_flat_heap_is_never_steady(name, holder):
    answer = answer_of(dead(name, 14))
    assert (answer["kind"], names(answer)) == ("resident_growth", [holder])
    assert answer["growth_bytes_per_second"] == approx(3200 * KIB, rel=0.15)


@pytest.mark.parametrize("name, scope, start_bytes, rate", [
    ("two_leaks", "mapped", 0, 3200 * KIB), ("two_leaks", "resident", 0, 4400 * KIB),
    ("within_mapping", "mapped", 1024 * MIB, 0), ("reservations", "resident", 0, 0)])
def test_rss_and_the_sum_of_mappings_have_a_history_and_a_trend(name, scope, start_bytes, rate):
    pid = dead(name, 14)
    trend = trends(pid)[scope, None]
    assert trend["trend"] == ("growing" if rate else "steady")
    assert (trend["growth_bytes_per_second"] or 0) == approx(rate, rel=0.1)
    query = f"select * from memory_history where scope = '{scope}' order by time"
    epochs = json.loads(heapledger("sql", pid, query, "--format=json").stdout)
    life = explain(pid)

    def level_at(time):
        return start_bytes + rate * (14 - seconds_before_end(life, time))

    assert len(epochs) > 50 and seconds_before_end(life, epochs[0]["time"]) == approx(14, abs=0.2)
    assert [one["time"] for one in epochs[1:]] + [life["end_time"]] == [
        one["end_time"] for one in epochs]
    # An epoch may close before a step or after it. RSS is read seldom, and has the code in it too.
    below, above = (128 * KIB, 128 * KIB) if scope == "mapped" else (2 * MIB, 8 * MIB)
    for one in epochs[1:]:
        assert (level_at(one["time"]) - below <= one["low_bytes"] <= one["high_bytes"]
                <= level_at(one["end_time"]) + above), one


def test_container_that_is_emptied_at_exit_grew_until_then(tmp_path):
    with playing("global_container", 30, "exit", output=tmp_path / "exit.json"):
        answer = answer_of(tmp_path / "exit.json")
    assert (answer["kind"], names(answer)) == ("growth", ["log_request"])
    assert answer["growth_bytes_per_second"] == approx(500 * KIB, rel=0.1)


def test_worker_that_leaked_and_was_replaced_is_named_with_its_end():
    master = dead("replaced_worker", 24)
    explanation = explain(master, "--tree")
    assert explanation["tree"]["growing_pids"] == [explanation["pid"]] != [master]
    assert names(explanation["findings"][0]) == ["log_request"]
    assert seconds_before_end(explanation, explanation["start_time"]) == approx(8, abs=0.5)
    rows = json.loads(heapledger("report", "--tree", master, "--format=json").stdout)["tables"]
    assert [one["pid"] for one in rows["processes"] if not one["in_total"]] == [explanation["pid"]]
    ended = explanation["end_time"][11:19]
    assert f"in process {explanation['pid']}, which ended at {ended}" in one_line(
        heapledger("report", "--tree", master).stdout)


def test_start_of_a_master_that_then_waited_is_not_the_growth_of_its_tree():
    service = explain(dead("idle_master", 10), "--tree")["tree"]
    assert (service["kind"], service["process_count"]) == ("steady", 2)


@pytest.mark.parametrize("error_share, named", [(1 / 3, False), (1 / 5, True)])
def test_line_with_few_samples_is_named_only_if_its_pool_bears_it_out(error_share, named, tmp_path):
    dump = json.loads(heapledger("report", killed([leak(MIB)], 10), "--format=json").stdout)
    tables = dump["tables"]
    for row in tables["memory_history"]:
        if row["scope"] != "stack":
            row["low_bytes"] = row["high_bytes"] = 10 * MIB
    for row in tables["memory_stacks"]:
        row["current_bytes_error"] = int(row["current_number_of_bytes_used"] * error_share)
    tables["memory_trends"] = []
    (tmp_path / "dump").write_text(json.dumps(dump))
    assert "session_open" in heapledger(
        "sql", tmp_path / "dump", "select name from memory_trends where trend = 'growing'").stdout
    assert answer_of(tmp_path / "dump")["problem"] is named


def test_verdict_on_a_leak_does_not_come_and_go():
    for seconds in range(6, 31, 2):
        answer = explain(dead("three_leaks", seconds))["findings"][0]
        assert (answer["kind"], names(answer)[0]) == ("growth", "cache_put"), seconds
        assert len(names(answer)) == 4 or seconds < 14, seconds


@pytest.mark.parametrize("name", ["healthy", "late_leak", "three_leaks", "fragmented",
                                  "many_arenas", "unjoined_threads", "two_leaks"])
def test_light_mode_has_the_same_answer_and_shows_its_figures_as_estimates(name):
    exact, pid = answer_of(dead(name)), dead(name, mode="light")
    light = answer_of(pid)
    assert (light["kind"], sorted(names(light))) == (exact["kind"], sorted(names(exact)))
    assert re.search(r"with an estimated \S+ \S+ \(±", explain(pid)["text"])
    summary = heapledger("report", pid).stdout
    assert re.search(r"^live +~", summary, re.M) and re.search(r"^peak +~", summary, re.M)
    assert " ~" in heapledger("report", "--tree", pid).stdout.split("\nheap")[1].split("\n")[0]


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_light_mode_names_the_line_and_its_rate_after_a_kill(allocator):
    pid = killed([leak(4 * MIB, block=KIB), cache(16 * MIB, 1)], 20, mode="light",
                 before=["env", f"LD_PRELOAD={LIBRARY} {ALLOCATORS[allocator]}"])
    found = "select value from variables where variable_name in ('allocator', 'mode')"
    assert allocator in (text := heapledger("sql", pid, found).stdout) and "light" in text
    number = line_of_malloc("session_open", SOURCE / "tests/trend/server.c")
    [line] = answer_of(pid)["holders"]
    assert (Path(line["file"]).name, line["line"]) == ("server.c", number)
    assert line["growth_bytes_per_second"] == approx(4 * MIB, rel=0.1)
    assert re.search(rf"growing by [\d.]+ MiB a second.*\n +session_open +server.c:{number}\n",
                     heapledger("explain", pid).stdout)


def test_every_summary_of_an_attached_process_says_since_attach():
    with subprocess.Popen([CASES, "three_leaks", "60", "exit"]) as process:
        try:
            wait_for(lambda: "[heap]" in Path(f"/proc/{process.pid}/maps").read_text())
            heapledger("attach", process.pid)
            for words in ["explain"], ["report"], ["explain", "--tree"], ["report", "--tree"]:
                assert "since attach" in one_line(heapledger(*words, process.pid).stdout), words
            heapledger("detach", process.pid)
            assert "was attached for" in explain(process.pid)["text"]
        finally:
            process.kill()


@pytest.mark.parametrize("name", ["many_callers", "fragmented", "unjoined_threads", "two_leaks",
                                  "within_mapping"])
def test_dump_with_absurd_figures_is_judged_or_refused(name, tmp_path):
    dump = json.loads(heapledger("report", dead(name, 3), "--format=json").stdout)
    dump["tables"]["memory_trends"] = []
    chance, text, judged = random.Random(name), json.dumps(dump), 0
    for _ in range(15):
        dump = {**json.loads(text), "reason": chance.choice(["dead", "exit", "live"])}
        for _ in range(8):
            rows = chance.choice([rows for rows in dump["tables"].values() if rows])
            column = chance.choice(list(rows[0]))
            value = chance.choice(
                [-2**63 + 1, -1, 0, 1, 2**40, 2**63 - 1] if isinstance(rows[0][column], int) else
                ["1970-01-01T00:00:00.001Z", "2200-01-01T00:00:00.000Z"] if "time" in column else
                [rows[0][column]])
            for row in chance.sample(rows, chance.choice([1, len(rows)])):
                row[column] = value
        (tmp_path / "dump").write_text(json.dumps(dump))
        for words in ["explain"], ["explain", "--format=json"], ["report", "--tree"]:
            done = heapledger(*words, tmp_path / "dump", status=None)
            assert done.returncode == 0 or "heapledger: cannot read" in done.stderr, done.stderr
            judged += done.returncode == 0
    assert judged > 10


def one_line(text):
    return " ".join(text.split())


def lead_of(summary):
    """What a summary says between its title and its totals."""
    return one_line(re.split(r"\n(?:live|heap) ", summary.split("\n", 1)[1].join("\n\n"))[0])


def headlines_of(explanation):
    return [f"{one['label']} {one['headline']}" for one in explanation["findings"]
            if one["problem"]]


def without_figures(text):
    return re.sub(r"[\d.,:]+( [KMG]?i?B)?", "N", text)


@pytest.mark.parametrize("name", ["healthy", "late_leak", "reservations", "three_leaks",
                                  "many_callers", "fragmented", "many_arenas", "unjoined_threads",
                                  "two_leaks", "within_mapping"])
def test_every_view_gives_the_same_answer(name, tmp_path):
    words = "run", "--dir", os.environ["HEAPLEDGER_DIR"], CASES, name, 14, "kill"
    of_run = heapledger(*words, status=None, env={**os.environ, "SIMULATED_SECONDS": "14"}).stderr
    pid = re.search(r"cases \[(\d+)\]", of_run)[1]
    explanation, saved = explain(pid), tmp_path / "saved.json"
    headlines, answer = headlines_of(explanation), explanation["findings"][0]
    assert bool(headlines) == (name not in ("healthy", "reservations"))
    saved.write_text(heapledger("report", pid, "--format=json").stdout)

    assert one_line(answer["text"]) in one_line(heapledger("explain", pid).stdout)
    assert explain(pid, "--tree")["findings"] == explanation["findings"]
    assert list(map(without_figures, headlines_of(explain(saved)))) == list(
        map(without_figures, headlines))
    for summary in of_run, heapledger("report", pid).stdout:
        lead = lead_of(summary)
        assert [one for one in headlines if one not in lead] == [] and bool(lead) == bool(headlines)
    of_tree = lead_of(heapledger("report", "--tree", pid).stdout)
    assert all(one in of_tree for one in headlines[:1]) and bool(of_tree) == bool(headlines)
