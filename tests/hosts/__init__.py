"""Plays a scene of a host program (see host.h) without the library and with it."""

import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from stack_sums import check_stack_sums
from support import (BUILD, JEMALLOC, SOURCE, check_relations, heapledger, is_at_rest, preloaded,
                     read_dumps, row, run)

HOSTS = BUILD / "tests/hosts"
BY_EVENT = "memory_summary_global_by_event_name"
MIMALLOC = "libmimalloc.so.2"
TCMALLOC = "libtcmalloc_minimal.so.4"


def figures(one):
    """A row's blocks allocated, bytes allocated and bytes live."""
    return one["count_alloc"], one["sum_number_of_bytes_alloc"], live(one)


def live(one):
    return one["current_number_of_bytes_used"]


def event(snapshot, module):
    return row(snapshot, BY_EVENT, event_name=f"memory/{module}")


def pool(snapshot, name):
    return row(snapshot, "memory_summary_by_pool", pool=name)


def variable(snapshot, name):
    return row(snapshot, "variables", variable_name=name)["value"]


def documented_table(heading):
    """The cells of the table under a heading of docs/compatibility.md."""
    text = (SOURCE / "docs/compatibility.md").read_text()
    section = text.split(f"# {heading}\n")[1].split("\n#")[0]
    lines = [line for line in section.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]


@dataclass
class Outcome:
    host: str
    stdout: str
    stderr: str  # but for the summaries
    dumps: list

    @property
    def last(self):
        return self.dumps[-1]

    @property
    def tally(self):
        """The blocks and bytes that the host says it asked for."""
        word, count, size = self.stdout.splitlines()[-1].split()
        assert word == "ok"
        return int(count), int(size)

    def own(self, snapshot=None):
        """The row of the calls that the host made itself."""
        return event(snapshot or self.last, self.host)

    def check(self, kept=0):
        """The last summary has exactly the host's tally, this many bytes live, and no warning."""
        assert self.tally[0] > 0
        assert figures(self.own()) == (*self.tally, kept)
        assert self.last["warnings"] == []
        check_relations(self.last, at_rest=True)
        check_stack_sums(self.last)
        return self

    def check_warning(self, *phrases):
        [warning] = self.last["warnings"]
        assert all(phrase in warning for phrase in phrases), warning

    def add_dead_ledger(self, directory):
        """For a host that ended without a summary."""
        [path] = directory.iterdir()
        self.dumps.append(json.loads(heapledger("report", path, "--format", "json").stdout))
        check_relations(self.last)
        assert self.last["reason"] == "dead"
        return self


def dumps_of(done, path):
    return read_dumps(path) + [json.loads(line) for line in done.stderr.splitlines()
                               if line.startswith("{")]


def play_light(start, env, plain):
    """Returns the dumps. It leaves no file where the test looks for those of exact mode."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o1777)
        path = Path(directory, "dumps.json")
        env = {name: value for name, value in env.items()
               if name not in ("HEAPLEDGER_STACKS", "HEAPLEDGER_PRECISION")}
        done = start({**env, "HEAPLEDGER_MODE": "light", "HEAPLEDGER_OUTPUT": str(path),
                      "HEAPLEDGER_FORMAT": "json", "HEAPLEDGER_DIR": f"{directory}/ledgers"})
        dumps = dumps_of(done, path)
    assert done.stdout == plain.stdout
    for snapshot in dumps:
        assert variable(snapshot, "mode") == "light"
        check_relations(snapshot, at_rest=False)
    return dumps


@dataclass
class Stage:
    directory: Path
    jemalloc: bool

    def play(self, host, *words, status=0, wrapper=(), plain_preload=None, preload=None,
             complains=False, at_rest=None, in_light_mode=True, **options):
        """Checks that the library changes neither the output nor the exit status.

        `wrapper` is a command that starts the host, and is not preloaded itself. `plain_preload`
        is for scenes that the allocator alone does not survive. `complains` allows lines of the
        library's on stderr. `at_rest` is as for check_relations. `options` are the library's.
        The run of a test with a stack for every block adds one in light mode, unless
        `in_light_mode` is false or the scene needs the library to survive.
        """
        path = self.directory / "dumps.json"
        path.unlink(missing_ok=True)
        env = preloaded(self.jemalloc, **{"output": path, "format": "json", **options})
        usual_preload = env.pop("LD_PRELOAD")
        if plain_preload is None:
            plain_preload = JEMALLOC if self.jemalloc else ""

        def start(libraries, env):
            done = run(*wrapper, "env", f"LD_PRELOAD={libraries}", HOSTS / host, *words, env=env,
                       status=None, cwd=self.directory, timeout=60)
            assert done.returncode == status, (libraries, done.stdout, done.stderr)
            return done

        plain = start(plain_preload, os.environ)
        is_light_too = in_light_mode and os.environ["HEAPLEDGER_STACKS"] == "all" and (
            plain_preload or not self.jemalloc)
        light_dumps = is_light_too and play_light(
            lambda env: start(preload or usual_preload, env), env, plain)
        done = start(preload or usual_preload, env)
        lines = done.stderr.splitlines(keepends=True)
        dumps = dumps_of(done, path)
        assert light_dumps or not dumps or not is_light_too
        stderr = "".join(line for line in lines if not line.startswith("{"))
        assert done.stdout == plain.stdout
        assert complains or stderr == plain.stderr
        for snapshot in dumps:
            check_relations(snapshot, at_rest)
            if is_at_rest(snapshot) if at_rest is None else at_rest:
                check_stack_sums(snapshot)
        return Outcome(Path(host).name, done.stdout, stderr, dumps)
