"""The cost of single calls, of starting things, and in memory."""

import re
import statistics
from collections.abc import Sequence
from functools import partial

from harness import (Bench, Contender, cells, print_heading, print_row, printed_figure, ratios,
                     run, with_spread)

PAIRS = 1_000_000
ALLOCATORS = {"glibc": False, "jemalloc": True}
LOADS = {
    "one thread": ("churn", "one"),
    "two threads": ("churn", "two"),
    "handoff": ("churn", "handoff"),
    "four modules": ("churn", "modules"),
    "new and delete": ("churn-new",),
    "realloc growth": ("churn", "realloc"),
    "heap built and dropped": ("churn", "sweep"),
    "larson": ("shapes", "larson"),
    "xmalloc": ("shapes", "xmalloc"),
    "mstress": ("shapes", "mstress"),
}


def chosen(bench: Bench, jemalloc: bool, columns: Sequence[str]) -> list[Contender]:
    return [one for name, one in bench.contenders(jemalloc).items() if name in columns]


def churn(bench: Bench, load: Sequence[str], contender: Contender) -> float:
    return printed_figure(contender, bench.program(load[0]), *load[1:],
                          PAIRS // contender.slowness)


def time_calls(bench: Bench) -> None:
    """Many short runs, since a machine's speed changes from second to second."""
    close = ["bare", "header only", "heapledger", "light", "jemalloc prof"]
    far = ["stacks all", "precision peak", "precision 0", "memusage", "heaptrack"]
    print_heading("time for a malloc and a free", close + far)
    for allocator, jemalloc in ALLOCATORS.items():
        for name, load in LOADS.items():
            measure = partial(churn, bench, load)
            quick = bench.alternate(chosen(bench, jemalloc, close), measure, share=3)
            slow = bench.alternate(chosen(bench, jemalloc, ["bare", *far]), measure, share=1 / 3)
            print_row(f"{allocator}, {name}", cells(quick, close, " ns") + cells(slow, far, ""))


def time_crowd(bench: Bench) -> None:
    columns = ["bare", "heapledger"]
    print_heading("time for a call, 1,000 threads against 2", columns)

    def crowding(contender: Contender) -> float:
        many, two = (printed_figure(contender, bench.program("churn"), mode, 10 * PAIRS)
                     for mode in ("crowd", "two"))
        return many / two

    for allocator, jemalloc in ALLOCATORS.items():
        figures = bench.alternate(chosen(bench, jemalloc, columns), crowding)
        print_row(allocator, [with_spread(figures[name]) for name in columns])


def instructions(bench: Bench, contender: Contender, *words: object) -> int:
    """The period adapts by the clock, so it is fixed at what a busy program reaches."""
    counts = bench.scratch / "callgrind.out"
    # Through env, so that valgrind's own launcher is not under the preload.
    settings = [f"{name}={value}"
                for name, value in {"HEAPLEDGER_STACKS": "1M", **contender.environment}.items()]
    run(Contender(contender.name), "valgrind", "--tool=callgrind", "--trace-children=yes",
        f"--callgrind-out-file={counts}", "env", *settings, *words)
    total = re.search(r"^(?:summary|totals): (\d+)", counts.read_text(), re.MULTILINE)
    assert total
    return int(total[1])


def count_instructions(bench: Bench) -> None:
    columns = ["bare", "header only", "heapledger", "light", "stacks all", "memusage",
               "jemalloc prof"]
    pairs = 100_000
    print_heading("instructions for a malloc and a free", columns)
    for allocator, jemalloc in ALLOCATORS.items():
        for name in ("one thread", "four modules"):
            # The difference of two lengths leaves out the start and the exit.
            words = (bench.program(LOADS[name][0]), *LOADS[name][1:])
            counts = {one.name: (instructions(bench, one, *words, 2 * pairs)
                                 - instructions(bench, one, *words, pairs)) / pairs
                      for one in chosen(bench, jemalloc, columns)}
            print_row(f"{allocator}, {name}",
                      [f"{counts[column]:.0f}" if column in counts else "" for column in columns])


def time_life(bench: Bench) -> None:
    columns = ["bare", "header only", "heapledger", "output none", "light"]
    loads = {"start and exit of a process": ("start", 30), "fork and exec": ("fork", 30),
             "create and join a thread": ("thread", 500)}
    print_heading("time to start things", columns)
    for allocator, jemalloc in ALLOCATORS.items():
        for name, load in loads.items():
            figures = bench.alternate(
                chosen(bench, jemalloc, columns),
                lambda contender: printed_figure(contender, bench.program("life"), *load),
                share=3)
            print_row(f"{allocator}, {name}", cells(figures, columns, " µs"))


def measure_memory(bench: Bench) -> None:
    # What is held, as hold's arguments, and how many of the row's things that is.
    loads = {
        "a process": ((1, 1, 100, 0), 1),
        "a thread": ((2000, 1, 100, 0), 2000),
        "a block of 16 bytes": ((1, 2_000_000, 16, 0), 2_000_000),
        "a block of 100 bytes": ((1, 1_000_000, 100, 0), 1_000_000),
        "a block of 256 bytes": ((1, 500_000, 256, 0), 500_000),
        "a block of 1 KiB": ((1, 200_000, 1024, 0), 200_000),
        "a block of 2 KiB": ((1, 100_000, 2048, 0), 100_000),
        "a block of 4 KiB": ((1, 50_000, 4096, 0), 50_000),
        "a block of 64 KiB": ((1, 4000, 65536, 0), 4000),
        "a page-aligned page": ((1, 50_000, 4096, 4096), 50_000),
    }
    print_heading("resident bytes added", list(ALLOCATORS))
    for name, (load, units) in loads.items():
        row = []
        for jemalloc in ALLOCATORS.values():
            figures = bench.alternate(
                chosen(bench, jemalloc, ["bare", "heapledger"]),
                lambda contender: printed_figure(contender, bench.program("hold"), *load),
                share=1 / 3)
            bare, ours = figures["bare"], figures["heapledger"]
            added = (statistics.median(ours) - statistics.median(bare)) / units
            row.append(f"{added:,.0f} ({statistics.median(ratios(ours, bare)) - 1:+.0%})")
        print_row(name, row)
