"""Resident memory, read from outside, is put down to those who hold it."""

import os
import re
from pathlib import Path

import pytest

from mappings import HERE, MIB, PARTS, Reading, kernel_bytes, mapper, mib, read_at_rest, started
from support import LIBRARY, preloaded, run, wait_for

allocators = pytest.mark.parametrize("jemalloc", [False, True], ids=["glibc", "jemalloc"])
kernels = pytest.mark.parametrize("mode", [(), ("no-scan",)], ids=["scan", "no-scan"])


def by_size(reading):
    return sorted((one["mapped_bytes"] // MIB, one["kind"], one["resident_bytes"])
                  for one in reading.mappings)


@kernels
def test_a_trimmed_heap_beside_a_mapping_and_an_untouched_block(mode):
    with mapper() as program:
        program.do("blocks", 200_000, 1000)
        program.do("thin", 100)
        fragmented = read_at_rest(program.pid, *mode)
        assert fragmented.parts["heap unused"] == fragmented.rest["fragmented"] + \
            fragmented.rest["overhead"] == mib(193.5, 2)
        program.do("trim")
        program.do("private", 150 * MIB, 150 * MIB)
        program.do("calloc", 200 * MIB, 0)
        parts = read_at_rest(program.pid, *mode).parts
    assert parts["mappings"] == 150 * MIB and parts["heap blocks"] == mib(2)
    # Each of the 2,000 blocks keeps one page or two.
    assert 5.5 * MIB < parts["heap unused"] < 14.5 * MIB
    assert parts["other"] < MIB


@kernels
def test_each_mapping_has_its_own_pages_though_the_kernel_joins_them(mode):
    with mapper() as program:
        program.do("private", 48 * MIB, 0)
        program.do("write", 24 * MIB)
        program.do("neighbour", 16 * MIB, 4 * MIB)
        program.do("shared", 10 * MIB, 6 * MIB)
        program.do("file", 12 * MIB, 2 * MIB)
        program.do("sbrk", 14 * MIB, 10 * MIB)
        program.do("reserve", 1 << 40)
        reading = read_at_rest(program.pid, *mode)
    assert by_size(reading) == [
        (10, "shared", 6 * MIB), (12, "file", 2 * MIB), (14, "anonymous", 10 * MIB),
        (16, "anonymous", 4 * MIB), (32, "anonymous", 8 * MIB), (1 << 20, "anonymous", 0)]
    assert reading.rest["mapped_file"] == 2 * MIB and reading.parts["heap unused"] < MIB


@kernels
def test_pages_that_were_only_read_are_not_resident(mode):
    with mapper() as program:
        program.do("private", 64 * MIB, 0)
        program.do("neighbour", 8 * MIB, 8 * MIB)
        program.do("read", 64 * MIB)
        assert by_size(read_at_rest(program.pid, *mode)) == [
            (8, "anonymous", 8 * MIB), (56, "anonymous", 0)]


@kernels
def test_a_large_process_is_read_without_smaps(mode, tmp_path):
    """The kernel would lock the whole of the large mapping for that."""
    with mapper() as program:
        program.do("blocks", 20_000, 1000)
        assert Reading(program.pid).rest["pss"] == mib(
            kernel_bytes(program.pid, "Pss", "smaps_rollup") / MIB)
        program.do("private", 800 * MIB, 600 * MIB)
        reading = read_at_rest(program.pid, *mode)
        run("strace", "-o", tmp_path / "calls", "-e", "trace=openat", HERE / "probe", program.pid,
            env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    assert reading.parts["mappings"] == 600 * MIB and reading.parts["heap blocks"] == mib(19)
    assert reading.parts["other"] < 2 * MIB and reading.rest["pss"] == mib(621, 2)
    calls = (tmp_path / "calls").read_text()
    assert '"pagemap"' in calls and "smaps" not in calls


def test_huge_pages_are_the_kernels():
    with mapper() as program:
        program.do("huge", 32 * MIB)
        assert read_at_rest(program.pid).rest["huge"] == kernel_bytes(
            program.pid, "AnonHugePages", "smaps_rollup")


@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4",
                                       "libmimalloc.so.2"])
def test_live_blocks_are_told_from_unused_memory_over_any_allocator(allocator):
    with mapper({**preloaded(), "LD_PRELOAD": f"{LIBRARY} {allocator}"}) as program:
        program.do("blocks", 80_000, 1000)
        program.do("thin", 2)
        program.do("blocks", 4, 5 * MIB)
        program.do("private", 30 * MIB, 30 * MIB)
        parts = read_at_rest(program.pid).parts
    assert parts["heap blocks"] == mib(38 + 20) and parts["heap unused"] == mib(44, 7)
    assert parts["mappings"] == 30 * MIB and parts["other"] < 4 * MIB


