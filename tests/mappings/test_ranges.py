"""The ledger has exactly the ranges that the program has mapped, whenever and however it did."""

import mmap
import os
import re
from pathlib import Path

import pytest

from mappings import HERE, MIB, Reading, mapper, read_at_rest, started
from subject import report
from support import LIBRARY, preloaded, read_dumps, row, run, total

KINDS = {1: "anonymous", 2: "shared", 3: "file"}
allocators = pytest.mark.parametrize("jemalloc", [False, True], ids=["glibc", "jemalloc"])


def joined(ranges):
    """Sorts (start, end, kind), and joins the neighbours of one kind."""
    result = []
    for start, end, kind in sorted(map(tuple, ranges)):
        if result and result[-1][1:] == [start, kind]:
            result[-1][1] = end
        elif start < end:
            result.append([start, end, kind])
    return result


def kernel_ranges(pid):
    """Those of `shuffle`, which alone are read-only and yet belong to no file on a disk."""
    kinds = {"": 1, "/dev/zero": 2, "/memfd:shuffled": 3}
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        span, permissions, _, _, _, name, *_ = *line.split(), ""
        if permissions.startswith("r--") and name in kinds:
            yield *(int(address, 16) for address in span.split("-")), kinds[name]


@allocators
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_ranges_match_a_model_and_the_kernel(seed, jemalloc):
    with started(HERE / "shuffle", seed, env=preloaded(jemalloc)) as program:
        for _ in range(int(program.line())):
            model = [list(map(int, line.split())) for line in program.until_ready()]
            reading = Reading(program.pid)
            assert len(model) > 100 and not reading.snapshot["warnings"]
            assert joined(reading.rest["ranges"]) == joined(model)
            assert joined(kernel_ranges(program.pid)) == joined(model[1:])
            for number, kind in KINDS.items():
                assert sum(one["mapped_bytes"] for one in reading.mappings if one["kind"] == kind) \
                    == sum(end - start for start, end, of in model if of == number)
            assert reading.total["mapped_bytes"] == sum(end - start for start, end, _ in model)
            program.resume()
        program.finish()


@allocators
@pytest.mark.parametrize("case", ["failures", "copies", "early", "handlers", "jumps", "vfork",
                                  "child", "child_unmaps", "fork_handler", "parent", "many"])
def test_mapped_bytes_are_exact_at_awkward_moments(case, jemalloc):
    # Nobody reads stderr meanwhile, and the summaries of many children would fill its pipe.
    with started(HERE / "corners", case, env=preloaded(jemalloc, output="none")) as program:
        pid, expected = map(int, program.until_ready()[0].split())
        reading = read_at_rest(pid)
        assert not reading.snapshot["warnings"]
        assert reading.total["mapped_bytes"] == expected > 0
        assert sum(one["mapped_bytes"] for one in reading.mappings) == expected
        if case == "many":
            assert [(one["count"], one["resident_bytes"]) for one in reading.mappings] == [
                (60000, expected)]
        program.finish()


def test_mmap_in_a_signal_handler_leaves_the_heaps_marks_exact():
    with started(HERE / "corners", "marks", env=preloaded()) as program:
        program.until_ready()
        one = row(Reading(program.pid).snapshot, "memory_summary_global_by_event_name",
                  event_name="memory/corners")
        assert (one["low_count_used"], one["high_count_used"]) == (0, 100)
        assert one["high_number_of_bytes_used"] == 100 * 100


@pytest.mark.parametrize("case", ["remapped", "replaced"])
def test_a_mapping_that_is_moved_or_replaced_does_not_dip_in_its_history(case):
    with started(HERE / "corners", case, env=preloaded()) as program:
        _, expected = map(int, program.until_ready()[0].split())
        reading = Reading(program.pid)
    mapping, = [one for one in reading.mappings if one["mapped_bytes"]]
    epochs = [one for one in reading.tables["memory_history"]
              if one["stack_id"] == mapping["stack_id"]]
    assert len(epochs) >= 3 and max(one["high_bytes"] for one in epochs) == expected
    assert min(one["low_bytes"] for one in epochs[2:]) >= 1000 * mmap.PAGESIZE


def test_a_child_of_vfork_does_not_note_its_own_ancestors_as_the_parents(ledger_dir):
    with started(HERE / "corners", "vfork_survey", env=preloaded()) as program:
        program.until_ready()
        with open(ledger_dir / f"{program.pid}.ledger", "rb") as ledger:
            nearest = re.search(rb"ancestors\0+(\d+):", ledger.read(MIB))[1]
        assert int(nearest) == os.getpid()


