"""The bytes of each line agree with tracemalloc's, whether CPython's arenas hold them or malloc."""

import json
import re
import time
from functools import cache

import pytest

from runtimes import (DEBIAN, HERE, LIVE, PYTHONS, bytes_by_line, each_mode, each_python,
                      frames_by_stack, in_python, line_of)
from support import heapledger, preloaded, run, total
from tracing import Server

SCRIPT = HERE / "objects.py"
KEPT = ["strings", "dicts", "instances", "on both sides of 512 bytes", "small reads", "shrunk",
        "grown"]


@cache
def truth(python):
    lines = json.loads(run(python.program, SCRIPT, "under_tracemalloc").stdout)
    return {name: lines[str(line_of("objects.py", f"# {name}"))] for name in KEPT}


def check_lines(python, snapshot):
    """The stated error is a 95% interval. One fair estimate in a million is 2.5 times out."""
    found = bytes_by_line(snapshot, "objects.py")
    for name, expected in truth(python).items():
        size, error = found[line_of("objects.py", f"# {name}")]
        assert abs(size - expected) <= 2.5 * error, (name, size, error, expected)
        assert error < 0.25 * expected
    assert found[line_of("objects.py", "# dropped")][0] < 100000


@each_python
@pytest.mark.parametrize("scene, mode", [("threads", "exact"), ("after_tracemalloc", "light")])
def test_bytes_by_line_agree_with_tracemalloc(python, scene, mode, tmp_path):
    check_lines(python, python.dump(tmp_path, SCRIPT, scene, stacks="8K", mode=mode))


@each_mode
def test_a_child_has_only_its_own_objects(mode, tmp_path):
    check_lines(DEBIAN, DEBIAN.dump(tmp_path, SCRIPT, "in_child", stacks="8K", mode=mode))


@each_python
def test_tracemalloc_sees_what_it_sees_bare(python):
    done = run(python.program, SCRIPT, "under_tracemalloc", env=preloaded())
    lines = json.loads(done.stdout)
    assert "heapledger" in done.stderr
    for name, expected in truth(python).items():
        assert lines[str(line_of("objects.py", f"# {name}"))] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("python", [one for one in PYTHONS if not one.is_free_threaded], ids=str)
def test_a_line_that_only_fills_the_free_lists_is_not_blamed(python, tmp_path):
    snapshot = python.dump(tmp_path, SCRIPT, "reused", stacks="16K")
    frames = frames_by_stack(snapshot)

    def held_under(file, line):
        return sum(one[LIVE] for one in snapshot["tables"]["memory_objects"] if any(
            frame[1:] == [file, line] for frame in in_python(frames[one["stack_id"]])))

    leaked = held_under(str(SCRIPT), line_of("objects.py", "# leaks"))
    error = bytes_by_line(snapshot, "objects.py")[line_of("objects.py", "# leaks")][1]
    assert leaked + 2.5 * error > 60000 * 141 > 4 * error
    assert held_under("<CPython>", None) > 60000 * 200
    assert held_under(str(SCRIPT), line_of("objects.py", "# keeps nothing")) < leaked / 5


@pytest.mark.parametrize("python", [one for one in PYTHONS if not one.is_free_threaded], ids=str)
def test_a_full_cache_is_not_blamed_for_the_reuse_of_what_it_evicts(python, tmp_path):
    snapshot = python.dump(tmp_path, SCRIPT, "evicted", stacks="16K")
    frames, line = frames_by_stack(snapshot), line_of("objects.py", "# caches")
    held = {one["stack_id"]: one[LIVE] for one in snapshot["tables"]["memory_objects"]}
    cached = sum(size for stack, size in held.items()
                 if ["evicted", str(SCRIPT), line] in in_python(frames[stack]))
    assert sum(held.values()) > 60000 * 200 and cached < sum(held.values()) / 8


@each_python
def test_deeply_nested_containers_are_destroyed_without_deep_recursion(python, tmp_path):
    assert python.dump(tmp_path, SCRIPT, "nested")["tables"]["memory_objects"]


