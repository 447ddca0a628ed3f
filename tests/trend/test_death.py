"""`explain` says "killed for memory" only on the evidence of the cgroup."""

import json
import os
import shutil
from pathlib import Path

import pytest
from pytest import approx
from support import heapledger, run
from trend import KIB, MIB, cache, explain, killed, leak, seconds_before_end


def test_dead_process_ends_at_its_last_activity():
    explanation = explain(killed([cache(MIB, 1)], 1000, tick=0.5))
    assert explanation["state"] == "dead" and "died" in explanation["text"]
    assert seconds_before_end(explanation, explanation["start_time"]) == approx(1000, abs=2)
    assert not explanation["killed_for_memory"]


def make_cgroup(directory, kills):
    """Returns the id that the library would have noted."""
    directory.mkdir()
    (directory / "memory.events").write_text(f"low 0\nhigh 0\nmax 41\noom 9\noom_kill {kills}\n")
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}/{directory.stat().st_ino}"


def dump_in_cgroup(parts, limit, kills, parent_kills, tmp_path):
    """The process noted 2 kills in its cgroup and 5 in the parent."""
    parent, own = tmp_path / "system.slice", tmp_path / "system.slice/web.service"
    noted = {"cgroup_directory": str(own), "cgroup_memory_limit": str(limit * MIB),
             "cgroup_oom_kills": "2", "cgroup_parent_oom_kills": "5"}
    for directory, count, name in (parent, parent_kills, "parent_id"), (own, kills, "id"):
        noted[f"cgroup_{name}"] = "another/1"
        if count == "made anew":
            make_cgroup(directory, 99)
        elif count != "gone":
            noted[f"cgroup_{name}"] = make_cgroup(directory, count)
    dump = json.loads(heapledger("report", killed(parts, 4), "--format", "json").stdout)
    dump["tables"]["variables"] = [{"variable_name": name, "value": value}
                                   for name, value in noted.items()]
    (tmp_path / "dump").write_text(json.dumps(dump))
    return tmp_path / "dump"


@pytest.mark.parametrize("limit, kills, parent_kills, verdict, words", [
    (68, 3, 6, True, "killed for memory: its cgroup has"),
    (68, 2, 6, False, "no new OOM kill"),
    (100, 3, 6, None, "of this process or of another"),
    (68, "gone", 6, True, "killed for memory: its cgroup's parent has"),
    (68, "gone", 5, False, "no new OOM kill"),
    (100, "gone", 6, None, "of this process or of another"),
    (68, "made anew", "made anew", None, "No count of OOM kills"),
])
def test_verdict_follows_the_counts_and_a_saved_report_keeps_it(limit, kills, parent_kills, verdict,
                                                                words, tmp_path):
    """The process had grown to 64 MiB."""
    dump = dump_in_cgroup([leak(16 * MIB)], limit, kills, parent_kills, tmp_path)
    before, saved = explain(dump), tmp_path / "saved"
    saved.write_text(heapledger("report", dump, "--format", "json").stdout)
    shutil.rmtree(tmp_path / "system.slice")
    for explanation in before, explain(saved):
        assert explanation["killed_for_memory"] is verdict and words in explanation["text"]
        assert ("killed for memory" in explanation["text"]) == (verdict is True)
        assert explanation["cgroup_limit_bytes"] == limit * MIB


@pytest.mark.parametrize("local_mount, verdict", [("system.slice", None), ("elsewhere", False)])
def test_parents_count_clears_nobody_if_kills_are_counted_locally(local_mount, verdict, tmp_path):
    """The option holds for the whole machine, so the command is shown a made-up list of mounts."""
    dump = dump_in_cgroup([leak(16 * MIB)], 68, "gone", 5, tmp_path)
    (tmp_path / "mounts").write_text(
        f"cgroup2 {tmp_path / local_mount} cgroup2 rw,nsdelegate,memory_localevents 0 0\n")
    source = f'FILE *setmntent(char *_, char *mode) {{ return fopen("{tmp_path}/mounts", mode); }}'
    run("cc", "-shared", "-fPIC", "-includestdio.h", "-xc", "-", "-o", tmp_path / "mounts.so",
        input=source)
    done = heapledger("explain", "--format=json", dump,
                      env={**os.environ, "LD_PRELOAD": str(tmp_path / "mounts.so")})
    assert json.loads(done.stdout)["killed_for_memory"] is verdict


def test_large_process_at_rest_may_have_crashed_before_a_neighbour_was_killed(tmp_path):
    explanation = explain(dump_in_cgroup([cache(64 * MIB, 0.1)], 68, 3, 6, tmp_path))
    assert explanation["killed_for_memory"] is None and explanation["new_oom_kills"] == 1
    assert "of this process or of another" in explanation["text"]


def test_real_oom_kill_is_told_from_a_plain_kill(in_small_cgroup):
    filling = leak(MIB, function="fill_pages", block=64 * KIB)
    explanation = explain(killed([filling], 200, before=in_small_cgroup))
    assert explanation["killed_for_memory"] is True and explanation["new_oom_kills"] == 1
    assert explanation["cgroup_limit_bytes"] == 64 * MIB
    assert explanation["findings"][0]["holders"][0]["name"] == "fill_pages"

    explanation = explain(killed([filling], 45, before=in_small_cgroup))
    assert explanation["killed_for_memory"] is False and explanation["new_oom_kills"] == 0


def test_real_oom_kill_with_a_small_heap_is_put_down_to_its_mappings(in_small_cgroup):
    mapping = leak(MIB, function="map_pages", block=64 * KIB)
    explanation = explain(killed([cache(MIB, 1), mapping], 200, before=in_small_cgroup))
    assert explanation["killed_for_memory"] is True and explanation["new_oom_kills"] == 1
    answer = explanation["findings"][0]
    assert (answer["kind"], answer["holders"][0]["name"]) == ("mapping_growth", "map_pages")
