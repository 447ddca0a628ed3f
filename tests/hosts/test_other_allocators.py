"""Programs that call mimalloc or tcmalloc by its own names, or bring an operator new."""

import os

import pytest

from hosts import HOSTS, MIMALLOC, TCMALLOC, event, figures
from support import LIBRARY, total

OWN_FREE = {"mimalloc": "mi_free", "tcmalloc": "tc_free"}
each_allocator = pytest.mark.parametrize("name", OWN_FREE)


def play_over(stage, name, *words):
    allocator = {"mimalloc": MIMALLOC, "tcmalloc": TCMALLOC}[name]
    return stage.play(*words, plain_preload=allocator, preload=f"{LIBRARY} {allocator}")


@each_allocator
def test_program_that_allocates_by_an_own_name_is_counted(over_glibc, name):
    play_over(over_glibc, name, f"{name}_allocates", "mixed_calls").check()


@each_allocator
def test_program_may_use_all_that_the_allocator_says_a_block_has(over_glibc, name):
    outcome = play_over(over_glibc, name, f"{name}_measures", "whole_blocks")
    function = {"mimalloc": "mi_usable_size", "tcmalloc": "MallocExtension_GetAllocatedSize"}[name]
    outcome.check_warning("nothing is counted", f"{name}_measures calls {function}")
    assert total(outcome.last)["count_alloc"] == 0


@each_allocator
def test_program_that_frees_by_an_own_name_is_left_alone_and_told_why(over_glibc, name):
    outcome = play_over(over_glibc, name, f"{name}_frees", "mixed_calls")
    outcome.check_warning(f"{name}_frees", OWN_FREE[name])
    assert total(outcome.last)["count_alloc"] == 0


@each_allocator
def test_plugin_that_frees_by_an_own_name_works_and_is_warned_of(over_glibc, name):
    outcome = play_over(over_glibc, name, "modules", "plugin_allocates",
                        HOSTS / f"{name}_plugin.so", os.RTLD_NOW)
    outcome.check_warning(f"{name}_plugin.so", OWN_FREE[name])
    assert figures(outcome.own()) == (*outcome.tally, 0)


@each_allocator
@pytest.mark.parametrize("host, scene", [
    ("contract", "usable_size"), ("contract", "sized_frees"), ("contract", "sizes_round_pages"),
    ("contract", "many_small_blocks")])
def test_standard_calls_are_counted(over_glibc, name, host, scene):
    play_over(over_glibc, name, host, scene).check()


# mimalloc 2.0 itself misaligns some blocks.
@pytest.mark.parametrize("words", [("contract", "every_alignment"), ("operators", "every_form")])
def test_aligned_calls_are_counted(over_glibc, words):
    play_over(over_glibc, "tcmalloc", *words).check()


@pytest.mark.parametrize("binding", [os.RTLD_NOW, os.RTLD_LAZY, os.RTLD_NOW | os.RTLD_GLOBAL],
                         ids=["now", "lazy", "global"])
def test_plugin_of_a_c_program_keeps_its_own_operator_new(over_glibc, binding):
    # jemalloc has an operator new, which displaces the plugin's without the library too.
    outcome = over_glibc.play("modules", "plugin_allocates", HOSTS / "own_new_plugin.so",
                              binding).check()
    header = 32
    assert figures(event(outcome.last, "own_new_plugin.so")) == (
        99, sum(range(100)) + 99 * header, 99 + header)


@each_allocator
def test_light_mode_counts_a_program_that_frees_by_an_own_name(over_glibc, name):
    allocator = {"mimalloc": MIMALLOC, "tcmalloc": TCMALLOC}[name]
    outcome = over_glibc.play(f"{name}_frees", "mixed_calls", plain_preload=allocator,
                              preload=f"{LIBRARY} {allocator}", mode="light", stacks="4K")
    # Each round allocates its size three times: by malloc, by the own name and by realloc.
    assert outcome.last["warnings"] == []
    assert figures(outcome.own())[1:] == (pytest.approx(3 * outcome.tally[1], rel=0.02), 0)
