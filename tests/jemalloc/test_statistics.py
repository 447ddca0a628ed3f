"""The allocator's own figures, and the split of resident memory."""

import json
import re
from pathlib import Path

import pytest

from jemalloc import (HEAP, INEXACT_PRELOAD, KIB, LEAN_PRELOAD, MIB, allocator, classes, resident,
                      resume, take_steps, text_of, variables, waiting)
from support import JEMALLOC, LIBRARY, heapledger, preloaded, run, total, wait_for

both_allocators = pytest.mark.parametrize("jemalloc", [False, True], ids=["glibc", "jemalloc"])

FIGURES = ("allocated", "active", "mapped", "resident", "retained", "metadata")
EVERY_CLASS = f"hold 10000 1008 hold 20 {MIB} hold 3 {16 * MIB}"
LEAK = "hold 64000 1000"
FRAGMENT = "hold 64000 1000 thin 4"


def last_snapshot(steps, jemalloc):
    return take_steps(steps, preloaded(jemalloc)).last


def test_small_large_and_huge_hold_their_blocks_and_add_up():
    snapshot = last_snapshot(EVERY_CLASS, jemalloc=True)
    rows = classes(snapshot)
    assert list(rows) == ["small", "large", "huge"]
    assert sum(one["allocated"] for one in rows.values()) == allocator(snapshot)["allocated"]
    # The slack is the thread cache, and what jemalloc's own libstdc++ allocates.
    assert 0 <= rows["small"]["allocated"] - 10000 * KIB < 256 * KIB
    assert 0 <= rows["large"]["allocated"] - 20 * MIB < 256 * KIB
    assert rows["huge"]["allocated"] == 48 * MIB
    assert rows["small"]["nmalloc"] >= 10000 and 20 <= rows["large"]["nmalloc"] < 30


def test_huge_blocks_are_counted_as_they_come_and_go_and_not_as_large():
    before, after = take_steps(f"dump hold 6 {16 * MIB} thin 3", preloaded(True)).snapshots
    counts = ("allocated", "nmalloc", "ndalloc", "nrequests")
    assert [classes(after)["huge"][name] for name in counts] == [32 * MIB, 6, 4, 6]
    for name in counts:
        assert classes(after)["large"][name] == classes(before)["large"][name]


@pytest.mark.parametrize("threshold, huge_bytes", [(MIB, 9 * MIB), (0, 8 * MIB), (16 * MIB, 0)])
def test_huge_starts_at_the_oversize_threshold(threshold, huge_bytes):
    env = {**preloaded(True), "MALLOC_CONF": f"oversize_threshold:{threshold}"}
    snapshot = take_steps(f"hold 1 {MIB} hold 1 {8 * MIB}", env).last
    assert classes(snapshot)["huge"]["allocated"] == huge_bytes


def test_bytes_come_from_the_arenas_if_blocks_are_smaller_than_their_classes():
    steps = f"hold 20 {MIB} hold 3 {16 * MIB - 100}"
    snapshot = take_steps(steps, {**preloaded(), "LD_PRELOAD": INEXACT_PRELOAD}).last
    rows = classes(snapshot)
    assert rows["huge"]["allocated"] == 48 * MIB
    assert sum(one["allocated"] for one in rows.values()) == allocator(snapshot)["allocated"]


def test_bytes_are_null_if_neither_classes_nor_arenas_tell_them():
    env = {**preloaded(), "LD_PRELOAD": INEXACT_PRELOAD, "MALLOC_CONF": "oversize_threshold:0"}
    rows = classes(take_steps(EVERY_CLASS, env).last)
    assert [rows[name]["allocated"] for name in ("large", "huge")] == [None, None]
    assert rows["huge"]["nmalloc"] == 3 and rows["small"]["allocated"] > 10000 * KIB


