"""Starts the programs of this folder under the library, and scans them."""

import json
import re
import subprocess

from hosts import MIMALLOC, TCMALLOC
from support import BUILD, JEMALLOC, LIBRARY, SOURCE, heapledger, preloaded

ALLOCATORS = {"glibc": "", "jemalloc": JEMALLOC, "mimalloc": MIMALLOC, "tcmalloc": TCMALLOC}


class Program:
    """It prints "ready PID" when it can be scanned, and ends with its input."""

    def __init__(self, name, *words, allocator="glibc", before=(), **options):
        # At random addresses, a number on a stack now and then lies within a large block.
        command = [*before, "setarch", "-R", "env",
                   f"LD_PRELOAD={LIBRARY} {ALLOCATORS[allocator]}",
                   BUILD / "tests/scan" / name, *map(str, words)]
        self.process = subprocess.Popen(command, env={**preloaded(**options), "LD_PRELOAD": ""},
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.lines = []
        while (words := self.process.stdout.readline().split())[0] != "ready":
            self.lines.append(words)
        self.pid = int(words[1])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=30)

    def serve(self, requests):
        print(requests, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "served\n"


def marked_lines(source):
    """The numbers of the lines that end in a comment of one word, by that word."""
    lines = (SOURCE / "tests/scan" / source).read_text().splitlines()
    return {word: number for number, text in enumerate(lines, 1)
            for word in re.findall(r";\s+// (\w+)$", text)}


def roots(tables):
    return [one for one in tables["memory_holders"] if one["parent_id"] is None]


def check_sums(tables):
    """What holds for every scan that found all blocks."""
    scan, = tables["memory_scan"]
    assert scan["complete"] == 1 and 0 < scan["pause_seconds"] < 60, scan
    holders = tables["memory_holders"]
    for measure in "count", "bytes":
        found, lost = scan[f"found_{measure}"], scan[f"lost_{measure}"]
        assert sum(one[measure] for one in tables["memory_leaks"]) == lost
        assert sum(one[f"retained_{measure}"] for one in roots(tables)) == found - lost
        assert sum(one[measure] for one in tables["memory_types"]) == found
        retained = {one["holder_id"]: one[measure] for one in holders}
        for one in reversed(holders):
            assert retained[one["holder_id"]] == one[f"retained_{measure}"], one
            if one["parent_id"]:
                retained[one["parent_id"]] += retained[one["holder_id"]]
    assert sum(one["lost_bytes"] for one in tables["memory_types"]) == scan["lost_bytes"]


def scan(pid, *flags, command=heapledger):
    tables = json.loads(command("leaks", "--format=json", *flags, pid).stdout)["tables"]
    check_sums(tables)
    return tables
