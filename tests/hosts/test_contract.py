"""The allocator's whole contract holds under the library, and every call is counted."""

import signal

import pytest

from hosts import HOSTS, event, figures, live, variable
from support import JEMALLOC, LIBRARY, run


@pytest.mark.parametrize("scene", [
    "every_alignment", "odd_alignments", "zero_sizes", "errno_after_success", "usable_size",
    "sizes_round_pages", "many_small_blocks", "sized_frees"])
def test_c_calls_behave_as_before_and_are_counted(stage, scene):
    outcome = stage.play("contract", scene).check()
    assert variable(outcome.last, "allocator") == ("jemalloc" if stage.jemalloc else "glibc")


# jemalloc alone has no pvalloc and no aliases, and its failed realloc leaves errno unset.
@pytest.mark.parametrize("scene", ["whole_pages", "libc_aliases", "overflowing_sizes"])
def test_glibcs_further_promises_hold_over_both_allocators(stage, scene):
    stage.play("contract", scene, plain_preload="").check()


def test_sized_frees_are_there_for_programs_to_find():
    assert {"free_sized", "free_aligned_sized"} <= set(run("nm", "-D", LIBRARY).stdout.split())


def test_all_twenty_cxx_forms_are_counted_for_their_caller(stage):
    symbols = run("nm", "-Du", HOSTS / "operators").stdout.split()
    assert len([name for name in symbols if name[:4] in ("_Znw", "_Zna", "_Zdl", "_Zda")]) == 20
    stage.play("operators", "every_form").check()


def test_failed_new_calls_the_handler_and_then_throws(stage):
    stage.play("operators", "failures").check()


def test_replaced_operator_new_serves_the_other_forms(stage):
    # jemalloc alone has forms of its own, which pass the replacement by.
    assert stage.play("own_new", "other_forms", plain_preload="").check().tally == (5, 150)


@pytest.mark.parametrize("scene", ["mixed_calls", "good_sizes"])
def test_allocx_mixes_with_malloc_over_any_allocator(stage, scene):
    stage.play("allocx", scene, plain_preload=JEMALLOC).check()


@pytest.mark.parametrize("scene", ["mixed_calls", "resizing_in_place", "own_arena"])
def test_linked_jemalloc_is_found_and_its_api_counted(over_glibc, scene):
    outcome = over_glibc.play("allocx_linked", scene).check()
    assert variable(outcome.last, "jemalloc_detected") == "ON"


def test_blocks_in_the_place_of_a_reset_arenas_have_their_own_headers(over_glibc):
    over_glibc.play("allocx_linked", "arena_reset").check(kept=20000 * 32)


def test_light_mode_forgets_the_blocks_of_a_reset_arena(over_glibc):
    outcome = over_glibc.play("allocx_linked", "arena_reset", mode="light", stacks="4K")
    assert outcome.own()["current_number_of_bytes_used"] == pytest.approx(20000 * 32, rel=0.4)


def test_destroyed_arena_takes_its_live_blocks_and_no_others(over_glibc):
    scene, kept = "arena_destroyed_with_blocks", 2000 * 320
    over_glibc.play("allocx_linked", scene).check(kept)
    light = over_glibc.play("allocx_linked", scene, mode="light", stacks="4K")
    assert light.own()["current_number_of_bytes_used"] == pytest.approx(kept, rel=0.4)


def original_malloc(name):
    """The allocator's file, and where its malloc is in that file."""
    path = run("gcc", f"-print-file-name={name}").stdout.strip()
    symbols = [line.split() for line in run("nm", "-D", path).stdout.splitlines()]
    [offset] = [words[0] for words in symbols if words[-1].split("@")[0] == "malloc"]
    return name, f"0x{offset}"


def test_untagged_pointers_reach_the_allocator_and_count_nothing(stage):
    name = JEMALLOC if stage.jemalloc else "libc.so.6"
    stage.play("pointers", "untagged", *original_malloc(name)).check()


def test_nothing_is_read_before_an_untagged_block_that_starts_a_mapping(over_jemalloc):
    over_jemalloc.play("pointers", "untagged_after_a_gap", *original_malloc(JEMALLOC)).check()


@pytest.mark.parametrize("size, alignment, cache_is_full", [
    pytest.param(40, 16, 0, id="tcache"),
    pytest.param(0, 16, 0, id="empty"),
    pytest.param(40, 16, 1, id="fastbin"),
    pytest.param(500, 16, 1, id="small"),
    pytest.param(5000, 16, 0, id="unsorted"),
    pytest.param(40, 32, 0, id="aligned-32"),
    pytest.param(40, 64, 0, id="aligned-64"),
    pytest.param(5000, 32, 0, id="aligned-32-unsorted"),
    pytest.param(5000, 256, 0, id="aligned-256-unsorted"),
    pytest.param(100, 4096, 0, id="page-aligned"),
    pytest.param(8192, 4096, 1, id="pages"),
])
def test_glibc_still_catches_a_double_free(over_glibc, ledger_dir, size, alignment, cache_is_full):
    outcome = over_glibc.play("pointers", "double_free", size, alignment, cache_is_full,
                              status=-signal.SIGABRT, complains=True)
    # The bins' links overwrite the one header that lies 16 bytes into a large free chunk.
    assert "double free" in outcome.stderr or (
        (size, alignment) == (5000, 32) and "invalid pointer" in outcome.stderr)
    outcome.add_dead_ledger(ledger_dir)
    freed = 8 if cache_is_full else 1
    assert outcome.own()["count_free"] == freed
    assert live(outcome.own()) == outcome.tally[1] - freed * size


CTYPES = """
import ctypes
libc, first = ctypes.CDLL("libc.so.6"), ctypes.CDLL(None)
for library in libc, first:
    library.malloc.restype = library.strdup.restype = ctypes.c_void_p
    library.free.argtypes = [ctypes.c_void_p]
for _ in range(100):
    libc.free(libc.strdup(b"made by libc"))
    libc.free(first.malloc(1000))
    first.free(libc.malloc(1000))
libc.malloc(77)
print("done")
"""


def test_ctypes_frees_through_libcs_own_handle(stage):
    outcome = stage.play("/usr/bin/python3", "-c", CTYPES, plain_preload="")
    assert outcome.stdout == "done\n"
    [name] = [one["event_name"] for one in
              outcome.last["tables"]["memory_summary_global_by_event_name"]
              if "libffi" in one["event_name"]]
    assert figures(event(outcome.last, name.removeprefix("memory/"))) == (201, 200077, 77)
