"""The other answers of `explain`, and how it shows them."""

import gzip
import json
import pty
import shlex
import subprocess
import time

import pytest
from pytest import approx
from support import BUILD, COMMAND, SOURCE, heapledger, preloaded, wait_for
from trend import (DAY, HOUR, MIB, answer_of, assert_accuses_nobody, cache, draining_queue, exited,
                   explain, finding, killed, kinds, leak, line_of_malloc, part,
                   seconds_before_end, serving, slowing_leak, spike)


def on_a_terminal(*words):
    ours, theirs = pty.openpty()
    with open(ours, "rb", 0) as screen, open(theirs, "wb") as terminal:
        subprocess.run([COMMAND, *map(str, words)], stdout=terminal, check=True, timeout=120)
        text = b""
        while b"Next:" not in text:
            text += screen.read(4096)
    return text.decode(errors="replace")


def test_sudden_spike_at_the_end_is_named_with_its_stack():
    parts = [cache(32 * MIB, 60), spike(500 * MIB, 600, 5), spike(300 * MIB, HOUR - 1, 5, "upload")]
    pid = killed(parts, HOUR, tick=0.5)
    answer = answer_of(pid)
    assert (answer["kind"], answer["bytes"]) == ("final_spike", approx(300 * MIB, rel=0.02))
    assert [(one["name"], one["pool"]) for one in answer["holders"]] == [("load_report", "upload")]
    assert seconds_before_end(explain(pid), answer["since"]) < 3


@pytest.mark.parametrize("error, is_spike", [(6 * MIB, True), (14 * MIB, False)])
def test_a_rise_within_the_error_of_an_estimate_is_no_spike(error, is_spike, tmp_path):
    pid = killed([cache(8 * MIB, 1), spike(10 * MIB, 59, 5)], 60, tick=0.1)
    dump = json.loads(heapledger("report", pid, "--format=json").stdout)
    dump["tables"]["memory_summary_global"][0]["current_bytes_error"] = error
    (tmp_path / "dump").write_text(json.dumps(dump))
    assert ("final_spike" in kinds(explain(tmp_path / "dump"))) == is_spike


def test_death_while_a_queue_is_as_full_as_usual_is_no_spike():
    assert_accuses_nobody(explain(killed([draining_queue(64 * MIB, 10, 60)], 58.9, tick=0.1)))


@pytest.mark.parametrize("seconds, full_at, kind", [
    (33, 100, "doubling"), (50, 100, "doubling"), (63, 100, "doubling"), (90, 20, "steady")])
def test_array_that_keeps_doubling_is_named_until_it_is_overdue(seconds, full_at, kind):
    array = part("worker", "append_to_array", [(0, 0), (full_at, full_at * MIB)])
    answer, *others = explain(killed([array, cache(MIB, 1)], seconds, tick=0.1))["findings"]
    assert kind == "steady" or [one["kind"] for one in others] == ["realloc_peak"]
    assert (answer["kind"], answer["holders"][0]["name"]) == (kind, "append_to_array")


def test_heap_never_gains_more_than_it_holds():
    explanation = explain(killed([slowing_leak()], 60))
    answer = explanation["findings"][0]
    assert answer["bytes"] == explanation["heap_bytes"] and "58.0 MiB in all" in answer["text"]


def test_pool_stays_on_one_line_with_its_name():
    text = heapledger("explain", killed([leak(MIB, pool="fifteen_letters")], 10)).stdout
    assert "a second,\n  pool fifteen_letters\n" in text


def test_a_life_of_minutes_keeps_its_seconds():
    assert "1 min 35 s after its start" in explain(killed([leak(MIB)], 95.5, tick=0.1))["text"]


def test_short_life_is_too_little_to_tell():
    answer = answer_of(killed([leak(10 * MIB)], 1))
    assert (answer["kind"], answer["holders"][0]["name"]) == ("too_short", "session_open")


def test_growth_at_anothers_expense_is_not_called_growth():
    old = part("cache", "cache_insert", [(0, 64 * MIB), (64, 0)])
    explanation = explain(killed([old, leak(MIB)], 30))
    assert finding(explanation, "shift")["holders"][0]["name"] == "session_open"
    # The two threads have an arena each, so RSS does climb.
    assert kinds(explanation)[0] == "resident_growth" and "growth" not in kinds(explanation)


def test_table_that_creeps_for_weeks_is_too_small_to_matter():
    pid = killed([cache(200 * MIB, HOUR), leak(MIB / 30 / DAY)], 30 * DAY, tick=HOUR, stacks="all")
    assert answer_of(pid)["kind"] == "steady"


def test_without_stacks_the_pool_is_named():
    answer = answer_of(killed([cache(8 * MIB, 1), leak(MIB)], 10, stacks="off"))
    assert [(one["scope"], one["name"]) for one in answer["holders"]] == [("pool", "worker")]
    assert "HEAPLEDGER_STACKS" in answer["next_step"]


