"""What the tests of mappings and of resident memory share."""

import json
import os
import re
import select
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from pytest import approx

from support import BUILD, preloaded, run, total

HERE = BUILD / "tests/mappings"
MIB = 1 << 20
PARTS = ["heap blocks", "heap unused", "mappings", "thread stacks", "files", "heapledger", "other"]


def mib(count, within=1):
    return approx(count * MIB, abs=within * MIB)


def kernel_bytes(pid, name, file="status"):
    text = Path(f"/proc/{pid}/{file}").read_text()
    return int(re.search(rf"^{name}:\s+(\d+) kB", text, re.MULTILINE)[1]) * 1024


class Reading:
    """What the program `probe` says of a process."""

    def __init__(self, target, *mode, **arguments):
        self.text, rest = run(HERE / "probe", target, *mode, **arguments).stdout.splitlines()
        self.snapshot, self.rest = json.loads(self.text), json.loads(rest)
        self.tables, self.total = self.snapshot["tables"], total(self.snapshot)
        self.parts = {one["part"]: one["bytes"] for one in self.tables["memory_resident"]}
        self.mappings = self.tables["memory_mappings"]


def read_at_rest(pid, *mode):
    """Also checks what holds for every process that does nothing."""
    reading = Reading(pid, *mode)
    assert list(reading.parts) == PARTS
    known = [one for one in reading.parts.values() if one is not None]
    assert min(known) >= 0
    assert sum(known) == reading.total["resident_bytes"] == mib(kernel_bytes(pid, "VmRSS") / MIB)
    assert sum(one or 0 for one in reading.rest["folded"].values()) == sum(known)
    assert sum(one["resident_bytes"] for one in reading.mappings) == (
        reading.parts["mappings"] or 0)
    return reading


class Program:
    def __init__(self, process):
        self.process, self.pid = process, process.pid

    def line(self):
        assert select.select([self.process.stdout], [], [], 60)[0], "the program hangs"
        line = self.process.stdout.readline().decode()
        assert line, self.process.stderr.read()
        return line.strip()

    def until_ready(self):
        return list(iter(self.line, "ready"))

    def resume(self):
        self.process.stdin.write(b"\n")

    def do(self, *words):
        """For `mapper`."""
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n")
        self.pid = int(self.line())

    def finish(self):
        """Returns what it wrote to stderr."""
        errors = self.process.communicate(timeout=60)[1].decode()
        assert self.process.returncode == 0, errors
        return errors


@contextmanager
def started(*words, env):
    pipe = subprocess.PIPE
    with subprocess.Popen(list(map(str, words)), env=env, stdin=pipe, stdout=pipe, stderr=pipe,
                          bufsize=0, start_new_session=True) as process:
        try:
            yield Program(process)
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def mapper(env=None, **options):
    with started(HERE / "mapper", env=env or preloaded(**options)) as program:
        program.line()
        yield program
