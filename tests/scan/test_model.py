"""The scan of a random graph agrees with a model that knows the graph, block for block."""

import fcntl
import os
from collections import Counter
from pathlib import Path

import pytest

from scan import ALLOCATORS, Program, scan
from support import wait_for

ROOT_KINDS = 14


def reachable(links, starts):
    seen, pending = set(), list(starts)
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += links[node]
    return seen


def model(lines):
    """The blocks and bytes of each kind of leak, by the definitions and not by a quick method."""
    sizes = [int(line[1]) for line in lines if line[0] == "node"]
    links = [set() for _ in sizes]
    for _, source, target in (line for line in lines if line[0] == "link"):
        links[int(source)] |= {int(target)} - {int(source)}
    roots = [int(line[2]) for line in lines if line[0] == "root"]
    assert len(roots) == ROOT_KINDS
    lost = set(range(len(sizes))) - reachable(links, roots)
    links = [targets & lost for targets in links]
    reach = {node: reachable(links, links[node]) for node in lost}
    totals = Counter()
    for node in lost:
        above = {other for other in lost if node in reach[other]}
        kind = "direct" if not above else "cycle" if above <= reach[node] else "indirect"
        totals.update({(kind, "count"): 1, (kind, "bytes"): sizes[node]})
    return totals


def check_graph(seed, *words, **options):
    with Program("graph", seed, 900, *words, **options) as program:
        tables = scan(program.pid)
    summary, = tables["memory_scan"]
    assert (summary["found_count"], summary["found_bytes"]) == (
        summary["expected_count"], summary["expected_bytes"])
    totals = Counter()
    for one in tables["memory_leaks"]:
        totals.update({(one["kind"], "count"): one["count"], (one["kind"], "bytes"): one["bytes"]})
    expected = model(program.lines)
    assert expected["direct", "count"] > 50 and totals == expected
    return tables


@pytest.mark.parametrize("seed, stacks", enumerate(["auto", "all", "off", "auto"]))
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_exactly_the_lost_blocks_are_called_lost(allocator, stacks, seed):
    leaks = check_graph(seed + 10 * list(ALLOCATORS).index(allocator), allocator=allocator,
                        stacks=stacks)["memory_leaks"]
    if stacks == "all":
        assert {(one["function"], one["estimated"]) for one in leaks} <= {
            ("make_node", 0), ("make_nodes", 0)}
    if stacks == "off":
        assert {(one["stack_id"], one["event_name"]) for one in leaks} == {(None, "memory/graph")}


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_blocks_inherited_over_two_forks_are_found_with_their_stacks(allocator):
    leaks = check_graph(7, "fork", allocator=allocator, stacks="all")["memory_leaks"]
    assert {one["function"] for one in leaks if one["bytes"]} == {"make_node"}
    assert {one["event_name"] for one in leaks} == {"memory/graph"}


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_pointer_in_the_spare_bytes_of_a_block_holds(allocator):
    check_graph(8, "usable", allocator=allocator)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_without_recorded_mappings_no_held_block_is_called_lost(allocator):
    with Program("graph", 9, 900, allocator=allocator, mappings="off") as program:
        summary, = scan(program.pid)["memory_scan"]
    expected = model(program.lines)
    assert summary["found_count"] == summary["expected_count"]
    assert 0 < summary["lost_count"] <= sum(
        expected[kind, "count"] for kind in ("direct", "indirect", "cycle"))


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_nothing_is_lost_while_threads_are_in_the_middle_of_calls(allocator):
    with Program("churn", allocator=allocator) as program:
        summaries = [scan(program.pid)["memory_scan"][0] for _ in range(6)]
    assert [one["lost_count"] for one in summaries] == [0] * 6


def scan_when_asleep(pid):
    wait_for(lambda: Path(f"/proc/{pid}/stat").read_text().split()[2] == "S", 10)
    summary, = scan(pid)["memory_scan"]
    assert summary["found_count"] < summary["expected_count"], "the array has its header"
    return summary


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_nothing_is_lost_while_a_realloc_is_in_a_dump(allocator, tmp_path):
    os.mkfifo(output := tmp_path / "output")
    with open(output, "r+b", buffering=0) as pipe:
        filler = pipe.write(bytes(fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)))
        with Program("mid_realloc", allocator=allocator, dump_above="4M", output=output) as program:
            try:
                assert scan_when_asleep(program.pid)["lost_count"] == 0
            finally:
                pipe.read(filler)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_nothing_is_lost_while_a_realloc_is_in_a_signal_handler(allocator):
    with Program("mid_realloc", "fault", allocator=allocator) as program:
        assert scan_when_asleep(program.pid)["lost_count"] == 0


def test_nothing_is_lost_whose_pointer_changes_in_large_shared_memory():
    with Program("churn", "shared") as program:
        summaries = [scan(program.pid)["memory_scan"][0] for _ in range(4)]
    assert [one["lost_count"] for one in summaries] == [0] * 4
