"""Language runtimes and tools give the same result with the library as without it."""

import os
import re

import pytest

from programs import MIB, check_light, check_tables, event, live, peak, pool
from support import BUILD, SOURCE, check_relations, preloaded, read_dumps, row, run, total

pytestmark = [pytest.mark.slow,
              pytest.mark.parametrize("jemalloc", [False, True], ids=["glibc", "jemalloc"])]

HERE = SOURCE / "tests/programs"


@pytest.fixture
def compare(tmp_path, jemalloc):
    """Runs a command bare and preloaded. Returns its output, and each command's summaries."""
    def run_both(*words, in_light_mode=True, **variables):
        output = tmp_path / "dumps.json"
        results = []
        for name, env in (("bare", os.environ), ("counted", preloaded(jemalloc, output=output))):
            (tmp_path / name).mkdir()
            done = run(*words, env={**env, **variables}, cwd=tmp_path / name, timeout=600)
            results.append((done.stdout, done.stderr))
        assert results[0] == results[1]
        if os.environ["HEAPLEDGER_STACKS"] == "auto" and in_light_mode:
            (tmp_path / "light").mkdir()
            env = preloaded(jemalloc, output=tmp_path / "light.json", mode="light")
            light = run(*words, env={**env, **variables}, cwd=tmp_path / "light", timeout=600)
            assert (light.stdout, light.stderr) == results[0]
            check_light(read_dumps(tmp_path / "light.json"))
        summaries = {}
        for snapshot in read_dumps(output):
            check_relations(snapshot)
            summaries.setdefault(snapshot["command"], []).append(snapshot)
        return done.stdout, summaries

    return run_both


def test_python_with_threads_and_ctypes(compare, jemalloc):
    # It gives a block of jemalloc's to glibc's free, which only exact mode makes harmless.
    output, summaries = compare("/usr/bin/python3", HERE / "work.py", in_light_mode=not jemalloc)
    snapshot, = summaries["python3"]
    assert output.startswith("400 ")
    check_tables(snapshot)
    assert live(pool(snapshot, "leaker")) == pytest.approx(10 * MIB, abs=MIB / 10)
    assert pool(snapshot, "leaker")["orphan_bytes"] >= 10 * MIB
    assert pool(snapshot, "producer")["threads_exited"] == 4
    handoff = row(snapshot, "memory_handoffs", from_pool="producer", to_pool="main")
    assert handoff["bytes"] >= 400 * 100_000


def test_node_with_workers_and_its_thread_pool(compare):
    output, summaries = compare("node", HERE / "work.js")
    snapshot, = summaries["node"]
    assert re.fullmatch(r"([0-9a-f]{64}\n){3}", output)
    check_tables(snapshot)
    assert peak(total(snapshot)) > 32 * MIB
    assert len(snapshot["tables"]["memory_summary_by_pool"]) >= 3
    assert sum(one["count"] for one in snapshot["tables"]["memory_handoffs"]) > 100


def test_guile_whose_collector_reads_every_librarys_data(compare):
    output, summaries = compare("guile", "--no-auto-compile", "-c", """
        (usleep 200000)
        (display (length (map (lambda (i) (make-string 100 #\\x)) (iota 200000))))
        (gc)""")
    assert output == "200000"
    check_tables(*summaries["guile"])


def test_a_jvm_that_compiles_and_collects(compare):
    output, summaries = compare("java", "-Xmx128m", "-XX:-UsePerfData", HERE / "Work.java")
    snapshot, = summaries["java"]
    assert re.fullmatch(r"-?\d+\n", output)
    check_tables(snapshot, threads_may_be_exiting=True)  # the JVM does not join its own
    assert peak(event(snapshot, "libjvm.so")) > 32 * MIB
    assert pool(snapshot, "worker")["threads_exited"] == 4


def test_gdb_which_has_its_own_operator_new(compare):
    commands = ("set print address off", "break hold", "run hold 3 100 >/dev/null", "continue",
                "print bytes", "backtrace", "python print(gdb.parse_and_eval('bytes') * 2)")
    output, summaries = compare("gdb", "-nx", "-batch", *(f"-ex={one}" for one in commands),
                                BUILD / "tests/jemalloc/heap", DEBUGINFOD_URLS="")
    snapshot = max(summaries["gdb"], key=lambda one: total(one)["count_alloc"])
    assert "$1 = 100\n" in output and output.endswith("200\n")
    check_tables(snapshot)
    assert event(snapshot, "gdb")["count_alloc"] > 10_000


GIT_WORK = """
git init -q -b main .; cp -R "$0/src" "$0/tools" .; git add .; git commit -qm first
for file in src/*/*.c; do echo >>"$file"; done; git commit -qam second
git repack -adfq --threads=4; git fsck --strict; git clone -q --no-local . copy
git -C copy log --format=%H --shortstat; git -C copy grep --threads=4 -c malloc
"""


def test_git_packs_and_clones_with_threads(compare):
    identity = {f"GIT_{who}_{what}": value for who in ("AUTHOR", "COMMITTER") for what, value in
                {"NAME": "test", "EMAIL": "test@example.org", "DATE": "2026-01-01T00:00Z"}.items()}
    output, summaries = compare("sh", "-ec", GIT_WORK, SOURCE, **identity,
                                GIT_CONFIG_GLOBAL="/dev/null", GIT_CONFIG_NOSYSTEM="1")
    assert "src/preload/hooks/malloc.c:" in output and len(summaries["git"]) >= 10
    for snapshot in summaries["git"]:
        if total(snapshot)["count_alloc"]:
            check_tables(snapshot)
    assert any(one["threads_exited"] >= 4 for snapshot in summaries["git"]
               for one in snapshot["tables"]["memory_summary_by_pool"])


MAKEFILE = f"""
VPATH = {SOURCE}/src/base
CFLAGS = -O2 -fPIC -D_GNU_SOURCE -I{SOURCE}/src
base.so: $(patsubst %.c,%.o,$(notdir $(wildcard $(VPATH)/*.c))); gcc -shared -o $@ $^; sha256sum $@
"""


def test_a_parallel_make_builds_the_same_bytes(compare, tmp_path):
    (tmp_path / "Makefile").write_text(MAKEFILE)
    output, summaries = compare("make", "-s", "-j4", "-f", "../Makefile", "CC=gcc", MAKEFLAGS="")
    sources = len(list((SOURCE / "src/base").glob("*.c")))
    assert output.endswith("  base.so\n")
    assert [len(summaries[name]) for name in ("make", "cc1", "as", "ld")] == [
        1, sources, sources, 1]
    for snapshot in summaries["make"] + summaries["cc1"] + summaries["ld"]:
        check_tables(snapshot)
    assert min(peak(event(one, "cc1")) for one in summaries["cc1"]) > MIB
