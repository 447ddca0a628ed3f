"""What a child of fork knows of the blocks that it was born with."""

import random

import pytest

from support import total
from tree import FUNCTIONS, LIVE, report, stack_sum

POOLS, EVENTS = ("red", "green", "blue"), ("index", "rows")


def figures(blocks):
    return len(blocks), sum(block.bytes for block in blocks)


def check_rows(process, snapshot):
    for table, column, field, names in (
            ("memory_summary_by_pool", "pool", "pool", POOLS),
            ("memory_summary_global_by_event_name", "event_name", "event", EVENTS)):
        rows = snapshot["tables"][table]
        for name in names:
            found = [one for one in rows if one[column].split("/")[-1] == name]
            for blocks, columns in ((process.inherited, ("inherited_count", "inherited_bytes")),
                                    (process.own, ("current_count_used", LIVE))):
                expected = figures([b for b in blocks.values() if getattr(b, field) == name])
                assert tuple(sum(one[c] for one in found) for c in columns) == expected, name
        assert sum(one["inherited_bytes"] for one in rows) == total(snapshot)["inherited_bytes"]


def check_exactly(process):
    snapshot = report(process.pid, "--no-sample")
    check_rows(process, snapshot)
    for function in FUNCTIONS.values():
        expected = figures([b for b in process.inherited.values() if b.function == function])[1]
        assert stack_sum(snapshot, function, "inherited_bytes") == expected, function


def churn(process, chance, steps):
    """Blocks of all threads, which are freed and resized by all threads, in runs of slots."""
    for _ in range(steps):
        first = chance.randrange(2000)
        taken = first in process.own or first in process.inherited
        slots = range(first, first + 1)
        for _ in range(chance.randrange(200)):
            if (slots.stop in process.own or slots.stop in process.inherited) == taken:
                slots = range(first, slots.stop + 1)
        process.use(chance.choice(("free", "resize") if taken else ("load", "cache")), slots,
                    chance.choice((1, 24, 100, 1000, 4096, 5000, 70_000)),
                    chance.choice(("main", "main", "staying", "leaving")),
                    chance.choice(POOLS), chance.choice(EVENTS))


@pytest.mark.parametrize("jemalloc", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_inheritance_is_exact_over_generations_whose_parents_exit(family, seed, jemalloc):
    chance, process = random.Random(seed), family.start(stacks="all", jemalloc=jemalloc)
    churn(process, chance, 40)
    for _ in range(5):
        parent, process = process, process.fork().touch()
        assert process.inherited
        check_exactly(process)
        churn(parent, chance, 5)
        parent.exit()
        churn(process, chance, 15)
        check_exactly(process)


@pytest.mark.parametrize("stacks", ["all", "off"])
def test_frees_that_wait_in_another_thread_at_the_fork_are_not_inherited(family, stacks):
    parent = family.start(stacks=stacks).use("load", range(20_000), 40, pool="red")
    parent.use("free", range(15_003), where="staying")
    child = parent.fork().touch()
    check_rows(child, report(child.pid))
    child.use("free", range(15_003, 20_000))
    check_rows(child, report(child.pid))


def test_realloc_turns_an_inherited_block_into_the_childs_own(family):
    child = family.start(stacks="all").use("load", range(100), 1000, pool="red").fork()
    child.use("resize", range(30), 10, pool="green").use("resize", range(30, 60), 300_000)
    check_exactly(child)
    assert total(report(child.pid))["inherited_free_bytes"] == 60_000


def test_claimed_blocks_are_inherited_in_the_pool_that_claimed_them(family):
    parent = family.start().use("load", range(100), 1000, where="leaving", pool="red", event="rows")
    parent.order("main", "claim", "green", slots=range(60))
    for slot in range(60):
        parent.own[slot] = parent.own[slot]._replace(pool="green")
    child = parent.use("free", range(10)).fork().touch()
    check_rows(child, report(child.pid))
    check_rows(child.use("free", range(10, 80)), report(child.pid))


def test_inheritance_passes_through_a_child_that_only_forks(family):
    first = family.start(stacks="all").use("load", range(100), 1000, pool="red")
    second = first.fork()
    third = second.fork()
    first.exit()
    second.exit()
    check_exactly(third.use("free", range(25)))


def test_sampled_stacks_are_inherited_within_their_error(family):
    parent = family.start(stacks="16K").use("load", range(40_000), 500, pool="red")
    parent.use("cache", range(40_000, 50_000), 3000, where="leaving", pool="green")
    before, child = report(parent.pid), parent.fork().touch()
    for function in "load_block", "cache_block":
        assert (stack_sum(report(child.pid), function, "inherited_bytes")
                == stack_sum(before, function, LIVE) > 0)
    last = child.use("free", range(20_000)).fork().use("free", range(40_000, 50_000))
    after = report(last.pid)
    check_rows(last, after)
    assert stack_sum(after, "cache_block", "inherited_bytes") == 0
    # The error of half of the blocks is 0.7 of this one, so the bound is over five deviations.
    assert (abs(stack_sum(after, "load_block", "inherited_bytes") - 20_000 * 500)
            < 2 * stack_sum(before, "load_block", "current_bytes_error"))


def test_forks_of_one_parent_do_not_all_sample_the_same_block(family):
    """Each block is sampled with a chance of a half. A tree's error needs independent draws."""
    parent = family.start(stacks="1M").touch()
    children = [parent.fork().touch().use("cache", range(1), 726_817) for _ in range(24)]
    assert {stack_sum(report(child.pid, "--no-sample"), "cache_block", "samples")
            for child in children} == {0, 1}


def test_a_child_of_fork_without_handlers_does_not_know_and_nor_do_its_children(family):
    child = family.start().use("load", range(100), 1000).fork("_Fork").touch()
    for process in child, child.fork().touch():
        snapshot = report(process.pid)
        for one in total(snapshot), *snapshot["tables"]["memory_summary_by_pool"]:
            assert (one["inherited_count"], one["inherited_bytes"]) == (None, None)


def test_a_new_program_has_inherited_nothing(family):
    child = family.start().use("load", range(100), 1000).fork("spawn")
    assert total(report(child.pid))["inherited_bytes"] == 0
