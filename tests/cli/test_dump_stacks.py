"""Call stacks and history in JSON dumps, and what `diff` and `profile` make of known figures."""

import json
import random
import resource

import pytest

from hoard import folded
from names import (FIRST_DUMP, HERE, frames_of, made_up, named, running, save, stack_holding,
                   with_history)
from support import heapledger, run

MIB = 1 << 20


def test_a_dumps_names_are_kept_without_the_binary_and_name_its_series(tmp_path):
    snapshot = named(save(tmp_path / "dump.json", with_history()))
    stack = stack_holding(snapshot, 300)
    assert stack["function"] == "parse" and snapshot["warnings"] == []
    assert [one["function"] for one in frames_of(snapshot, stack)] == ["xmalloc", "parse", "main"]
    [epoch], [trend] = (snapshot["tables"][name] for name in ("memory_history", "memory_trends"))
    assert epoch["name"] == trend["name"] == "parse"
    assert epoch["time"] == trend["since"] == "2026-01-31T12:00:00.250Z"


def test_rows_may_come_in_any_order_and_the_modules_may_be_left_out(tmp_path):
    snapshot = with_history()
    expected = named(save(tmp_path / "dump.json", snapshot))
    snapshot["tables"]["memory_stacks"].reverse()
    random.Random(1).shuffle(snapshot["tables"]["memory_stack_frames"])
    del snapshot["tables"]["memory_modules"]
    assert named(save(tmp_path / "dump.json", snapshot)) == expected


def test_an_inlined_frame_is_no_address_of_its_own(tmp_path):
    snapshot = made_up([(300, 0, "inner", "outer", "main")])
    inner, outer, _ = snapshot["tables"]["memory_stack_frames"]
    inner.update(inlined=1, offset=outer["offset"])
    once = named(save(tmp_path / "dump.json", snapshot))
    assert [(one["function"], one["inlined"]) for one in once["tables"]["memory_stack_frames"]] == [
        ("inner", 1), ("outer", 0), ("main", 0)]
    assert named(save(tmp_path / "dump.json", once)) == once


@pytest.mark.parametrize("table, change, cause", [
    ("memory_stacks", {"stack_id": 2}, "the stack_id 2 twice"),
    ("memory_stacks", {"current_number_of_bytes_used": None}, "bytes_used is missing"),
    ("memory_stack_frames", {"offset": "0x10"}, "offset is not a whole number"),
    ("memory_history", {"end_time": "01/02/2026"}, '"01/02/2026" is not a time')])
def test_a_damaged_row_is_refused_with_its_cause(table, change, cause, tmp_path):
    snapshot = with_history()
    snapshot["tables"][table][0].update(change)
    assert cause in heapledger("report", save(tmp_path / "dump.json", snapshot), status=1).stderr


def test_a_lack_of_memory_is_not_called_damage(tmp_path):
    snapshot = json.loads(FIRST_DUMP)
    snapshot["padding"] = [{}] * 1000000
    done = heapledger("report", save(tmp_path / "dump.json", snapshot), status=1,
                      preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (64 * MIB,) * 2))
    assert done.stderr == "heapledger: out of memory\n"


def test_the_views_say_why_a_dump_of_the_first_release_has_no_stacks(tmp_path):
    old = save(tmp_path / "old.json", json.loads(FIRST_DUMP))
    new = save(tmp_path / "new.json", with_history())
    assert "older library" in heapledger("report", old).stdout
    assert "older library" in heapledger("diff", old, new).stdout
    assert "older library" in heapledger("profile", "top", old, status=1).stderr
    assert named(old)["tables"]["memory_stacks"] == []


@pytest.fixture
def pair(tmp_path):
    """One line leaks through two stacks, one shrinks, and one moves by less than its error."""
    old = [(MIB, 3000, "leak", "a"), (50 * MIB, 3 * MIB, "cache"), (2 * MIB, 0, "queue")]
    new = [(2 * MIB, 4000, "leak", "a"), (54 * MIB, 4 * MIB, "cache"), (MIB, 0, "queue"),
           (MIB, 12000, "leak", "b")]
    return save(tmp_path / "old.json", made_up(old)), save(tmp_path / "new.json", made_up(new))


