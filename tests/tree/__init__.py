"""Drives the processes of family.c, and keeps the truth about their blocks."""

import json
import os
import signal
import socket
import subprocess
from collections import namedtuple
from pathlib import Path

from support import BUILD, check_relations, heapledger, preloaded, wait_for

MIB = 1 << 20
LIVE = "current_number_of_bytes_used"
FUNCTIONS = {"load": "load_block", "cache": "cache_block", "resize": "resize_block"}

Block = namedtuple("Block", "pool event function bytes")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def report(target, *flags, **arguments):
    snapshot = json.loads(heapledger("report", "--format=json", *flags, target, **arguments).stdout)
    check_relations(snapshot)
    return snapshot


def tree(target, **arguments):
    return report(target, "--tree", **arguments)


def processes(snapshot):
    rows = snapshot["tables"]["processes"]
    assert len({one["pid"] for one in rows}) == len(rows)
    return {one["pid"]: one for one in rows}


def states(snapshot):
    return {pid: one["state"] for pid, one in processes(snapshot).items()}


def held(one):
    return one[LIVE] + one["inherited_bytes"]


def stack_sum(snapshot, function, column, table="memory_stacks"):
    return sum(one[column] for one in snapshot["tables"][table] if one["function"] == function)


class Process:
    """`own` and `inherited` hold its blocks by slot."""

    def __init__(self, family, inherited):
        with family.listener.accept()[0] as connection:
            connection.settimeout(120)
            self.stream = connection.makefile("rw")
        self.family, self.pid = family, int(self.stream.readline())
        self.own, self.inherited = {}, inherited
        family.members.append(self)

    def order(self, where, verb, pool="main", event="data", slots=range(0), size=0):
        print(where, verb, pool, event, slots.start, len(slots), size, file=self.stream, flush=True)
        assert self.stream.readline() == "0\n"

    def use(self, verb, slots, size=0, where="main", pool="main", event="data"):
        """`where` is main, or a new thread that is "staying" or "leaving"."""
        self.order(where, verb, pool, event, slots, size)
        for slot in slots:
            self.own.pop(slot, None)
            self.inherited.pop(slot, None)
            if verb != "free":
                self.own[slot] = Block(pool, event, FUNCTIONS[verb], size)
        return self

    def touch(self):
        """Makes a child's ledger, and leaves no block."""
        return self.use("load", range(99_999, 100_000), 8).use("free", range(99_999, 100_000))

    def fork(self, verb="fork"):
        self.order("child", verb)
        return Process(self.family, {} if verb == "spawn" else {**self.inherited, **self.own})

    def exit(self):
        self.stream.close()
        wait_for(lambda: not is_running(self.pid))

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        self.exit()
        wait_for(lambda: report(self.pid)["reason"] == "dead")


class Family:
    def __init__(self, directory):
        self.path = directory / "socket"
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.settimeout(120)
        self.listener.bind(str(self.path))
        self.listener.listen()
        self.members, self.roots = [], []

    def start(self, **options):
        self.roots.append(subprocess.Popen([BUILD / "tests/tree/family", self.path],
                                           env=preloaded(**{"output": "none", **options})))
        return Process(self, {})

    def close(self):
        for member in self.members:
            member.stream.close()
        wait_for(lambda: not any(is_running(member.pid) for member in self.members))
        for root in self.roots:
            root.wait(120)
        self.listener.close()


def start_workers(family, count):
    """A master with 8 MiB, and workers that have inherited that and filled a cache of 2 MiB."""
    master = family.start().use("load", range(8), MIB)
    return master, [master.fork().use("cache", range(100, 164), MIB // 32) for _ in range(count)]


def start_leaking(process):
    """It leaks about 2 MiB a second until its next order."""
    process.order("none", "leak", size=4096)
