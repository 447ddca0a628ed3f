"""Stacks have the frames that Python's own `traceback` gives, each in its place."""

import json
import re
import shutil

import pytest

from runtimes import (DEBIAN, HERE, PYTHONS, each_mode, each_python, frames_by_stack,
                      frames_of_block, in_python, named)
from support import BUILD, preloaded, read_dumps, run

EMBED = BUILD / "tests/runtimes/embed"


def keeping(size):
    """A script that leaks a block from its line 3, which line 4 calls."""
    return f"import ctypes\ndef keep():\n ctypes.PyDLL(None).malloc({size})\nkeep()"


def embedded(python, directory, *scripts, library=None):
    dump = directory / "dump.json"
    run(EMBED, library or python.library, *scripts,
        env={**preloaded(output=dump, stacks="16K"), "PYTHONHOME": str(python.prefix),
             # With this, each start of Python puts its own allocators back.
             "PYTHONMALLOC": "default"})
    return named(dump)


def has_python_frames(snapshot):
    return any(map(in_python, frames_by_stack(snapshot).values()))


@pytest.mark.parametrize("python, options", [
    *((one, {"stacks": stacks}) for one in PYTHONS for stacks in ("16K", "all")),
    (DEBIAN, {"stacks": "16K", "mode": "light"})], ids=str)
def test_frames_agree_with_traceback(python, options, tmp_path):
    snapshot = python.dump(tmp_path, HERE / "frames.py", env={"PLACES": "places"}, **options)
    places = json.loads((tmp_path / "places").read_text())
    assert len(places) == 21
    assert {name: in_python(frames_of_block(snapshot, one["size"]))
            for name, one in places.items()} == {name: one["frames"]
                                                 for name, one in places.items()}


@each_python
def test_frames_stand_in_their_place_among_the_native_ones(python, tmp_path):
    python.dump(tmp_path, HERE / "frames.py", env={"PLACES": "places"}, stacks="16K")
    size = json.loads((tmp_path / "places").read_text())["callback"]["size"]
    names = [one["function"] for one in frames_of_block(named(tmp_path / "dump.json"), size)]
    wanted = "ffi_call|keep|compare|qsort_r|main|<module>|__libc_start_main"
    assert [found[0] for name in names if (found := re.fullmatch(wanted, name or ""))][:7] == [
        "ffi_call", "keep", "compare", "qsort_r", "ffi_call", "main", "<module>"]
    assert "_PyEval_EvalFrameDefault" not in names


@each_python
def test_an_embedded_python_may_be_loaded_late_restarted_and_loaded_again(python, tmp_path):
    def script(name):
        return f"def {name}():\n return all(map(bytes, [300] * 20000))\n{name}()"

    # The third load usually gets the address of the second.
    snapshot = embedded(python, tmp_path, script("first"), script("restarted"),
                        "sub", script("subinterpreter"), "unload", script("reloaded"),
                        "unload", script("third"))
    frames = frames_by_stack(snapshot)
    for name in "first", "restarted", "subinterpreter", "reloaded", "third":
        made = sum(one["sum_number_of_bytes_alloc"] for one in snapshot["tables"]["memory_objects"]
                   if in_python(frames[one["stack_id"]]) == [[name, "<string>", 2],
                                                             ["<module>", "<string>", 3]])
        assert made == pytest.approx(20000 * 333, rel=0.3), name


def test_a_build_that_is_not_known_gets_no_frames_and_a_warning(tmp_path):
    library = shutil.copy(DEBIAN.library, tmp_path)
    address = int(re.search(r"(\w+) R Py_Version", run("nm", "-D", library).stdout)[1], 16)
    with open(library, "r+b") as file:
        file.seek(address + 2)
        assert file.read(2) == bytes([DEBIAN.minor, 3])
        file.seek(address + 2)
        file.write(bytes([99]))
    snapshot = embedded(DEBIAN, tmp_path, keeping(700001), library=library)
    assert frames_of_block(snapshot, 700001) and not has_python_frames(snapshot)
    assert not snapshot["tables"]["memory_objects"]
    assert any("Python 3.99" in one for one in snapshot["warnings"])


@each_mode
def test_it_can_be_turned_off(mode, tmp_path):
    snapshot = DEBIAN.dump(tmp_path, "-c", keeping(7000001), mode=mode, python="off")
    assert frames_of_block(snapshot, 7000001) and not has_python_frames(snapshot)
    assert not snapshot["tables"]["memory_objects"]


@pytest.mark.slow
def test_each_greenlet_has_its_own_frames(tmp_path):
    script = """import ctypes, greenlet
def work(size):
    for _ in range(300):
        first.switch(), bytes(3000)
    ctypes.CDLL(None).malloc(size)
first = greenlet.getcurrent()
others = [greenlet.greenlet(work) for _ in range(2)]
for _ in range(301):
    others[0].switch(700001), others[1].switch(700002)
"""
    snapshot = DEBIAN.dump(tmp_path, "-c", script, stacks="all")
    assert in_python(frames_of_block(snapshot, 700001 + 700002)) == [["work", "<string>", 5]]


@each_python
def test_threads_may_allocate_while_python_ends(python, tmp_path):
    script = """import threading, time, zlib
def work():
    while True:
        zlib.decompress(zlib.compress(bytes(100000)))
for _ in range(4):
    threading.Thread(target=work, daemon=True).start()
time.sleep(0.05)
"""
    run(python.program, "-c", script, env=preloaded(output=tmp_path / "dump.json", stacks="all"))
    assert has_python_frames(read_dumps(tmp_path / "dump.json")[-1])
