"""Resizing costs what it costs without the library, and random calls keep every guarantee."""

import pytest

from hosts import MIMALLOC, TCMALLOC, figures
from support import JEMALLOC, LIBRARY

CALLS = 10000


@pytest.mark.parametrize("alignment", [0, 64, 4096])
@pytest.mark.parametrize("odd_bytes", [0, -8, 100])
def test_buffer_that_grows_by_pages_is_seldom_moved(stage, alignment, odd_bytes):
    stage.play("resizing", "growth_by_pages", alignment, odd_bytes).check()


@pytest.mark.parametrize("alignment", [0, 64, 4096])
def test_shrinking_a_large_block_takes_no_second_one(stage, alignment):
    stage.play("resizing", "shrinking", alignment).check()


@pytest.mark.parametrize("scene", ["destroyed_arena", "capacity_after_growth", "lookup_by_address"])
def test_jemallocs_further_promises_hold(over_jemalloc, scene):
    over_jemalloc.play("allocx", scene).check()


def play_random_calls(stage, scene, seed, *words, **arguments):
    outcome = stage.play("random_calls", scene, seed, CALLS, *words, **arguments)
    expected = tuple(map(int, (stage.directory / "expected").read_text().split()))
    assert figures(outcome.own()) == expected and expected[0] > CALLS / 2
    assert outcome.last["warnings"] == []
    return outcome


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("allocator", ["", JEMALLOC, MIMALLOC, TCMALLOC],
                         ids=["glibc", "jemalloc", "mimalloc", "tcmalloc"])
def test_random_standard_calls_keep_every_guarantee(over_glibc, monkeypatch, allocator, seed):
    # tcmalloc would report the size of each request that is meant to fail.
    monkeypatch.setenv("TCMALLOC_LARGE_ALLOC_REPORT_THRESHOLD", "0")
    # mimalloc 2.0 itself misaligns some blocks.
    words = ["misaligned"] if allocator == MIMALLOC else []
    play_random_calls(over_glibc, "standard_family", seed, *words, plain_preload=allocator,
                      preload=f"{LIBRARY} {allocator}")


@pytest.mark.parametrize("seed, configuration", enumerate([
    "", "", "zero_realloc:alloc", "junk:true", "tcache:false", "oversize_threshold:65536",
    "prof:true,lg_prof_sample:16"]))
def test_random_calls_of_jemalloc_keep_every_guarantee(over_jemalloc, monkeypatch, tmp_path, seed,
                                                       configuration):
    monkeypatch.setenv("MALLOC_CONF", configuration)
    outcome = play_random_calls(over_jemalloc, "both_families", seed, profile_dir=tmp_path)
    assert ("gives a block" in outcome.stdout) == ("zero_realloc" in configuration)


def test_random_calls_of_the_mallocx_family_work_over_glibc(over_glibc):
    play_random_calls(over_glibc, "both_families", 1, plain_preload=JEMALLOC)
