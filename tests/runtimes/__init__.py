"""What the tests of Python and other runtimes share.

Debian's Python is always tested. MORE_PYTHONS names further installations, separated by colons;
`tools/install-pythons` makes them.
"""

import json
import os
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from support import heapledger, preloaded, read_dumps, run

HERE = Path(__file__).parent
LIVE, ERROR = "current_number_of_bytes_used", "current_bytes_error"


@dataclass(frozen=True)
class Python:
    prefix: Path

    def __str__(self):
        return self.prefix.name

    @property
    def program(self):
        return self.prefix / "bin/python3"

    @cache
    def variable(self, name):
        code = f"import sysconfig; print(sysconfig.get_config_var({name!r}))"
        return run(self.program, "-c", code).stdout.strip()

    @property
    def minor(self):
        return int(self.variable("VERSION").split(".")[1])

    @property
    def is_free_threaded(self):
        return self.variable("Py_GIL_DISABLED") == "1"

    @property
    def library(self):
        return Path(self.variable("LIBDIR"), f"libpython{self.variable('LDVERSION')}.so.1.0")

    def dump(self, directory, *words, env={}, **options):
        """Runs a script, and returns the last dump of the process that ended last."""
        path = directory / "dump.json"
        path.unlink(missing_ok=True)
        run(self.program, *words, cwd=directory, env={**preloaded(output=path, **options), **env})
        return read_dumps(path)[-1]


DEBIAN = Python(Path("/usr"))
PYTHONS = [DEBIAN, *(Python(Path(one)) for one in os.environ.get("MORE_PYTHONS", "").split(":")
                     if one)]
each_python = pytest.mark.parametrize("python", PYTHONS, ids=str)
each_mode = pytest.mark.parametrize("mode", ["exact", "light"])


def frames_by_stack(snapshot):
    frames = defaultdict(list)
    for one in sorted(snapshot["tables"]["memory_stack_frames"], key=lambda one: one["depth"]):
        frames[one["stack_id"]].append(one)
    return frames


def frames_of_block(snapshot, size):
    """The frames of the stack that holds one block of this size."""
    [stack] = [one for one in snapshot["tables"]["memory_stacks"] if one[LIVE] == size]
    return frames_by_stack(snapshot)[stack["stack_id"]]


def in_python(frames):
    return [[one["function"], one["file"], one["line"]] for one in frames
            if one["runtime"] == "python"]


def bytes_by_line(snapshot, file, tables=("memory_stacks", "memory_objects")):
    """The live bytes and their error, by the innermost Python frame, if that is in the file."""
    frames, sums = frames_by_stack(snapshot), defaultdict(lambda: (0, 0))
    for stack in (one for table in tables for one in snapshot["tables"][table]):
        for _, name, line in in_python(frames[stack["stack_id"]])[:1]:
            if name.endswith(file):
                size, error = sums[line]
                sums[line] = size + stack[LIVE], (error ** 2 + stack[ERROR] ** 2) ** 0.5
    return sums


def line_of(source, comment):
    lines = (HERE / source).read_text().splitlines()
    [number] = [i for i, line in enumerate(lines, 1) if line.rstrip(" */").endswith(comment)]
    return number


def named(dump):
    return json.loads(heapledger("report", "--format=json", dump).stdout)