def test_summary_is_what_jemalloc_itself_prints():
    """jemalloc prints its figures just before ours, with a buffer of 64 KiB that it counts."""
    env = {**preloaded(True, format="json"),
           "MALLOC_CONF": "stats_print:true,stats_print_opts:Jgabxe"}
    text = run(HEAP, *EVERY_CLASS.split(), env=env).stderr
    first, end = json.JSONDecoder().raw_decode(text)
    found = {**first, **json.loads(text[end:])}
    ours, its = allocator(found), found["jemalloc"]
    for name in FIGURES:
        assert ours[name] == pytest.approx(its["stats"][name], abs=72 * KIB), name
    merged, rows = its["stats.arenas"]["merged"], classes(found)
    for name in ("allocated", "nmalloc", "ndalloc", "nrequests"):
        assert rows["small"][name] == merged["small"][name]
        assert rows["large"][name] + rows["huge"][name] == pytest.approx(
            merged["large"][name], abs=64 * KIB if name == "allocated" else 1)


def test_classes_add_up_or_are_null_while_the_program_refreshes_the_figures():
    for snapshot in take_steps("refresh" + " dump" * 50, preloaded(True)).snapshots:
        sizes = [one["allocated"] for one in classes(snapshot).values()]
        assert sizes == [None] * 3 or sum(sizes) == allocator(snapshot)["allocated"]


def test_glibc_gives_what_mallinfo_knows_and_null_for_the_rest():
    snapshot = last_snapshot(EVERY_CLASS, jemalloc=False)
    summary, live = allocator(snapshot), total(snapshot)["current_number_of_bytes_used"]
    assert live == 10000 * 1008 + 68 * MIB
    assert live + 10000 * 16 <= summary["allocated"] <= summary["mapped"] < live + MIB
    assert [name for name in FIGURES if summary[name] is not None] == ["allocated", "mapped"]
    assert classes(snapshot) == {}


def test_jemalloc_without_statistics_gives_null_and_never_zero():
    snapshot = take_steps(EVERY_CLASS, {**preloaded(), "LD_PRELOAD": LEAN_PRELOAD}).last
    assert variables(snapshot)["jemalloc_detected"] == "ON"
    assert {allocator(snapshot)[name] for name in FIGURES} == {None}
    assert {one[name] for one in classes(snapshot).values()
            for name in ("allocated", "nmalloc", "ndalloc", "nrequests")} == {None}
    assert resident(snapshot)["allocator_unused"] is None


@both_allocators
def test_variables_name_the_allocator(jemalloc):
    found = variables(last_snapshot("", jemalloc))
    assert found["allocator"] == ("jemalloc" if jemalloc else "glibc")
    assert re.match(r"\d+\.\d+", found["allocator_version"])
    assert found["jemalloc_detected"] == ("ON" if jemalloc else "OFF")
    assert found["jemalloc_profiling"] == "OFF"


def test_text_gives_the_figures_of_either_allocator():
    steps = f"hold 3 {64 * MIB}"
    assert re.search(r"allocator jemalloc: 192 MiB allocated, 19[23] MiB active, \d+ MiB resident",
                     text_of(steps, preloaded(True)))
    assert "allocator glibc: 192 MiB allocated, 192 MiB mapped" in text_of(steps, preloaded())


def test_a_running_program_is_sampled_for_the_full_report():
    with waiting(f"{EVERY_CLASS} serve", preloaded(True)) as process:
        def report():
            return " ".join(heapledger("report", "--all", process.pid).stdout.split())

        wait_for(lambda: "not sampled" not in report())
        assert re.search(r"MiB metadata.* by size: \S+ MiB small, 20.\d MiB large, 48.0 MiB huge",
                         report())


@both_allocators
def test_a_leak_shows_as_live_blocks(jemalloc):
    parts = resident(last_snapshot(LEAK, jemalloc))
    assert parts["live_blocks"] == pytest.approx(64_000_000, rel=0.01)
    assert parts["allocator_unused"] < 8 * MIB
    assert 0 < parts["heapledger"] - 64000 * 16 < 256 * KIB


