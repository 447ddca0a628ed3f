"""What the commands tell a user of a process whose RSS is not its live heap."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from mappings import HERE, MIB, PARTS, Reading, kernel_bytes, mapper, mib, started
from support import COMMAND, LIBRARY, heapledger, preloaded, run, wait_for

GROWING_LIST = """
import sys
kept = [str(i) for i in range(2_500_000)]
print("ready", flush=True)
sys.stdin.read()
"""
UNITS = {"B": 1, "KiB": 1 << 10, "MiB": MIB}


def in_one_line(summary):
    lines = summary.splitlines()
    assert len(lines) <= 23, summary
    assert all(len(line) <= 80 or line.endswith(" --all") for line in lines), summary
    assert not re.search(r"\d\n +[KMG]?i?B\b", summary), summary
    return " ".join(summary.split())


def report(*words):
    return in_one_line(heapledger("report", *words).stdout)


def figure(text, name):
    number, unit = re.search(rf"([\d.]+) (\w*B) {name}", text).groups()
    return float(number) * UNITS[unit]


def query(pid, statement):
    return json.loads(heapledger("sql", "--format=json", pid, statement).stdout)


def resident_bytes_of_the_break(pid):
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    return sum(map(int, re.findall(r"\[heap\]\n(?:.*\n)*?Rss: +(\d+)", smaps))) * 1024


def test_a_mapping_is_not_taken_for_a_trimmed_heap_or_an_untouched_block():
    with mapper() as program:
        program.do("blocks", 200_000, 1000)
        program.do("thin", 100)
        program.do("trim")
        program.do("private", 150 * MIB, 150 * MIB)
        trimmed = report(program.pid)
        program.do("calloc", 200 * MIB, 0)
        untouched = report(program.pid)
        heap_bytes = resident_bytes_of_the_break(program.pid)
    for text in trimmed, untouched:
        assert re.search(r"UTC memory most is not live heap: about 1[56]\d MiB of 1[56]\d MiB"
                         r" resident; the most was mapped by map_private mapper.c:\d+ live", text)
        assert "150 MiB mappings" in text and "~1.92 MiB heap blocks" in text
        assert figure(text, "heap unused") == mib(heap_bytes / MIB - 1.92, 0.3)
        assert text.index("MAPPING") < text.index("STACK") and "PYTHONMALLOC" not in text


@pytest.mark.parametrize("ending", ["running", "killed", "exit"])
def test_a_python_list_of_small_objects_is_put_down_to_its_arenas(ending, monkeypatch):
    monkeypatch.delenv("PYTHONMALLOC", raising=False)
    words = [COMMAND, "run", "--dump-above=50M"] if ending == "exit" else []
    with started(*words, "python3", "-c", GROWING_LIST,
                 env=None if words else preloaded(dump_above="50M")) as program:
        program.until_ready()
        if ending == "killed":
            program.process.kill()
            program.process.wait()
        text = in_one_line(program.finish()) if ending == "exit" else report(program.pid)
    if ending == "exit":
        assert re.search(r"RSS reached 1\d\d MiB, .*; the most is Python's arenas live", text)
    else:
        assert re.search(r" objects ~1\d\d MiB more in Python's own arenas", text)
    assert re.search(r"<string>:3 < <module> main ~?1\d\d MiB", text) and "PYTHONMALLOC" not in text
    # A dead ledger's RSS can be an eighth behind.
    peak_mib = int(re.search(r"resident \S+ MiB \(RSS\), peak (\d+) MiB", text)[1])
    assert (145 if ending == "killed" else 170) < peak_mib < 200
    assert text.count("heapledger: ") == 1, "--dump-above counts only the heap"


def test_with_pythonmalloc_the_same_list_is_heap():
    env = {**preloaded(dump_above="50M"), "PYTHONMALLOC": "malloc"}
    text = run("python3", "-c", GROWING_LIST, env=env).stderr
    assert "] growing," in text and "most is not" not in text


def test_memory_that_no_mapping_covers_is_not_blamed_on_one(tmp_path):
    with mapper(output=tmp_path / "exit.json") as program:
        for _ in range(6):
            program.do("thread", 7 * MIB, 1)
        running = report(program.pid)
        program.finish()
    assert re.search(r"not live heap: .* resident; 42.\d MiB is thread stacks live", running)
    assert re.search(r"thread stacks: 42.\d MiB in deep \(6\)", running)
    assert re.search(r"RSS reached 4\S+ MiB, and the heap only \S+ KiB live",
                     report(tmp_path / "exit.json"))


def test_a_mapping_that_is_gone_at_exit_still_explains_the_peak(tmp_path):
    with mapper(output=tmp_path / "exit.json") as program:
        program.do("private", 100 * MIB, 100 * MIB)
        program.do("unmap", 100 * MIB)
        program.finish()
    assert re.search(r"RSS reached 10\d MiB, .* the most was mapped by map_private",
                     report(tmp_path / "exit.json"))


def test_a_program_whose_memory_is_heap_gets_no_such_lead():
    with mapper() as program:
        program.do("blocks", 60_000, 1000)
        program.do("reserve", 1 << 40)
        assert "UTC live 57.2 MiB" in report(program.pid)
        assert "UTC live 57.2 MiB" in in_one_line(program.finish())


@pytest.mark.parametrize("verb, cause, other_cause, finding", [
    ("thin", "between live blocks", "that jemalloc has yet to return", "fragmentation"),
    ("free", "that jemalloc has yet to return", "between live blocks", "unreturned")])
def test_pages_that_jemalloc_has_yet_to_return_are_called_so(verb, cause, other_cause, finding):
    with mapper({**preloaded(True), "MALLOC_CONF": "dirty_decay_ms:-1"}) as program:
        program.do("blocks", 100_000, 1000)
        program.do(verb, 4)
        assert "only fresh figures of jemalloc's tell which" in report(program.pid)
        program.do("malloc")
        text = report(program.pid)
        explanation = json.loads(heapledger("explain", "--format=json", program.pid).stdout)
    assert figure(text, cause) > 65 * MIB
    assert other_cause not in text or figure(text, other_cause) < 5 * MIB
    assert {one["kind"] for one in explanation["findings"]} & {"fragmentation", "unreturned"} == {
        finding}


def test_a_dead_ledger_says_when_its_rss_was_read_and_diff_does_not_go_back_in_time(tmp_path):
    with mapper() as program:
        program.do("private", 64 * MIB, 48 * MIB)
        program.do("write", 64 * MIB)
        before = tmp_path / "before.json"
        before.write_text(heapledger("report", "--format=json", "--no-sample", program.pid).stdout)
        assert "resident, as last read" in heapledger("diff", before, program.pid).stdout
        program.process.kill()
        program.process.wait()
    assert re.search(r"resident \S+ MiB \(RSS\), peak \S+ MiB; last read at \d\d:\d\d:\d\d$",
                     report(program.pid))
    assert "resident" not in heapledger("diff", before, program.pid).stdout


def test_the_old_block_of_a_realloc_is_named_in_the_peak():
    with mapper() as program:
        program.do("realloc", 40 * MIB, 60 * MIB)
        assert Reading(program.pid).total["high_realloc_bytes"] == 40 * MIB
        text = in_one_line(program.finish())
    assert re.search(r"peak 100 MiB .* of which 40.0 MiB is the old block of a realloc; --max-rss",
                     text)


def test_a_child_shows_what_it_inherited_beside_its_own_figures():
    with mapper() as program:
        program.do("blocks", 40, MIB)
        program.do("fork")
        program.do("calloc", 2 * MIB, 0)
        text = report(program.pid)
    assert re.search(r"UTC live 2.00 MiB in 1 block inherited 40.0 MiB in 4\d blocks", text)
    assert re.search(r"INHERITED allocate_blocks mapper.c:\d+ < converse main ~4\d.\d MiB", text)


def test_queries_find_the_parts_under_their_released_names_too():
    with mapper() as program:
        program.do("blocks", 40_000, 1000)
        program.do("thin", 2)
        parts = {one["part"]: one["bytes"] for one in query(program.pid,
                                                            "select * from memory_resident")}
        assert list(parts) == PARTS
        assert sum(parts.values()) == mib(kernel_bytes(program.pid, "VmRSS") / MIB)
        for name, size in ("heap blocks", 19), ("heap unused", 19.6), ("heapledger", 0.6):
            assert query(program.pid, "select bytes, sample_time is not null as timed from "
                         f"memory_resident where part = '{name}'") == [
                {"bytes": mib(size, 0.5), "timed": 1}]


@pytest.fixture
def fragmented():
    """A glibc heap with many free chunks, in a program that logs each walk of them."""
    env = {**preloaded(output="none"), "LD_PRELOAD": f"{LIBRARY} {HERE}/count_mallinfo.so"}
    with mapper(env) as program:
        program.do("blocks", 1_000_000, 24)
        program.do("thin", 2)
        yield program


def serve(program, *words):
    """Runs a command while the program allocates, so that any request is answered."""
    with subprocess.Popen([COMMAND, *map(str, words)], stdout=subprocess.DEVNULL) as command:
        wait_for(lambda: program.do("malloc") or command.poll() is not None)
    assert command.returncode == 0
    program.do("malloc")


def views(pid, directory):
    return {"report": ["report", pid], "metrics": ["metrics"],
            "sql": ["sql", pid, "select * from malloc_stats_summary, memory_resident"],
            "record": ["record", pid, "--duration", 1, "--html", directory / "page.html"]}


def test_no_view_has_glibc_walk_its_free_chunks_and_nor_has_the_exit(fragmented, tmp_path):
    pid = fragmented.pid
    for words in [*views(pid, tmp_path).values(), ["explain", pid], ["list"], ["diff", pid, pid],
                  ["report", "--tree", pid], ["profile", "top", pid]]:
        serve(fragmented, *words)
    text = report(pid)
    assert "glibc: not asked, as that might stall the program; --sample insists" in text
    # Each free chunk has 48 bytes, and the estimate may be off by 8 for each live block.
    assert figure(text, "between live blocks") == mib(500_000 * 48 / MIB, 4)
    assert fragmented.finish() == ""


@pytest.mark.parametrize("view", ["report", "metrics", "sql", "record"])
def test_sample_insists_on_glibcs_figures(fragmented, tmp_path, view):
    serve(fragmented, *views(fragmented.pid, tmp_path)[view], "--sample")
    assert "allocator glibc: 22.9 MiB allocated" in report("--no-sample", fragmented.pid)
    assert "mallinfo2" in fragmented.finish()
