"""The ledger has exactly the ranges that the program has mapped, whenever and however it did."""

import os
from pathlib import Path

import pytest

from mappings import HERE, MIB, Reading, mapper, read_at_rest, started
from support import LIBRARY, preloaded, read_dumps, run, total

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
@pytest.mark.parametrize("case", ["failures", "copies", "early", "handlers", "vfork", "child",
                                  "child_unmaps", "parent", "many"])
def test_mapped_bytes_are_exact_at_awkward_moments(case, jemalloc):
    with started(HERE / "corners", case, env=preloaded(jemalloc)) as program:
        pid, expected = map(int, program.until_ready()[0].split())
        reading = read_at_rest(pid)
        assert not reading.snapshot["warnings"]
        assert reading.total["mapped_bytes"] == expected > 0
        assert sum(one["mapped_bytes"] for one in reading.mappings) == expected
        if case == "many":
            assert [(one["count"], one["resident_bytes"]) for one in reading.mappings] == [
                (60000, expected)]
        program.finish()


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


@pytest.mark.parametrize("call", ["mallocx", "purge"])
def test_a_request_that_meets_an_extent_hook_is_served_after_it(call):
    with started(HERE / "extent_hook", call, env=preloaded()) as program:
        program.until_ready()
        assert Reading(program.pid, "ask").tables["malloc_stats_summary"][0]["active"] is None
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