@allocators
def test_stacks_go_by_pool_and_a_threads_heap_is_heap(jemalloc):
    with mapper(jemalloc=jemalloc) as program:
        program.do("thread", 2 * MIB, 100_000)
        program.do("thread", 4 * MIB, 1000)
        program.do("malloc")
        reading = read_at_rest(program.pid)
    assert reading.rest["stacks"]["deep"] == [2, mib(6, 0.2)]
    assert reading.parts["thread stacks"] == mib(6, 0.5)
    assert reading.parts["heap blocks"] == mib(96) and reading.parts["other"] < 2 * MIB
    assert reading.parts["heapledger"] == mib(2)


@pytest.mark.parametrize("verb, cause", [("thin", "fragmented"), ("free", "returnable")])
def test_pages_that_jemalloc_has_yet_to_return_are_not_fragmentation(verb, cause):
    with mapper({**preloaded(True), "MALLOC_CONF": "dirty_decay_ms:-1"}) as program:
        program.do("blocks", 100_000, 1000)
        program.do(verb, 4)
        assert read_at_rest(program.pid, "ask").rest[cause] is None
        program.do("malloc")
        reading = read_at_rest(program.pid)
    assert reading.parts["heap unused"] > 70 * MIB
    assert reading.rest[cause] > 0.9 * reading.parts["heap unused"]


@allocators
def test_a_child_holds_what_it_inherited(jemalloc):
    with mapper(jemalloc=jemalloc) as program:
        program.do("blocks", 40_000, 1000)
        program.do("calloc", 50 * MIB, 10 * MIB)
        program.do("private", 20 * MIB, 20 * MIB)
        program.do("fork")
        program.do("malloc")
        parts = read_at_rest(program.pid).parts
    assert parts["heap blocks"] == mib(38 + 10) and parts["heap unused"] < 6 * MIB
    assert parts["mappings"] == 20 * MIB


def test_a_process_is_read_after_its_main_thread_has_ended():
    with mapper() as program:
        program.do("private", 20 * MIB, 20 * MIB)
        program.do("leave")
        wait_for(lambda: "VmRSS" not in Path(f"/proc/{program.pid}/status").read_text())
        reading = Reading(program.pid)
    assert list(reading.parts) == PARTS and reading.parts["mappings"] == 20 * MIB


@allocators
def test_without_ranges_what_cannot_be_known_is_null(jemalloc):
    with mapper(jemalloc=jemalloc, mappings="off") as program:
        program.do("blocks", 40_000, 1000)
        program.do("thin", 2)
        program.do("blocks", 2, 5 * MIB)
        program.do("private", 30 * MIB, 30 * MIB)
        parts = read_at_rest(program.pid, "insist").parts
        kernel_stack_bytes = int(re.search(r"\[stack\]\n(?s:.*?)Rss: +(\d+)",
                                           Path(f"/proc/{program.pid}/smaps").read_text())[1]) << 10
        program.do("malloc")
        with_statistics = read_at_rest(program.pid).parts
    assert parts["mappings"] is parts["heap unused"] is None
    assert parts["heap blocks"] == with_statistics["heap blocks"] == mib(19 + 10)
    assert with_statistics["heap unused"] == mib(22, 4)
    assert parts["other"] == mib(52, 4)
    assert parts["thread stacks"] == kernel_stack_bytes


@pytest.mark.parametrize("mode, tunables", [("plain", ""), ("fork", ""), ("mlock", ""),
                                            ("advise", ""), ("plain", "glibc.malloc.hugetlb=1"),
                                            ("mlock", "glibc.malloc.hugetlb=2")])
def test_a_heap_of_glibc_is_found_however_the_kernel_splits_it(mode, tunables):
    env = {**preloaded(output="none"), "GLIBC_TUNABLES": tunables}
    with started(HERE / "split_heap", mode, env=env) as program:
        reading = read_at_rest(int(program.line()))
    assert reading.parts["heap blocks"] == mib(45.8) and reading.parts["other"] < MIB
    assert reading.parts["heap unused"] > 0.3 * MIB and reading.parts["heapledger"] > 0.7 * MIB


def test_stacks_whose_guard_is_no_region_of_its_own_are_stacks():
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 15):
        pytest.skip("pagemap shows such guards from Linux 6.15 on")
    with started(HERE / "split_heap", "guards", env=preloaded(mappings="off")) as program:
        assert read_at_rest(int(program.line())).parts["thread stacks"] == mib(16)
