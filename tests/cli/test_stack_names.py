"""Where the names of a ledger's call stacks come from, and that none is from another build."""

import contextlib
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from names import (HERE, build_id, build_plugin, frames_of, line_of, made_up, named, running, save,
                   stack_holding)
from subject import as_root, started
from support import COMMAND, LIBRARY, heapledger, read_dumps, run

MIB = 1 << 20
OFFSET = re.compile(r"plugin\.so\+0x[0-9a-f]+")


@pytest.fixture(autouse=True)
def no_debug_servers(monkeypatch):
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    path = tmp_path_factory.mktemp("built") / "loader"
    run("gcc", "-O2", "-g", HERE / "loader.c", "-o", path)
    return path


@pytest.fixture
def plugin(tmp_path):
    return build_plugin(tmp_path / "lib/plugin.so")


def killed(*words):
    with running(*words) as process:
        return process.pid


def holder(target, *flags, size=MIB, **arguments):
    return stack_holding(named(target, *flags, **arguments), size)["function"]


def check_unnamed(target, cause, *flags, **arguments):
    snapshot = named(target, *flags, **arguments)
    assert OFFSET.fullmatch(stack_holding(snapshot, MIB)["function"])
    [warning] = snapshot["warnings"]
    assert "plugin.so" in warning and cause in warning
    assert "impostor" not in json.dumps(snapshot)


def keep_debug_file(program, directory):
    found = build_id(program)
    (path := directory / f".build-id/{found[:2]}/{found[2:]}.debug").parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", program, path)
    return path


def test_unloaded_plugins_at_one_address_keep_their_own_names(loader, tmp_path):
    first, second = (build_plugin(tmp_path / f"{name}.so", name) for name in ("one", "two"))
    snapshot = named(killed(loader, f"-{first}", f"-{second}", first))
    stacks = snapshot["tables"]["memory_stacks"]
    assert [sum(one["current_number_of_bytes_used"] for one in stacks if one["function"] == name)
            for name in ("one", "two")] == [4 * MIB, 2 * MIB]


def test_a_rebuilt_file_gives_offsets_until_the_old_build_is_found(loader, plugin, tmp_path):
    pid = killed(loader, plugin)
    keep_debug_file(plugin, tmp_path / "debug")
    (tmp_path / "image").mkdir()
    shutil.copy(plugin, tmp_path / "image")
    build_plugin(plugin, "impostor")
    check_unnamed(pid, "another build")
    check_unnamed(pid, "another build", "--trust-files")
    assert "no names from" in heapledger("report", pid).stdout
    assert "no names from" in heapledger("profile", "top", pid).stderr
    assert holder(pid, "--root", tmp_path / "image") == "plugin_hold"
    stack = stack_holding(named(pid, "--debug-dir", tmp_path / "debug"), MIB)
    assert (stack["function"], stack["line"]) == ("plugin_hold", line_of("s block", "plugin.c"))


@pytest.mark.parametrize("view", ["report", "report --tree", "explain", "profile top"])
def test_every_view_says_when_a_missing_file_has_changed_its_blame(view, loader, plugin):
    pid = killed(loader, plugin)
    plugin.unlink()
    done = heapledger(*view.split(), pid)
    assert OFFSET.search(done.stdout) and "no names from" in done.stdout + done.stderr


def test_report_does_not_open_the_files_of_mere_callers(loader, plugin):
    pid = killed(loader, plugin)
    trace = run("strace", "-e", "trace=openat", COMMAND, "report", pid).stderr
    everything = run("strace", "-e", "trace=openat", COMMAND, "report", "--format=json", pid).stderr
    assert f'"{plugin}"' in trace and trace.count("/libc.so") < everything.count("/libc.so")


def test_a_debug_file_under_the_wrong_build_id_is_not_used(loader, plugin, tmp_path):
    pid = killed(loader, plugin)
    debug_file = keep_debug_file(plugin, tmp_path / "debug")
    shutil.copy(build_plugin(plugin, "impostor"), debug_file)
    check_unnamed(pid, "another build", "--debug-dir", tmp_path / "debug")


