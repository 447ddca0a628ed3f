"""Which frame a stack is charged to, what is shown with it, and how its line is added up."""

import math
import re
import shutil
from pathlib import Path

import pytest

from hoard import folded
from names import HERE, line_of, made_up, named, running, save
from support import heapledger, run, wait_for

MIB = 1 << 20
PYTHON = "/usr/bin/python3.11"
NUMPY = "/venv/lib/python3.11/site-packages/numpy"


def stack_rows(target, *flags):
    """The words of each row in the first table of stacks."""
    text = heapledger("report", "--no-sample", target, *flags).stdout
    return [row.split() for row in re.search(r"^STACK.*\n((  .*\n)*)", text, re.M)[1].splitlines()]


def test_the_stacks_of_one_line_are_one_row_with_one_error(tmp_path):
    sample = 64 << 10
    error = round(1.96 * sample * math.sqrt(2))  # of one sample, and the allowance for one more
    snapshot = made_up([(sample, error, "keep", f"caller{n}") for n in range(99)]
                       + [(2 * MIB, 0, "cache", "main"), (sample, error, "noise", "main")])
    snapshot["tables"]["memory_summary_global"][0]["current_number_of_bytes_used"] = 9 * MIB
    for row in snapshot["tables"]["memory_stacks"]:
        row.update(samples=1, pool=f"pool{row['stack_id'] % 2}")
    dump = save(tmp_path / "dump.json", snapshot)
    # 99 samples and one allowance give 1.96 * sqrt(100) / 99.
    assert stack_rows(dump) == [["keep", "(several)", "6.19", "MiB", "20%"],
                                ["cache", "<", "main", "pool0", "2.00", "MiB", "<1%"]]
    assert stack_rows(dump, "--all")[2][0] == "noise"


@pytest.mark.parametrize("flags", [[], ["-fno-plt"], ["-fcf-protection", "-Wl,-z,ibtplt"]])
def test_the_library_function_that_the_line_called_is_shown(flags, tmp_path):
    run("gcc", "-O2", "-g", *flags, HERE / "environment.c", "-o", tmp_path / "environment")
    with running(tmp_path / "environment") as process:
        row = stack_rows(process.pid)[0]
    line = line_of("the growth", "environment.c")
    assert row[:5] == ["configure", f"environment.c:{line}", "(setenv)", "<", "main"]


@pytest.mark.slow
def test_the_called_function_is_read_from_aarch64_code_too(tmp_path):
    program = tmp_path / "environment"
    run("aarch64-linux-gnu-gcc", "-O2", "-Wl,--build-id=0x00ff00ff", HERE / "environment.c",
        "-o", program)
    call = re.search(r"(\w+):.*\bbl\b.*<setenv@plt>",
                     run("aarch64-linux-gnu-objdump", "-d", program).stdout)[1]
    snapshot = made_up([(MIB, 0, "__add_to_environ", None)])
    inner, caller = snapshot["tables"]["memory_stack_frames"]
    inner.update(module="/nowhere/libc.so.6", build_id="0101")
    caller.update(module=str(program), offset=int(call, 16) + 3)
    assert stack_rows(save(tmp_path / "dump.json", snapshot))[0][:2] == ["configure", "(setenv)"]


def python_dump(path, *frames):
    """One stack of objects. A frame is (function, file, line) in Python, or (function, module)."""
    snapshot = made_up([(MIB, 0, *[frame[0] for frame in frames])])
    tables = snapshot["tables"]
    tables["memory_objects"] = tables.pop("memory_stacks")
    for row, (_, place, *line) in zip(tables["memory_stack_frames"], frames):
        if line:
            row.update(runtime="python", file=place, line=line[0], module=None, build_id=None,
                       offset=None)
        else:
            row.update(module=place)
    return save(path, snapshot)


EVAL = ("_PyEval_EvalFrameDefault", PYTHON)
APP = [("remember", "/srv/app.py", 12), EVAL, ("dispatch", f"{NUMPY}/../flask/app.py", 9), EVAL,
       ("<module>", "/venv/bin/gunicorn", 8), EVAL, ("main", PYTHON)]


