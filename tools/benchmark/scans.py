"""What `heapledger leaks` costs the program, and the command itself."""

import json
import os
import subprocess
import time
from pathlib import Path

from harness import Bench, print_heading, print_row, with_spread

BLOCKS_IN_GIB = 6_000_000
MIB = 1 << 20


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def available_bytes() -> int:
    return int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) << 10


def scan(bench: Bench, pid: int) -> tuple[float, float, float]:
    """The pause in milliseconds, the whole time in seconds, and the command's peak RSS in MiB."""
    start = time.perf_counter()
    with subprocess.Popen([bench.build / "src/cli/heapledger", "leaks", "--format=json", str(pid)],
                          stdout=subprocess.PIPE) as command:
        assert command.stdout
        summary, = json.load(command.stdout)["tables"]["memory_scan"]
        usage = os.wait4(command.pid, 0)[2]
    if not summary["complete"] or not summary["lost_count"]:
        raise SystemExit(f"bench: the scan is wrong: {summary}")
    return summary["pause_seconds"] * 1000, time.perf_counter() - start, usage.ru_maxrss / 1024


def time_scans(bench: Bench) -> None:
    ours = bench.contenders(jemalloc=False)["output none"]
    print_heading("`leaks`", ["program's RSS", "pause", "whole answer", "command's RSS"])
    for gib in 0.1, 1, 10:
        name = f"{int(gib * BLOCKS_IN_GIB):,} blocks"
        if available_bytes() < 1.5 * gib * 1024 * MIB:
            print_row(name, ["too large for this machine", "", "", ""])
            continue
        with subprocess.Popen(ours.command([bench.program("holders"), int(gib * BLOCKS_IN_GIB)]),
                              env=ours.environ(), stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as program:
            assert program.stdout and program.stdout.readline() == b"ready\n"
            pauses, times, peaks = zip(*(scan(bench, program.pid) for _ in range(bench.rounds)))
            print_row(name, [f"{resident_bytes(program.pid) / MIB:,.0f} MiB",
                             with_spread(pauses, " ms"), with_spread(times, " s"),
                             f"{max(peaks):,.0f} MiB"])