@pytest.mark.parametrize("is_gone", [True, False], ids=["gone", "stripped"])
def test_a_file_of_the_right_build_counts_under_any_name(is_gone, loader, plugin, tmp_path):
    (kept := tmp_path / "kept/release 7").mkdir(parents=True)
    shutil.copy(plugin, kept / "unstripped")
    run("strip", plugin)
    shutil.copy(plugin, kept.parent / "stripped")
    build_plugin(kept / "another", "impostor")
    os.mkfifo(kept / "pipe")
    pid = killed(loader, plugin)
    if is_gone:
        plugin.unlink()
    snapshot = named(pid, "--debug-dir", kept.parent)
    assert stack_holding(snapshot, MIB)["line"] == line_of("s block", "plugin.c")
    assert snapshot["warnings"] == []


@pytest.mark.parametrize("method", ["zlib", "zstd"])
@pytest.mark.parametrize("is_apart", [False, True])
def test_compressed_debug_sections_give_lines(method, is_apart, tmp_path):
    program = tmp_path / "vector"
    run("g++", "-O2", "-g", HERE / "vector.cc", "-o", program)
    run("objcopy", f"--compress-debug-sections={method}", program)
    if is_apart:
        first, rest = re.search(r"Build ID: (..)(\w+)",
                                run("readelf", "-n", program).stdout).groups()
        (tmp_path / ".build-id" / first).mkdir(parents=True)
        shutil.copy(program, tmp_path / ".build-id" / first / f"{rest}.debug")
        run("strip", program)
    snapshot = named(killed(program), "--debug-dir", tmp_path)
    assert stack_holding(snapshot, MIB)["line"] == line_of("the leak", "vector.cc")
    assert snapshot["warnings"] == []


@pytest.mark.parametrize("loss", ["dwo", "dwp", "damage"])
def test_debug_information_that_cannot_be_read_keeps_the_blame_and_warns(loss, tmp_path):
    program = tmp_path / "vector"
    run("g++", "-O2", "-gdwarf-4", "-gz" if loss == "damage" else "-gsplit-dwarf",
        HERE / "vector.cc", "-o", program, cwd=tmp_path)
    if loss == "damage":
        program.write_bytes(program.read_bytes().replace(b"\x01" + bytes(7) + b"\x78\x9c",
                                                         b"\x01" + bytes(7) + b"\x79\x9c"))
    if loss == "dwp":
        run("dwp", "-e", program, cwd=tmp_path)
    for split in tmp_path.glob("*.dwo"):
        split.unlink()
    snapshot = named(killed(program))
    stack, warnings = stack_holding(snapshot, MIB), snapshot["warnings"]
    assert stack["function"] == "checkout"
    # Newer releases of elfutils read a .dwp.
    if loss != "dwp" or stack["line"] != line_of("the leak", "vector.cc"):
        assert stack["line"] is None and len(warnings) == 1
        assert ("cannot be read" if loss == "damage" else loss) in warnings[0]
    else:
        assert warnings == []


def test_a_shared_debug_file_of_another_build_gives_no_names(tmp_path):
    def build(directory, name):
        directory.mkdir()
        (directory / "a.cc").write_text((HERE / "vector.cc").read_text().replace("checkout", name))
        run("g++", "-O2", "-g", "a.cc", "-o", "one", cwd=directory)
        shutil.copy(directory / "one", directory / "two")
        run("dwz", "-m", tmp_path / "shared.debug", "one", "two", cwd=directory)
        return directory / "one"

    pid = killed(build(tmp_path / "old", "load_config"))
    assert stack_holding(named(pid), MIB)["line"] == line_of("the leak", "vector.cc")
    build(tmp_path / "new", "drop_tables")
    snapshot = named(pid)
    stack, [warning] = stack_holding(snapshot, MIB), snapshot["warnings"]
    assert (stack["function"], stack["line"]) == ("load_config", None)
    assert "gnu_debugaltlink" in warning and "drop_tables" not in json.dumps(snapshot)


def test_without_a_build_id_the_size_and_time_must_match(loader, tmp_path):
    plugin = build_plugin(tmp_path / "plugin.so", "genuine_", "-Wl,--build-id=none")
    pid, size = killed(loader, plugin), plugin.stat().st_size
    assert holder(pid) == "genuine_"
    snapshot = named(pid)
    for table in "memory_stacks", "memory_stack_frames":
        for one in snapshot["tables"][table]:
            one.update(function=None, file=None)
    (dump := tmp_path / "dump.json").write_text(run("jq", ".", input=json.dumps(snapshot)).stdout)
    assert holder(dump) == "genuine_"
    os.utime(plugin)
    assert holder(pid, "--trust-files") == "genuine_"
    assert build_plugin(plugin, "impostor", "-Wl,--build-id=none").stat().st_size == size
    check_unnamed(pid, "its time has changed")