def test_diff_shows_only_the_lines_that_changed_by_more_than_their_error(pair):
    section = heapledger("diff", *pair).stdout.split("\nLINE")[1].split("\n\n")[0].splitlines()
    assert [" ".join(line.split()) for line in section] == [
        "OLD NEW GROWTH ERROR", "leak 1.00 MiB 3.00 MiB +2.00 MiB 12.7 KiB",
        "queue 2.00 MiB 1.00 MiB -1.00 MiB 0 B",
        "1 other line changed by less than the sampling error."]
    assert "\ncache " in heapledger("diff", "--all", *pair).stdout
    rows = json.loads(heapledger("diff", "--format=json", *pair).stdout)["tables"]["memory_stacks"]
    assert [(one["function"], one["growth_bytes"], one["growth_bytes_error"]) for one in rows] == [
        ("cache", 4 * MIB, 5 * MIB), ("leak", 2 * MIB, 13000), ("queue", -MIB, 0)]


def test_diff_does_not_take_a_lost_name_for_growth(tmp_path):
    old = save(tmp_path / "old.json", made_up([(MIB, 0, "leak")]))
    new = save(tmp_path / "new.json", made_up([(3 * MIB, 0, None)]))
    done = heapledger("diff", "--format=json", old, new)
    assert [(one["function"], one["growth_bytes"])
            for one in json.loads(done.stdout)["tables"]["memory_stacks"]] == [("leak", 2 * MIB)]


def test_a_profile_with_a_base_has_the_growth(pair):
    old, new = pair
    assert folded(new, "--base", old) == {
        ("a", "leak"): MIB, ("b", "leak"): MIB, ("cache",): 4 * MIB, ("queue",): -MIB}
    lines = heapledger("profile", "top", new, "--base", old, "--exact").stdout.splitlines()
    assert lines[0].startswith(f"Live, since the base: +{5 * MIB} B in +1 block,")
    assert lines[1].startswith("Taken 20") and lines[2].startswith("Base  20")
    assert [line.split()[:4] for line in lines[4:-2]] == [
        ["SELF", "ERROR", "TOTAL", "FUNCTION"],
        [f"+{4 * MIB}", f"{5 * MIB}", f"+{4 * MIB}", "cache"],
        [f"+{2 * MIB}", "13000", f"+{2 * MIB}", "leak"], [f"-{MIB}", "0", f"-{MIB}", "queue"]]
    assert lines[-2:] == ["", "1 of these changed by less than its ERROR, so perhaps not at all."]


def test_names_from_a_dump_stay_text(tmp_path):
    old = save(tmp_path / "old.json", made_up([]))
    for name in "a;\033[2J\n", "a;\033[2J\n" + "x" * 100:
        new = save(tmp_path / "new.json", made_up([(MIB, 0, name)], command=name))
        for words in ["diff", old], ["profile", "top"], ["profile", "folded"], ["report"]:
            output = heapledger(*words, new).stdout
            assert "\033" not in output and "\\x1b[2J\\x0a" in output


def test_a_dump_of_very_many_frames_lists_each_once_and_reads_back_whole(tmp_path):
    run("gcc", "-O2", "-g", HERE / "branches.c", "-o", tmp_path / "branches")
    with running(tmp_path / "branches") as process:
        pid = process.pid
    snapshot = named(pid)
    dump = save(tmp_path / "dump.json", snapshot)
    assert snapshot["version"] == 2 and "memory_stack_frames" not in snapshot["tables"]
    assert dump.stat().st_size < 1000 * len(snapshot["tables"]["memory_stacks"])
    query = "select count(*), sum(depth * line), count(distinct function) from memory_stack_frames"
    expected = folded(pid, "--lines"), heapledger("sql", pid, query).stdout
    (tmp_path / "branches").unlink()
    assert len(expected[0]) > 1 << 14
    assert (folded(dump, "--lines"), heapledger("sql", dump, query).stdout) == expected
    snapshot["shared_frames"]["stacks"][1][1] = 99999
    refused = heapledger("report", save(dump, snapshot), status=1)
    assert "a frame that shared_frames lacks" in refused.stderr