@each_python
def test_the_allocators_statistics_are_as_bare(python):
    script = "import sys; sys._debugmallocstats(); print(sys.getallocatedblocks())"
    bare, ours = (run(python.program, "-c", script, env=env) for env in (None, preloaded()))
    assert "heapledger" in ours.stderr and int(ours.stdout) == pytest.approx(int(bare.stdout), 0.05)
    assert "allocated blocks" in bare.stderr.lower() and "allocated blocks" in ours.stderr.lower()


def test_objects_are_in_no_heap_total(tmp_path):
    on, off = (DEBIAN.dump(tmp_path, SCRIPT, "plain", python=word) for word in ("on", "off"))
    assert total(on)[LIVE] == pytest.approx(total(off)[LIVE], rel=0.001)
    assert sum(one[LIVE] for one in on["tables"]["memory_objects"]) > total(on)[LIVE]


def test_objects_of_more_lines_than_have_a_history_are_no_sudden_rise(tmp_path):
    (tmp_path / "app.py").write_text("import sys; kept = []\n" +
                                     "kept.append([bytes(223) for _ in range(100)])\n" * 1000 +
                                     "for request in sys.stdin: print('ok', flush=True)\n")
    start = time.monotonic()
    with Server(DEBIAN.program, tmp_path / "app.py", env=preloaded(stacks="64K")) as server:
        time.sleep(max(2.5, 3 * (time.monotonic() - start)))
        findings = json.loads(heapledger("explain", "--format=json", server.pid).stdout)["findings"]
        tables = json.loads(heapledger("report", "--format=json", server.pid).stdout)["tables"]
    assert "final_spike" not in [one["kind"] for one in findings]
    [*_, last] = [one for one in tables["memory_history"] if one["scope"] == "objects"]
    assert last["low_bytes"] == sum(one[LIVE] for one in tables["memory_objects"]) > 15 << 20


def test_with_pythonmalloc_each_object_is_counted_once_as_a_block(tmp_path):
    snapshot = DEBIAN.dump(tmp_path, SCRIPT, "plain", stacks="8K", env={"PYTHONMALLOC": "malloc"})
    check_lines(DEBIAN, snapshot)
    assert not snapshot["tables"]["memory_objects"] and not snapshot["warnings"]


def test_under_the_debug_hooks_objects_are_not_sampled_and_it_says_so(tmp_path):
    snapshot = DEBIAN.dump(tmp_path, "-X", "dev", SCRIPT, "plain")
    assert not snapshot["tables"]["memory_objects"] and bytes_by_line(snapshot, "objects.py")
    assert any("pymalloc_debug" in one for one in snapshot["warnings"])


@pytest.fixture
def keeper(tmp_path):
    """For each request, its third line keeps 10 MiB of small objects."""
    (tmp_path / "app.py").write_text("import sys; kept = []\n"
                                     "for request in sys.stdin:\n"
                                     "    kept.append([bytes(223) for _ in range(40960)])\n"
                                     "    print('ok', flush=True)\n")
    with Server(DEBIAN.program, tmp_path / "app.py", env=preloaded(stacks="8K")) as server:
        yield server


def test_diff_shows_the_objects_that_a_line_has_added(keeper, tmp_path):
    (before := tmp_path / "before").write_text(
        heapledger("report", "--format=json", keeper.pid).stdout)
    assert keeper.ask("more") == keeper.ask("more") == "ok"
    text = heapledger("diff", before, keeper.pid).stdout
    found = re.search(r"^PYTHON OBJECTS BY LINE .*\n"
                      r"\S+ app.py:3 +(\S+) MiB +(\S+) MiB +\+(\S+) MiB", text, re.M)
    assert found and list(map(float, found.groups())) == pytest.approx([10, 30, 20], rel=0.2), text
    changes = json.loads(heapledger("diff", "--format=json", before, keeper.pid).stdout)
    first = changes["tables"]["memory_objects"][0]
    assert (first["line"], first["growth_bytes"]) == (3, pytest.approx(20 << 20, rel=0.2))


def test_top_shows_the_objects_of_a_line_and_their_frames(keeper, terminal):
    terminal.start("--view=stacks", keeper.pid)
    terminal.resize(120, 24)
    size = terminal.expect(r"app\.py:3 +main objects +~?(\S+) MiB")[1]
    assert float(size) == pytest.approx(10, rel=0.2)
    terminal.press("Enter")
    terminal.expect(r"> frames\n[\s\S]*^<module> +app\.py:3 +python ")