@pytest.mark.parametrize("setting", ["off", None])
def test_the_errors_that_the_wrappers_must_keep_are_the_kernels(setting):
    env = preloaded(mappings=setting) if setting else os.environ
    done = run(HERE / "corners", "failures", env=env)
    assert done.stdout.endswith("ready\n") and ("heapledger" in done.stderr) == bool(setting)


def test_past_the_limit_of_ranges_a_warning_says_so():
    with started(HERE / "corners", "too_many", env=preloaded()) as program:
        program.until_ready()
        reading = read_at_rest(program.pid)
        assert sum(one["count"] for one in reading.mappings) == 1 << 18
        assert any("mappings" in warning for warning in reading.snapshot["warnings"])


@allocators
def test_the_allocators_mappings_are_not_the_programs(jemalloc):
    with mapper(jemalloc=jemalloc) as program:
        program.do("blocks", 20, 4 * MIB)
        program.do("thread", 1, 20000)
        reading = read_at_rest(program.pid)
        assert (reading.mappings, reading.total["mapped_bytes"]) == ([], 0)


def test_a_dead_ledger_has_mapped_bytes_and_the_last_rss():
    with mapper() as program:
        program.do("private", 64 * MIB, 48 * MIB)
        program.do("private", 32 * MIB, 0)
        program.process.kill()
        program.process.wait()
        reading = Reading(program.pid)
    assert [(one["mapped_bytes"], one["resident_bytes"]) for one in reading.mappings] == [
        (96 * MIB, None)]
    assert 48 * MIB < reading.total["resident_bytes"] < 56 * MIB and reading.total["resident_time"]


def test_with_mappings_off_none_is_recorded(tmp_path):
    with mapper(mappings="off", output=tmp_path / "out.json") as program:
        program.do("private", 8 * MIB, 0)
        assert Reading(program.pid).rest["ranges"] == []
        program.finish()
    snapshot, = read_dumps(tmp_path / "out.json")
    assert (snapshot["tables"]["memory_mappings"], total(snapshot)["mapped_bytes"]) == ([], None)


@pytest.mark.parametrize("call", ["create", "mallocx", "purge"])
def test_a_request_that_meets_an_extent_hook_is_served_after_it(call):
    with started(HERE / "extent_hook", call, env=preloaded()) as program:
        program.until_ready()
        Reading(program.pid, "ask")
        program.resume()
        program.until_ready()
        assert Reading(program.pid).tables["malloc_stats_summary"][0]["active"] is None
        program.resume()
        program.until_ready()
        assert Reading(program.pid).tables["malloc_stats_summary"][0]["active"] > 0
        program.finish()


@pytest.mark.parametrize("blocks, request_, calls", [
    (4_000_000, "ask", 0), (4_000_000, "insist", 1), (1000, "ask", 2)])
def test_glibc_walks_millions_of_free_chunks_only_if_the_user_insists(blocks, request_, calls):
    """The count covers the exit too."""
    env = {**preloaded(), "LD_PRELOAD": f"{LIBRARY} {HERE}/count_mallinfo.so"}
    with mapper(env) as program:
        program.do("blocks", blocks, 16)
        program.do("thin", 2)
        Reading(program.pid, request_)
        program.do("malloc")
        summary, = Reading(program.pid).tables["malloc_stats_summary"]
        assert summary["sample_time"] and (summary["allocated"] is None) == (calls == 0)
        assert program.finish().splitlines().count("mallinfo2") == calls


def test_the_free_chunks_that_aligned_blocks_leave_are_not_walked_either():
    env = {**preloaded(), "LD_PRELOAD": f"{LIBRARY} {HERE}/count_mallinfo.so"}
    with mapper(env) as program:
        program.do("aligned", 100_000, 256)
        summary = program.finish()
    assert "heapledger" in summary and "mallinfo2" not in summary.splitlines()


def test_nor_are_those_that_a_child_leaves_of_its_inherited_blocks():
    env = {**preloaded(), "LD_PRELOAD": f"{LIBRARY} {HERE}/count_mallinfo.so"}
    with mapper(env) as program:
        program.do("blocks", 200_000, 16)
        program.do("fork")
        program.do("thin", 2)
        child, parent = program.finish().split("heapledger: mapper")[:2]
    assert "mallinfo2" not in child and parent.endswith("mallinfo2\n")


@pytest.mark.parametrize("words, mebibytes", [
    (("hugetlb", 4096), 2), (("hugetlb", 4 * MIB, 4096), 2), (("hugetlb_file", 4096), 2),
    (("gap", 66 * MIB, 64 * MIB), 2), (("segment", 4 * MIB), 0)], ids=str)
def test_lengths_are_the_kernels_and_not_the_arguments(words, mebibytes):
    with mapper() as program:
        program.do(*words)
        assert total(report(program.pid))["mapped_bytes"] == mebibytes * MIB