def test_many_leaks_fit_one_screen_with_the_fastest_first():
    rates = {"session_open": 1, "queue_push": 16, "fill_pages": 2, "cache_insert": 8}
    leaks = [leak(rate * MIB, function=name, pool=name[:4]) for name, rate in rates.items()]
    pid = killed([*leaks, spike(900 * MIB, 3, 0.1)], 10)
    assert [one["name"] for one in answer_of(pid)["holders"]] == sorted(rates, key=rates.get)[::-1]


@pytest.mark.slow
def test_threads_that_pile_up_are_found_and_a_fixed_pool_is_not():
    piling = leak(25, function="start_thread", block=1)
    fixed = part("worker", "start_thread", [(0, 250)], block=1)
    with serving([piling], 4, ending="stay", simulated=False) as one, \
            serving([fixed], 4, ending="stay", simulated=False) as other:
        assert one.stdout.readline() == other.stdout.readline() == "ready\n"
        answer = answer_of(one.pid)
        assert answer["kind"] == "threads" and "Pool client" in answer["text"]
        assert_accuses_nobody(explain(other.pid))
    assert "250 of them in pool client" in finding(explain(other.pid), "many_threads")["text"]


def test_dump_gives_the_same_answer_as_its_ledger(tmp_path):
    pid = killed([cache(8 * MIB, 1), leak(MIB, 5)], 20)
    dump = tmp_path / "it's saved.json"
    dump.write_text(heapledger("report", pid, "--format", "json").stdout)
    saved, original = answer_of(dump), answer_of(pid)
    assert saved["kind"] == "growth" and saved["text"] == original["text"]
    assert saved["holders"][0]["frames"] == original["holders"][0]["frames"]
    assert "session_open" in heapledger(*shlex.split(saved["next_command"])[1:]).stdout


def test_dump_of_the_library_gets_its_line(tmp_path):
    first = answer_of(exited([leak(MIB)], 10, tmp_path))["holders"][0]
    assert first["line"] == line_of_malloc("session_open", SOURCE / "tests/trend/server.c")


@pytest.mark.parametrize("name", ["version1.ledger", "version1.json"])
def test_file_of_the_first_release_has_no_history(name, tmp_path):
    path = tmp_path / name
    path.write_bytes(gzip.decompress((SOURCE / f"tests/fixtures/{name}.gz").read_bytes()))
    answer = answer_of(path)
    assert answer["kind"] == "no_history" and "first release" in answer["text"]
    assert answer["holders"][0]["scope"] == "pool"


def test_only_a_terminal_gets_the_chart_and_names_stay_text():
    pid = killed([leak(MIB, pool="a\x1b[2Jb")], 10)
    shown = on_a_terminal("explain", pid)
    [chart] = [word for word in shown.split() if "█" in word]
    assert chart[0] == "▁" and list(chart) == sorted(chart)
    assert "\x1b[2J" not in shown and "[2Jb" in shown
    assert "█" not in heapledger("explain", pid).stdout


def test_damaged_history_is_survived(tmp_path):
    dump = json.loads(heapledger("report", killed([leak(MIB)], 5), "--format", "json").stdout)
    rows = dump["tables"]["memory_history"]
    times, levels = ("time", "end_time"), ("low_bytes", "high_bytes")
    for value in -2**63 + 1, 2**63 - 1, "1970-01-01T00:00:00.001Z", "2200-01-01T00:00:00.000Z":
        for column in times if isinstance(value, str) else levels:
            for step in 1, 7:
                dump["tables"]["memory_history"] = [
                    row if at % step else {**row, column: value} for at, row in enumerate(rows)]
                dump["tables"]["memory_trends"] = []
                (tmp_path / "dump").write_text(json.dumps(dump))
                assert "Next:" in on_a_terminal("explain", tmp_path / "dump")


@pytest.mark.slow
def test_demo_has_its_leak_named_while_it_runs(ledger_dir):
    def growing():
        answer = explain(demo.pid)["findings"][0]
        return [one for one in answer["holders"] if one["trend"] == "growing"]

    with subprocess.Popen([BUILD / "tools/demo/demo", "60"], env=preloaded()) as demo:
        try:
            wait_for(lambda: list(ledger_dir.iterdir()))
            wait_for(growing, 50)
            time.sleep(2)
            for _ in range(10):
                first, *others = growing()
                assert [one["name"] for one in others] in ([], ["audit_failure"])
                time.sleep(0.2)
        finally:
            demo.kill()
    assert first["line"] == line_of_malloc("session_open", SOURCE / "tools/demo/demo.c")
    assert [frame["function"] for frame in first["frames"][:2]] == ["session_open", "handle_login"]
