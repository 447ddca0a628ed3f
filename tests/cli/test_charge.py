"""Which frame a stack is charged to, what is shown with it, and how its line is added up."""

import math
import re
import shutil
from pathlib import Path

import pytest

from hoard import folded
from names import HERE, line_of, made_up, named, running, save
from support import heapledger, run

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


@pytest.mark.slow
@pytest.mark.parametrize("tree", [[], ["--tree"]])
def test_node_is_charged_to_the_applications_function(tree, tmp_path):
    (package := tmp_path / "node_modules/uploads/index.js").parent.mkdir(parents=True)
    package.write_text("exports.copyOf = function copyOf(size) { return Buffer.alloc(size, 1); };")
    shutil.copy(HERE / "buffers.js", tmp_path)
    with running("env", "-C", tmp_path, "node", "--perf-basic-prof",
                 "--interpreted-frames-native-stack", "buffers.js", stacks="64K") as process:
        try:
            text = heapledger("report", "--no-sample", process.pid, *tree).stdout
        finally:
            Path(f"/tmp/perf-{process.pid}.map").unlink()
    assert re.search(r"^STACK.*\n  keepUpload buffers.js:5 \(copyOf\) .* 4\d\.\d MiB", text, re.M)


@pytest.mark.slow
def test_a_jvm_is_charged_to_the_applications_methods(tmp_path):
    run("javac", "-d", tmp_path, HERE / "Leak.java")
    with running("java", "-XX:+PreserveFramePointer", "-Xbatch", "-cp", tmp_path, "Leak",
                 stacks="64K") as process:
        run("jcmd", process.pid, "Compiler.perfmap")
        try:
            rows = stack_rows(process.pid)
        finally:
            Path(f"/tmp/perf-{process.pid}.map").unlink()
    assert [row[0] for row in rows[:2]] == ["Leak.keepInflater()", "Leak.keepDirect()"]


def test_a_nameless_function_under_a_wrapper_belongs_to_the_allocator(tmp_path):
    snapshot = made_up([(MIB, 0, None, "sqlite3Malloc", "sqlite3BtreeInsert", "main")])
    assert stack_rows(save(tmp_path / "dump.json", snapshot))[0][0] == "sqlite3BtreeInsert"
