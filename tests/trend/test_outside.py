"""What `explain` says of memory that is not live heap."""

import re
import shlex
import time

import pytest
from mappings import mapper, mib, started
from pytest import approx
from support import heapledger, preloaded, run, wait_for
from trend import (KIB, MIB, answer_of, assert_accuses_nobody, cache, explain, finding, killed,
                   kinds, leak, part, scattered_arenas, serving)

PYTHON = "/usr/bin/python3"
SMALL_OBJECTS = "k = [{'a': i} for i in range(500000)]"


def test_growing_mapping_of_a_dead_process_is_named_with_its_stack_and_its_share_of_rss():
    pid = killed([cache(4 * MIB, 1), leak(MIB, function="map_pages", block=64 * KIB)], 60)
    answer, explanation = answer_of(pid), explain(pid)
    assert (answer["kind"], answer["bytes"]) == ("mapping_growth", mib(60, 3))
    assert answer["growth_bytes_per_second"] == approx(MIB, rel=0.1)
    [holder] = answer["holders"]
    assert (holder["name"], holder["pool"], holder["bytes"], holder["mapping_kind"]) == (
        "map_pages", "worker", 60 * MIB, "anonymous")
    assert [frame["function"] for frame in holder["frames"][:2]] == ["map_pages", "serve"]
    assert "map_pages" in heapledger(*shlex.split(answer["next_command"])[1:]).stdout
    assert "outside_heap" not in kinds(explanation)

    assert explanation["resident_bytes"] == mib(65, 8)
    assert explanation["resident_heap_bytes"] == mib(4)
    assert explanation["resident_mapped_bytes"] == mib(60, 8)
    share = round(100 * explanation["resident_mapped_bytes"] / explanation["resident_bytes"])
    assert "when last read" in explanation["text"] and f"{share}% mappings" in explanation["text"]


def test_mappings_of_one_line_that_grow_only_in_sum_lead():
    at_rest = part("runtime", "map_pages", [(0, 30 * MIB)], block=MIB)
    pid = killed([*scattered_arenas(), at_rest, leak(20 * KIB)], 60, tick=0.1)
    answer = answer_of(pid)
    assert answer["kind"] == "mapping_growth"
    [line] = answer["holders"]
    assert (line["name"], len(line["stack_ids"])) == ("map_pages", 21)
    assert line["growth_bytes_per_second"] == approx(MIB, rel=0.1)
    assert "steady" not in heapledger("explain", pid).stdout

    first, second = re.findall(r"^grew +(.*) by (\S+ \S+)", heapledger("report", pid).stdout, re.M)
    assert first[0].startswith("mappings of map_pages")
    assert re.fullmatch(r"1\.0\d MiB|(9[5-9].|10..) KiB", first[1])
    assert second[0].startswith("session_open") and second[1].endswith(" KiB")


@pytest.mark.parametrize("rate, order", [(20 * KIB, ["outside_heap", "growth"]),
                                         (400 * KIB, ["growth", "outside_heap"])])
def test_memory_that_is_mostly_mapped_leads_unless_much_of_the_heap_is_new(rate, order):
    pid = killed([part("runtime", "map_pages", [(0, 100 * MIB)], block=MIB), leak(rate)], 60)
    explanation = explain(pid)
    assert kinds(explanation)[:2] == order and answer_of(pid)["kind"] == order[0]
    assert finding(explanation, "outside_heap")["holders"][0]["name"] == "map_pages"
    assert finding(explanation, "growth")["holders"][0]["name"] == "session_open"


@pytest.mark.slow
def test_growth_outside_a_flat_heap_is_found_with_and_without_the_record_of_mappings():
    mapped = part("runtime", "map_pages", [(0, 40 * MIB), (60, 280 * MIB)], block=64 * KIB)
    script = [cache(4 * MIB, 0.1), mapped], 7
    with serving(*script, ending="stay", simulated=False, mappings="off") as off, \
            serving(*script, ending="stay", simulated=False) as on:
        assert off.stdout.readline() == on.stdout.readline() == "ready\n"
        watched, recorded = (explain(one.pid)["findings"][0] for one in (off, on))
    assert watched["kind"] == "resident_growth" and "The heap did not" in watched["text"]
    assert (recorded["kind"], recorded["holders"][0]["name"]) == ("mapping_growth", "map_pages")
    for answer in watched, recorded:
        assert answer["growth_bytes_per_second"] == approx(4 * MIB, rel=0.25)


@pytest.mark.parametrize("changes, has_risen", [([32], True), ([25, 42, 50], False)])
def test_heap_that_falls_as_far_as_it_rises_does_not_explain_a_climb_of_rss(changes, has_risen):
    levels = [10 * MIB, 40 * MIB] * 2
    steps = [(0, levels[0])] + [(second, level) for i, second in enumerate(changes)
                                for level in levels[i:i + 2]]
    pid = killed([part("queue", "queue_push", steps, block=MIB),
                  leak(MIB, function="map_pages", block=64 * KIB)], 64, mappings="off")
    answer = finding(explain(pid), "resident_growth")
    assert ("The heap rose too" in answer["text"]) == has_risen


def test_address_space_that_is_never_touched_is_not_growth():
    with mapper(output="none") as program:
        for _ in range(60):
            program.do("reserve", 16 * MIB, 0)
            time.sleep(0.04)
        running = explain(program.pid)
    assert running["mapped_bytes"] == 960 * MIB
    assert_accuses_nobody(running)
    assert_accuses_nobody(explain(program.pid))


