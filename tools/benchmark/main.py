"""Prints the tables of docs/performance.md."""

import argparse
import tempfile
from pathlib import Path

import attach
import calls
import corners
import gates
import programs
import python
import scans
import servers
import tree
from harness import Bench

SECTIONS = {
    "calls": calls.time_calls,
    "instructions": calls.count_instructions,
    "attach": attach.time_attached,
    "crowd": calls.time_crowd,
    "programs": programs.time_programs,
    "program-instructions": programs.count_instructions,
    "peers": programs.time_peers,
    "python": python.time_python,
    "peaks": programs.measure_peaks,
    "gates": gates.time_gates,
    "corners": corners.time_corners,
    "children": corners.time_children,
    "latency": corners.time_latency,
    "stall": corners.time_stall,
    "servers": servers.time_servers,
    "life": calls.time_life,
    "memory": calls.measure_memory,
    "readers": servers.time_readers,
    "tree": tree.time_tree,
    "scan": scans.time_scans,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=9, help="runs of each contender (9)")
    parser.add_argument("sections", nargs="*", metavar="SECTION",
                        help=f"any of {', '.join(SECTIONS)}; all by default")
    arguments = parser.parse_args()
    for name in set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section '{name}': choose from {', '.join(SECTIONS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    with tempfile.TemporaryDirectory(prefix="heapledger-bench.") as scratch:
        bench = Bench(arguments.build.resolve(), Path(scratch), arguments.rounds)
        for name in arguments.sections or SECTIONS:
            SECTIONS[name](bench)


if __name__ == "__main__":
    main()