def test_a_file_that_was_replaced_is_read_through_the_running_process(loader, plugin, tmp_path):
    program = shutil.copy(loader, tmp_path)
    with running(program, plugin) as process:
        build_plugin(tmp_path / "next.so", "impostor").replace(plugin)
        os.unlink(program)
        snapshot = json.loads(run(*as_root(), COMMAND, "report", "--format=json", "--no-sample",
                                  f"{os.environ['HEAPLEDGER_DIR']}/{process.pid}.ledger").stdout)
    functions = [one["function"] for one in frames_of(snapshot, stack_holding(snapshot, MIB))]
    assert functions[:3] == ["plugin_hold", "plugin_run", "main"] and snapshot["warnings"] == []


def test_a_plugin_that_was_loaded_by_a_relative_path_is_found(loader, plugin):
    with running("env", "-C", plugin.parent, loader, "./plugin.so") as process:
        assert holder(process.pid) == "plugin_hold"


def test_code_that_is_mapped_a_second_time_is_named_while_the_process_runs(tmp_path):
    run("gcc", "-O2", "-g", HERE / "mapped_twice.c", "-o", tmp_path / "twice")
    with running(tmp_path / "twice") as process:
        snapshot = named(process.pid)
    frame = frames_of(snapshot, stack_holding(snapshot, MIB))[0]
    assert (frame["module"], frame["function"]) == (None, "hold_from_copy")


def test_a_containers_files_are_found_through_its_root(loader, plugin, tmp_path):
    inside = build_plugin(tmp_path / "inside/plugin.so", "contained")
    script = (f"mount --bind {inside.parent} {plugin.parent} && HEAPLEDGER_STACKS=all "
              f"LD_PRELOAD={LIBRARY} exec {loader} -{plugin}")
    with started("unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c",
                 script) as process:
        assert holder(process.pid) == "contained"


def test_a_report_keeps_its_names_where_the_files_are_missing_or_stripped(loader, plugin, tmp_path):
    snapshot = named(killed(loader, plugin))
    dump = save(tmp_path / "dump.json", snapshot)
    run("strip", plugin)
    assert named(dump) == snapshot
    plugin.unlink()
    assert named(dump) == snapshot and stack_holding(snapshot, MIB)["line"]


def test_the_librarys_dump_gets_its_lines_from_the_command(loader, plugin, tmp_path):
    with running(loader, plugin, output=tmp_path / "dump.json") as process:
        process.stdin.close()
        process.wait()
    assert stack_holding(read_dumps(tmp_path / "dump.json")[0], MIB)["line"] is None
    assert stack_holding(named(tmp_path / "dump.json"), MIB)["line"] == line_of("s block",
                                                                                "plugin.c")


def test_a_view_that_names_two_snapshots_opens_each_file_once(loader, plugin, tmp_path):
    with running(loader, plugin) as process:
        dump = save(tmp_path / "dump.json", named(process.pid))
        trace = run("strace", "-e", "trace=openat", COMMAND, "diff", dump, process.pid).stderr
    assert trace.count(f'"{plugin}"') == 1