def test_pythons_small_objects_lead_after_a_kill_and_after_an_exit(tmp_path):
    def dump_of(**variables):
        path = tmp_path / f"{len(variables)}.json"
        run(PYTHON, "-c", SMALL_OBJECTS, env={**preloaded(output=path), **variables})
        return path

    with started(PYTHON, "-uc", f"{SMALL_OBJECTS}; print('ready'); input()",
                 env=preloaded(output="none")) as program:
        program.until_ready()
    for target in program.pid, dump_of():
        answer = answer_of(target)
        first = answer["holders"][0]
        assert (first["scope"], first["file"], first["line"]) == ("object", "<string>", 1)
        assert first["bytes"] > 60 * MIB and "profile top" in answer["next_command"]
    assert "PYTHONMALLOC=malloc" in answer_of(dump_of(HEAPLEDGER_PYTHON="off"))["next_step"]
    assert "PYTHONMALLOC" not in heapledger("explain", dump_of(PYTHONMALLOC="malloc")).stdout


def test_a_past_peak_of_pythons_objects_shows_its_line_and_not_the_heaps_small_peak():
    script = f"import json\n{SMALL_OBJECTS} * 2; k += k\ndel k\nprint('ready'); input()"
    with started(PYTHON, "-uc", script, env=preloaded(output="none")) as program:
        program.until_ready()
        text = heapledger("explain", program.pid).stdout
    assert re.search(r"^  ~\d+ MiB at the peak, pool main\n.* <string>:2$", text, re.M), text
    assert "has passed" not in text and "realloc" not in text


@pytest.mark.slow
def test_pool_is_not_blamed_for_the_growth_of_objects_from_many_lines():
    script = ("import time; k = []; blocks = []\nfor _ in range(80):\n"
              "    time.sleep(0.05); blocks.append(bytes(4000))\n" +
              "    k.append(bytes(400))\n" * 1500 + "print('ready'); input()")
    with started(PYTHON, "-uc", script, env=preloaded(output="none")) as program:
        program.until_ready()
    answer = finding(explain(program.pid), "growth")
    assert answer["bytes"] > 20 * MIB
    assert not {"pool", "event"} & {one["scope"] for one in answer["holders"]}


def test_pythons_own_call_of_mmap_is_not_taken_for_its_arenas():
    script = "import mmap; m = mmap.mmap(-1, 64 << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)"
    with started(PYTHON, "-uc", f"{script}; print('ready'); input()",
                 env=preloaded(output="none")) as program:
        program.until_ready()
    answer = answer_of(program.pid)
    assert answer["holders"][0]["bytes"] == 64 * MIB and "Python" not in answer["text"]
    assert "PYTHON" not in answer["next_step"]


def thin_out(program, kept_one_in):
    program.do("blocks", 100_000, 1000)
    program.do("thin", kept_one_in, 0)


def test_fragmentation_over_glibc_gets_a_remedy_that_works():
    with mapper(output="none") as program:
        thin_out(program, 100)
        answer = answer_of(program.pid)
        assert (answer["kind"], answer["bytes"]) == ("fragmentation", mib(97, 4))
        assert "malloc_trim" in answer["next_step"] and "probably" not in answer["text"]
        program.do("trim", 0, 0)
        assert not {"fragmentation", "outside_heap"} & set(kinds(explain(program.pid)))


@pytest.mark.parametrize("jemalloc, kind", [(False, "fragmentation"), (True, "unreturned")])
def test_dead_process_is_only_probably_fragmented_and_over_jemalloc_not_even_that(jemalloc, kind):
    """The library reads RSS in a heap call, and a young process does so about once a second."""
    env = {**preloaded(jemalloc, output="none"), "MALLOC_CONF": "dirty_decay_ms:-1"}
    with mapper(env) as program:
        thin_out(program, 100)
        time.sleep(1.5)
        program.do("blocks", 4, MIB)
    answer = answer_of(program.pid)
    assert (answer["kind"], answer["bytes"]) == (kind, mib(100, 10))
    assert "probably" in answer["text"]
    assert ("fragmentation" in answer["text"]) == ("malloc_trim" in answer["next_step"]) != jemalloc


@pytest.mark.parametrize("kept_one_in, kind, remedy", [(100_000, "unreturned", "background_thread"),
                                                       (10, "unreturned", "background_thread"),
                                                       (4, "fragmentation", "long-lived blocks")])
def test_pages_that_jemalloc_has_yet_to_return_are_not_fragmentation(kept_one_in, kind, remedy):
    """The program gives jemalloc's statistics at its next heap call after `explain` has asked."""
    def answer_with_statistics():
        program.do("malloc", 0, 0)
        answer = explain(program.pid)["findings"][0]
        return "or gaps" not in answer["text"] and answer

    with mapper({**preloaded(True, output="none"), "MALLOC_CONF": "dirty_decay_ms:-1"}) as program:
        thin_out(program, kept_one_in)
        answer = wait_for(answer_with_statistics)
    assert answer["kind"] == kind and remedy in answer["next_step"]
    assert answer["bytes"] == mib(98 - 98 / kept_one_in, 10)
    assert bool(re.search(r"and \S+ MiB is gaps", answer["text"])) == (kept_one_in == 10)


def test_old_block_of_a_realloc_is_told_from_the_peak(tmp_path):
    script = "b = bytearray(100 << 20); b.append(0)"
    run(PYTHON, "-c", script, env=preloaded(output=tmp_path / "dump.json"))
    note = finding(explain(tmp_path / "dump.json"), "realloc_peak")
    assert note["bytes"] == mib(100) and "--max-rss" in note["text"]
    assert "old block of a realloc" in " ".join(
        heapledger("explain", tmp_path / "dump.json").stdout.split())