@pytest.mark.parametrize("frames, shown", [
    ([("list_resize", PYTHON), *APP], "remember app.py:12"),
    ([("raw_decode", "/usr/lib/python3.11/json/decoder.py", 353), EVAL,
      ("loads", "/usr/lib/python3.11/json/__init__.py", 346), *APP], "remember app.py:12 (loads)"),
    ([("default_malloc", f"{NUMPY}/core/_multiarray_umath.so"),
      ("ones", f"{NUMPY}/core/numeric.py", 191), *APP], "remember app.py:12 (ones)"),
    ([("keep_copy", "/srv/fast.so"), ("cfunction_call", PYTHON), *APP],
     "remember app.py:12 (keep_copy)"),
    ([("__init__", "<string>", 3), *APP], "remember app.py:12 (__init__)"),
    ([("<module>", "<string>", 1)], "<module> <string>:1"),
    (APP[2:], "dispatch app.py:9"),
    ([("_load", "<frozen importlib._bootstrap>", 5), EVAL, ("main", "/srv/embedder")],
     "_load <frozen importlib._bootstrap>:5"),
])
def test_python_is_charged_to_the_applications_line(frames, shown, tmp_path):
    dump = python_dump(tmp_path / "dump.json", *frames)
    assert " ".join(stack_rows(dump)[0][:-4]) == shown
    tables = named(dump)["tables"]
    assert tables["memory_objects"][0]["function"] == shown.split()[0]
    assert [(row["function"], row["runtime"]) for row in tables["memory_stack_frames"]] == [
        (frame[0], "python" if len(frame) == 3 else "native") for frame in frames]
    assert [stack[-1] for stack in folded(dump)] == [shown.split()[0]]


def explained(process, *flags):
    """What `explain` says, with its lines joined, once it has a stack that grows."""
    def text():
        answer = " ".join(heapledger("explain", process.pid, *flags).stdout.split())
        return answer if re.search(r"growing by.*(keep|inflateInit|ArrayBuffer)", answer) else None

    return wait_for(text)


@pytest.mark.slow
def test_node_is_charged_to_the_applications_function_with_the_flags_that_it_is_told(tmp_path):
    (package := tmp_path / "node_modules/uploads/index.js").parent.mkdir(parents=True)
    package.write_text("exports.copyOf = function copyOf(size) { return Buffer.alloc(size, 1); };")
    shutil.copy(HERE / "buffers.js", tmp_path)
    with running("env", "-C", tmp_path, "node", "buffers.js", stacks="64K") as process:
        flags = re.search(r"start node with (\S+) (\S+)\.", explained(process)).groups()
    with running("env", "-C", tmp_path, "node", *flags, "buffers.js", stacks="64K") as process:
        try:
            texts = explained(process), explained(process, "--tree")
        finally:
            Path(f"/tmp/perf-{process.pid}.map").unlink()
    for text in texts:
        assert "keepUpload buffers.js:5" in text and "copyOf index.js:1" in text
        assert "start node" not in text and "v8::" not in text


@pytest.mark.slow
def test_a_jvm_is_charged_to_the_applications_methods_by_the_steps_that_it_is_told(tmp_path):
    run("javac", "-d", tmp_path, HERE / "Leak.java")
    words = "-Xbatch", "-cp", tmp_path, "Leak"
    with running("java", *words, stacks="64K") as process:
        flag, request = re.search(r"start the JVM with (\S+), and run 'jcmd PID (\S+)'",
                                  explained(process)).groups()
    with running("java", flag, *words, stacks="64K") as process:
        explained(process)
        run("jcmd", process.pid, request)
        try:
            # The smaller of the two leaks needs a longer history.
            text = wait_for(lambda: "keepDirect" in (answer := explained(process)) and
                            "keepInflater" in answer and answer, 40)
            rows = stack_rows(process.pid, "--all")
        finally:
            Path(f"/tmp/perf-{process.pid}.map").unlink()
    assert "Leak.keepInflater()" in text and "Leak.keepDirect()" in text and "jcmd" not in text
    assert {row[0] for row in rows} >= {"Leak.keepInflater()", "Leak.keepDirect()"}


def test_a_nameless_function_under_a_wrapper_belongs_to_the_allocator(tmp_path):
    snapshot = made_up([(MIB, 0, None, "sqlite3Malloc", "sqlite3BtreeInsert", "main")])
    assert stack_rows(save(tmp_path / "dump.json", snapshot))[0][0] == "sqlite3BtreeInsert"
