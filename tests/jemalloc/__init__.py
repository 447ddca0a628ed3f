"""Drives heap.c, and reads what the allocator's tables and the real jeprof say."""

import json
import re
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

from support import BUILD, JEMALLOC, LIBRARY, check_relations, preloaded, run

PROGRAMS = BUILD / "tests/jemalloc"
HEAP = PROGRAMS / "heap"
LEAN_PRELOAD = f"{LIBRARY} {PROGRAMS / 'liblean.so'} {JEMALLOC}"
INEXACT_PRELOAD = f"{LIBRARY} {PROGRAMS / 'libinexact.so'} {JEMALLOC}"
KIB = 1 << 10
MIB = 1 << 20


def profiling(directory, configuration="prof:true", **options):
    """An environment in which jemalloc writes its profiles to `directory`."""
    return {**preloaded(jemalloc=True, profile_dir=directory, **options),
            "MALLOC_CONF": configuration}


@dataclass
class Outcome:
    answers: list  # (result, message) for each call of the profiling API
    snapshots: list

    @property
    def last(self):
        return self.snapshots[-1]


def take_steps(steps, env, program=HEAP, **arguments):
    done = run(program, *steps.split(), env={**env, "HEAPLEDGER_FORMAT": "json"}, **arguments)
    snapshots = [json.loads(line) for line in done.stderr.splitlines()]
    for snapshot in snapshots:
        check_relations(snapshot)
    answers = [line.split(" ", 1) for line in done.stdout.splitlines()]
    return Outcome([(int(result), message) for result, message in answers], snapshots)


def text_of(steps, env):
    """The text summaries, with their lines joined so that wrapping does not matter."""
    return " ".join(run(HEAP, *steps.split(), env=env).stderr.split())


@contextmanager
def waiting(steps, env):
    """The program at its first `idle` or `serve`."""
    with subprocess.Popen([HEAP, *steps.split()], env={**env, "HEAPLEDGER_OUTPUT": "none"},
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            assert process.stdout.readline() == b"0 waiting\n"
            yield process
        finally:
            process.kill()


def resume(process):
    """Lets it go on to its next `idle` or `serve`."""
    process.stdin.write(b"\n")
    assert process.stdout.readline() == b"0 waiting\n"


def allocator(snapshot):
    summary, = snapshot["tables"]["malloc_stats_summary"]
    return summary


def classes(snapshot):
    return {one["type"]: one for one in snapshot["tables"]["malloc_stats"]}


def resident(snapshot):
    return {one["part"]: one["bytes"] for one in snapshot["tables"]["memory_resident"]}


def variables(snapshot):
    return {one["variable_name"]: one["value"] for one in snapshot["tables"]["variables"]}


def profiles(snapshot):
    return [one["path"] for one in snapshot["tables"]["heap_profiles"]]


def jeprof_text(program, profile):
    """Each function's own bytes, and those with all that it calls."""
    text = run("jeprof", "--text", "--show_bytes", program, profile).stdout
    own, with_callees = {}, {}
    for first, second, name in re.findall(r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+% (.+)$", text, re.M):
        name = name.removesuffix(" (inline)")
        own[name] = own.get(name, 0) + int(first)
        with_callees[name] = max(with_callees.get(name, 0), int(second))
    return own, with_callees


def jeprof_drawing(program, profile):
    """The call graph, as Graphviz renders it in SVG."""
    return run("dot", "-Tsvg", input=run("jeprof", "--dot", program, profile).stdout).stdout