@contextlib.contextmanager
def served_profile():
    words = [COMMAND, "metrics", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
        def profile():
            with urllib.request.urlopen(f"{url}/debug/pprof/heap", timeout=60) as answer:
                return gzip.decompress(answer.read())

        try:
            url = re.search("(http://.*)/metrics", server.stderr.readline())[1]
            yield profile
        finally:
            server.terminate()


def test_a_scraper_gets_the_four_sample_types_of_go(loader, plugin):
    with running(loader, plugin), served_profile() as profile:
        types = re.findall(rb"[a-z]+_(?:objects|space)", profile())
    # The last is the type that is shown first.
    assert types == b"alloc_objects alloc_space inuse_objects inuse_space inuse_space".split()


def test_a_server_stops_reading_a_file_that_was_written_over(loader, plugin, tmp_path):
    with running(loader, f"-{plugin}"), served_profile() as profile:
        assert b"plugin_hold" in profile()
        plugin.write_bytes(build_plugin(tmp_path / "next.so", "impostor").read_bytes())
        after = profile()
    assert b"plugin.so+0x" in after and b"impostor" not in after


@pytest.mark.slow
def test_debuginfod_is_asked_only_when_the_variable_is_set(loader, plugin, tmp_path, ledger_dir):
    keep_debug_file(plugin, tmp_path / "served")
    run("strip", plugin)
    pid, wanted = killed(loader, plugin), build_id(plugin)

    def line(cache, **variables):
        done = run("unshare", "--map-root-user", "--net", sys.executable,
                   HERE / "with_debuginfod.py", tmp_path / "served", wanted,
                   COMMAND, "report", "--format=json", ledger_dir / f"{pid}.ledger",
                   env={**os.environ, "DEBUGINFOD_CACHE_PATH": str(tmp_path / cache), **variables})
        return stack_holding(json.loads(done.stdout), MIB)["line"]

    url, expected = "http://127.0.0.1:8002", line_of("s block", "plugin.c")
    assert line("unset") is None
    assert line("stripped", DEBUGINFOD_URLS=url) == expected
    [cached] = (tmp_path / "stripped").glob(f"{wanted}/debuginfo")
    cached.unlink()
    shutil.copy(build_plugin(tmp_path / "other.so", "impostor"), cached)
    assert line("stripped", DEBUGINFOD_URLS=url) is None
    plugin.unlink()
    assert line("missing", DEBUGINFOD_URLS=url) == expected


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]], ids=["default", "v0"])
def test_a_rust_program_is_charged_past_its_standard_library(flags, tmp_path):
    run("rustc", "-O", "-g", *flags, HERE / "leak.rs", "-o", tmp_path / "leak")
    pid = killed(tmp_path / "leak")
    stack = stack_holding(named(pid), MIB)
    assert (stack["function"], stack["line"]) == ("<leak::Shelf<> as leak::Stock>::stock",
                                                  line_of("the leak", "leak.rs"))
    frames = [line.split()[-1] for line in heapledger("explain", pid).stdout.splitlines()
              if line.startswith("      ")]
    # The first is the library's function that the line has called.
    assert frames[1] == f"leak.rs:{stack['line']}"
    assert all(one.startswith("leak") for one in frames[1:])


@pytest.mark.slow
def test_nodes_compiled_functions_are_named_from_its_perf_map(tmp_path):
    script = ("function keepBuffer() { return new ArrayBuffer(12345678); }"
              "globalThis.kept = keepBuffer(); console.log('ready'); process.stdin.resume();")
    with running("env", "-C", tmp_path, "node", "--perf-basic-prof",
                 "--interpreted-frames-native-stack", "-e", script, stacks="64K") as process:
        try:
            snapshot = named(process.pid)
        finally:
            Path(f"/tmp/perf-{process.pid}.map").unlink()
    assert [one for one in frames_of(snapshot, stack_holding(snapshot, 12345678))
            if one["module"] is None and "keepBuffer" in (one["function"] or "")]


@pytest.mark.parametrize("written, expected", [
    (1769860800, ["later", "outer", "0x3000", "0x4000"]),
    (1769860000, ["0x1010", "0x1800", "0x3000", "0x4000"]),
    (1769869999, ["0x1010", "0x1800", "0x3000", "0x4000"])], ids=["own", "earlier", "later"])
def test_a_perf_map_counts_only_if_it_is_from_the_processs_life(written, expected, tmp_path):
    snapshot = made_up([(1, 0, None)] * 4, pid=7, start_time="2026-01-31T11:59:00.000Z",
                       time="2026-01-31T12:01:00.000Z")
    for frame, offset in zip(snapshot["tables"]["memory_stack_frames"],
                             (0x1010, 0x1800, 0x3000, 0x4000)):
        frame.update(module=None, build_id=None, offset=offset)
    (path := tmp_path / "tmp/perf-7.map").parent.mkdir()
    path.write_text("1008 10 first\n1000 2000 outer\n0x1010 8 later\nnonsense\n4000 10 unfinish")
    os.utime(path, (written, written))
    stacks = named(save(tmp_path / "dump.json", snapshot), "--root", tmp_path)["tables"]
    assert [one["function"] for one in stacks["memory_stacks"]] == expected