@both_allocators
def test_fragmentation_shows_as_unused_memory_in_the_allocator(jemalloc):
    parts = resident(take_steps(f"{FRAGMENT} dump", preloaded(jemalloc)).snapshots[0])
    assert parts["live_blocks"] == pytest.approx(16_000_000, rel=0.01)
    assert parts["allocator_unused"] == pytest.approx(52_000_000, rel=0.1)


@both_allocators
def test_direct_mappings_show_as_other(jemalloc):
    parts = resident(last_snapshot(f"hold 1000 1000 map 4 {16 * MIB}", jemalloc))
    assert 60 * MIB < parts["other"] < 80 * MIB
    assert parts["live_blocks"] + parts["allocator_unused"] < 8 * MIB


@both_allocators
def test_untouched_blocks_are_not_called_resident(jemalloc):
    snapshot = last_snapshot(f"reserve 8 {64 * MIB}", jemalloc)
    assert total(snapshot)["current_number_of_bytes_used"] >= 512 * MIB
    # With transparent huge pages, the first word of a block can bring in 2 MiB.
    assert sum(resident(snapshot).values()) < 48 * MIB


@both_allocators
def test_blocks_that_a_child_inherited_are_live_blocks(jemalloc):
    snapshot = take_steps(f"{LEAK} fork dump", preloaded(jemalloc)).snapshots[0]
    assert total(snapshot)["current_number_of_bytes_used"] == 0
    assert resident(snapshot)["live_blocks"] == pytest.approx(64_000_000, rel=0.06)


def test_blocks_that_bypass_the_library_are_not_called_unused():
    snapshot = take_steps(LEAK, {**preloaded(), "LD_PRELOAD": f"{JEMALLOC} {LIBRARY}"}).last
    assert "put libheapledger.so first" in snapshot["warnings"][0]
    assert resident(snapshot)["live_blocks"] == pytest.approx(64_000_000, rel=0.06)


@both_allocators
def test_parts_add_up_to_the_kernels_figure(jemalloc):
    # With so few blocks, glibc is asked for its figures too.
    steps = f"hold 16000 4000 thin 4 map 1 {8 * MIB} serve idle"
    with waiting(steps, preloaded(jemalloc)) as process:
        parts = wait_for(lambda: resident(json.loads(
            heapledger("report", "--format=json", process.pid).stdout)))
        resume(process)
        status = Path(f"/proc/{process.pid}/status").read_text()
    kernel_bytes = int(re.search(r"VmRSS:\s*(\d+) kB", status)[1]) * KIB
    assert sum(parts.values()) == pytest.approx(kernel_bytes, rel=0.02)


@both_allocators
def test_text_splits_resident_memory_and_marks_the_estimates(jemalloc):
    assert re.search(r"resident \S+ MiB \(RSS\), peak \S+ MiB ~15.\d MiB live blocks, \d+ KiB "
                     r"heapledger, ~[45]\d.\d MiB held unused by malloc, ~\S+ [KM]iB stacks, "
                     r"files, mmap \(", text_of(f"{FRAGMENT} dump", preloaded(jemalloc)))
    assert "held unused" not in text_of(f"{FRAGMENT} map 1 {32 * MIB} dump", preloaded(jemalloc))


@both_allocators
def test_the_library_does_not_take_a_mapping_for_untouched_blocks(jemalloc):
    parts = resident(last_snapshot(f"reserve 1 {200 * MIB} map 1 {150 * MIB}", jemalloc))
    assert parts["live_blocks"] is parts["allocator_unused"] is None
    assert 150 * MIB < parts["other"] < 170 * MIB


def test_only_the_program_itself_has_a_fragmented_glibc_heap_walked():
    snapshots = take_steps("hold 400000 130 thin 2 signal dump", preloaded()).snapshots
    assert [(one["reason"], allocator(one)["allocated"] is not None) for one in snapshots] == [
        ("signal", False), ("api", True), ("exit", False)]
