"""The costs that an average hides: many modules, mappings, deep stacks, slow calls and stalls."""

import shutil
import statistics
import subprocess
import time

from calls import ALLOCATORS, chosen
from harness import (Bench, Contender, cells, print_heading, print_row, printed_figure, run,
                     with_spread)

MODULES = 1000


def measure(bench: Bench, jemalloc: bool, columns: list[str], *load: object
            ) -> dict[str, list[float]]:
    return bench.alternate(chosen(bench, jemalloc, columns),
                           lambda one: printed_figure(one, bench.program("corners"), *load))


def time_corners(bench: Bench) -> None:
    copies = bench.scratch / "modules"
    copies.mkdir(exist_ok=True)
    for number in range(MODULES):
        shutil.copy(bench.program("libmodule0.so"), copies / f"{number}.so")
    loads: dict[str, tuple[object, ...]] = {
        **{f"a malloc and a free, {count} modules in turn": ("modules", count, copies)
           for count in (4, 60, 70, MODULES)},
        **{f"the same, run-time code in {pages}": ("generated", count)
           for count, pages in ((1, "one page"), (2, "two pages"))},
        **{f"a change of account and a block, after {count} modules": ("account", count, copies)
           for count in (5, MODULES)},
        **{f"an mmap and a munmap, beside {count:,} mappings": ("mapping", count)
           for count in (0, 60_000)},
        "an mmap and a munmap, in a program with a signal handler": ("handled", 0),
    }
    columns = ["bare", "heapledger", "stacks all"]
    print_heading("nanoseconds, over glibc", columns)
    for name, load in loads.items():
        figures = measure(bench, False, columns, *load)
        print_row(name, [with_spread(figures[column], "") for column in columns])

    columns = ["bare", "heapledger"]
    print_heading("a realloc by one page, up to 16 MiB", columns)
    for allocator, jemalloc in ALLOCATORS.items():
        print_row(allocator, cells(measure(bench, jemalloc, columns, "growth", 16), columns, " ns"))

    shallow, deep = (statistics.median(measure(bench, False, ["stacks all"], "deep", frames)
                                       ["stacks all"]) for frames in (0, 100))
    print_heading("the cost of a walk", ["nanoseconds"])
    print_row("a malloc and a free, 5 frames deep", [f"{shallow:.0f}"])
    print_row("each further frame", [f"{(deep - shallow) / 100:.1f}"])


def time_children(bench: Bench) -> None:
    loads: dict[str, tuple[object, ...]] = {
        "fork, one malloc and exec, beside 20,000 mappings": ("child", 20_000),
        "the same, beside a full table of stacks": ("stacks", 17),
        "dlopen and dlclose, beside 10,000 idle threads":
            ("unload", 10_000, bench.program("libmodule0.so")),
    }
    columns = ["bare", "heapledger", "stacks all"]
    print_heading("in a large process", columns)
    for name, load in loads.items():
        figures = bench.alternate(
            chosen(bench, False, columns),
            lambda one: printed_figure(one, bench.program("corners"), *load) / 1000, share=1 / 3)
        print_row(name, cells(figures, columns, " µs"))


def time_latency(bench: Bench) -> None:
    columns = ["bare", "heapledger", "light", "jemalloc prof"]
    loads = {"median": ("warm", 2), "99.9th percentile": ("warm", 1000),
             "99.9th percentile, in new pages": ("latency", 1000)}
    print_heading("nanoseconds for one call, with the clock's own", columns)
    for allocator, jemalloc in ALLOCATORS.items():
        for name, load in loads.items():
            figures = measure(bench, jemalloc, columns, *load)
            print_row(f"{allocator}, {name}",
                      [with_spread(figures[one], "") if one in figures else "" for one in columns])


def stall_under(bench: Bench, contender: Contender, views: list[list[str]]) -> list[str]:
    with subprocess.Popen([bench.program("stall")], env=contender.environ(), text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as host:
        assert host.stdout and host.stdout.readline() == "ready\n"
        for view in views:
            run(Contender("command"), bench.build / "src/cli/heapledger",
                *(word.replace("PID", str(host.pid)) for word in view))
        longest_ns, exit_ns = map(float, host.communicate()[0].split())
    return [f"{longest_ns / 1e6:.2f} ms", f"{(time.monotonic_ns() - exit_ns) / 1e6:.0f} ms"]


def time_stall(bench: Bench) -> None:
    bare, ours = chosen(bench, False, ["bare", "heapledger"])
    defaults = [["report", "PID"], ["explain", "PID"], ["metrics"],
                ["sql", "PID", "select * from malloc_stats_summary, memory_resident"]]
    print_heading("a glibc heap with 5 million free chunks", ["longest call", "exit"])
    print_row("bare", stall_under(bench, bare, []))
    print_row("`report`, `explain`, `metrics` and `sql`", stall_under(bench, ours, defaults))
    print_row("`report --sample`", stall_under(bench, ours, [["report", "--sample", "PID"]]))
