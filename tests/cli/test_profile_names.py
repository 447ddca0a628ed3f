"""Where the names in a heap profile come from, and that none is ever a guess."""

import ctypes
import http.server
import os
import re
import shutil
import socket
import threading

import pytest

from hoard import HOARD, build, folded, leaf_holding, parse_folded, take_profile
from support import JEMALLOC, heapledger, run

pytestmark = pytest.mark.slow

HIDDEN_BYTES = 2 << 20
OFFSET = re.compile(r"hoard\+0x[0-9a-f]+")


@pytest.fixture
def program(tmp_path):
    return build(tmp_path / "bin/hoard", "-rdynamic")


def line_of(comment):
    [number] = [i for i, line in enumerate(HOARD.read_text().splitlines(), 1) if comment in line]
    return number


def split_off_debug_file(program, debug_file):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug_file)
    run("strip", program)


def check_unnamed(profile, cause, *flags):
    done = heapledger("profile", "folded", profile, *flags)
    assert OFFSET.fullmatch(leaf_holding(parse_folded(done.stdout), HIDDEN_BYTES))
    assert "many_small" not in done.stdout
    assert done.stderr.count("\n") == 1 and "hoard" in done.stderr and cause in done.stderr


@pytest.mark.parametrize("compiler, flags", [
    ("g++", []), ("g++", ["-no-pie", "-gdwarf-4"]), ("g++", ["-Wl,-z,noseparate-code", "-gz"]),
    ("g++", ["-flto"]), ("clang++", [])])
def test_inlined_functions_and_lines_are_named(tmp_path, compiler, flags):
    stacks = folded(take_profile(build(tmp_path / "hoard", *flags, compiler=compiler)), "--lines")
    [stack] = [stack for stack, held in stacks.items() if held == 1 << 20]
    names = list(stack[-2:])
    assert names == [f"inlining_caller hoard.cc:{line_of('the inlined call')}",
                     f"inlined_leaf hoard.cc:{line_of('the inlined allocation')}"]
    assert leaf_holding(stacks, 409600).startswith("store::Shelf<>::stock hoard.cc:")


def test_skipped_functions_charge_their_callers_whether_inlined_or_not(program):
    profile = take_profile(program)
    plain, skipped = folded(profile), folded(profile, "--skip", "inlined_,,hidden_hold")
    assert sum(skipped.values()) == sum(plain.values())
    assert leaf_holding(skipped, 1 << 20) == "inlining_caller"
    [stack] = [stack for stack, held in plain.items() if held == HIDDEN_BYTES]
    assert stack[-1] == "hidden_holder" and skipped[stack[:-1]] >= HIDDEN_BYTES


def test_the_symbol_table_serves_without_debug_information(tmp_path):
    stacks = folded(take_profile(build(tmp_path / "hoard", "-g0")))
    assert leaf_holding(stacks, 1 << 20) == "inlining_caller"
    assert leaf_holding(stacks, 409600) == "store::Shelf<>::stock"


def test_a_stripped_function_is_an_offset_that_addr2line_knows(program, tmp_path):
    split_off_debug_file(program, tmp_path / "kept.debug")
    stacks = folded(take_profile(program))
    assert leaf_holding(stacks, 1 << 16) == "exported_neighbour"
    name = leaf_holding(stacks, HIDDEN_BYTES)
    assert OFFSET.fullmatch(name)
    found = run("addr2line", "-fe", tmp_path / "kept.debug", name.split("+")[1]).stdout
    assert found.startswith("hidden_holder\n")


@pytest.mark.parametrize("place", ["hoard.debug", ".debug/hoard.debug"])
def test_a_linked_debug_file_gives_names(program, place):
    split_off_debug_file(program, program.parent / place)
    run("objcopy", f"--add-gnu-debuglink={program.parent / place}", program)
    assert leaf_holding(folded(take_profile(program)), 1 << 20) == "inlined_leaf"


def test_a_debug_file_is_found_by_build_id(program, tmp_path):
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    split_off_debug_file(program, tmp_path / f"debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
    stacks = folded(take_profile(program), "--debug-dir", "debug", cwd=tmp_path)
    assert leaf_holding(stacks, HIDDEN_BYTES) == "hidden_holder"


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("linked", [True, False])
def test_another_builds_debug_file_is_not_used(tmp_path, build_id, linked):
    program = build(tmp_path / "hoard", f"-Wl,--build-id={build_id}")
    split_off_debug_file(program, tmp_path / "hoard.debug")
    if linked:
        run("objcopy", f"--add-gnu-debuglink={tmp_path / 'hoard.debug'}", program)
    other = build(tmp_path / "other", f"-Wl,--build-id={build_id}", "-Dhidden_holder=impostor")
    split_off_debug_file(other, tmp_path / "hoard.debug")
    assert OFFSET.fullmatch(leaf_holding(folded(take_profile(program)), HIDDEN_BYTES))


def test_no_debug_server_is_asked(program, tmp_path):
    ctypes.CDLL("libdebuginfod.so.1")  # without it, libdw could not ask anyway
    run("strip", program)
    profile = take_profile(program)
    with socket.create_server(("127.0.0.1", 0)) as server:
        folded(profile, env={**os.environ, "DEBUGINFOD_TIMEOUT": "1",
                             "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
                             "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}"})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_replaced_file_gives_no_names(program, tmp_path):
    profile = take_profile(program)
    build(tmp_path / "next", "-Dhidden_holder=impostor").replace(program)
    check_unnamed(profile, "not the file that the program had mapped")


def test_a_file_rewritten_in_place_gives_no_names(program, tmp_path):
    profile = take_profile(program)
    before = program.stat()
    program.write_bytes(build(tmp_path / "next", "-Dhidden_holder=impostor").read_bytes())
    os.utime(program, ns=(before.st_atime_ns, before.st_mtime_ns))
    check_unnamed(profile, "changed since")


def test_a_file_deleted_while_mapped_gives_no_names(program):
    profile = take_profile(program)
    profile.write_text(profile.read_text().replace(f"{program}\n", f"{program} (deleted)\n"))
    check_unnamed(profile, "not the file that the program had mapped")


def test_a_pipe_in_a_files_place_is_not_opened(program):
    profile = take_profile(program)
    program.unlink()
    os.mkfifo(program)
    check_unnamed(profile, "not a regular file", "--trust-files")


def test_copies_under_a_root_give_names_once_trusted(program, tmp_path):
    profile = take_profile(program)
    root = tmp_path / "root"
    copy = root / program.relative_to("/")
    copy.parent.mkdir(parents=True)
    shutil.copy(program, copy)
    for name in ("usr", "lib", "lib64"):
        (root / name).symlink_to(f"/{name}")
    program.unlink()
    check_unnamed(profile, "--root")
    check_unnamed(profile, "--trust-files", "--root", root)
    stacks = folded(profile, "--root", root, "--trust-files")
    assert leaf_holding(stacks, HIDDEN_BYTES) == "hidden_holder"


def test_even_a_trusted_file_must_fit_the_mapping(program):
    profile = take_profile(program)
    build(program, "-falign-functions=4096")
    check_unnamed(profile, "not laid out", "--trust-files")


@pytest.mark.parametrize("distance", [1 << 20, 1 << 30])
def test_a_file_whose_code_is_also_mapped_elsewhere_gives_names(program, distance):
    """node maps some of its code a second time, to be near the code that it compiles."""
    profile = take_profile(program)
    stacks, mappings = profile.read_text().split("MAPPED_LIBRARIES:\n")
    own = [line for line in mappings.splitlines(True) if line.endswith(f"{program}\n")]
    [(start, end, rest)] = re.findall(r"(\w+)-(\w+)( r-xp .*\n)", "".join(own))
    start, end = int(start, 16), int(end, 16)
    moved = re.sub(r"0x\w+", lambda it: hex(int(it[0], 16) + distance)
                   if start <= int(it[0], 16) < end else it[0], stacks)
    again = f"{start + distance:x}-{end + distance:x}{rest}"
    expected = folded(profile)
    for text in stacks, moved:
        profile.write_text(f"{text}MAPPED_LIBRARIES:\n{mappings.replace(own[-1], own[-1] + again)}")
        assert folded(profile) == expected


@pytest.mark.slow
def test_nodes_profile_has_names(tmp_path):
    conf = f"prof:true,prof_final:true,lg_prof_sample:12,prof_prefix:{tmp_path}/heap"
    env = {**os.environ, "LD_PRELOAD": JEMALLOC, "MALLOC_CONF": conf}
    run("node", "-e", "process.exit()", env=env)
    [profile] = tmp_path.iterdir()
    done = heapledger("profile", "folded", profile)
    assert "v8::internal::" in done.stdout and done.stderr == ""


def test_what_jeprof_raw_writes_is_read_with_its_own_names(program, tmp_path):
    profile = take_profile(program)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(profile.read_bytes())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            raw = run("jeprof", "--raw", program,
                      f"http://127.0.0.1:{server.server_port}/pprof/heap",
                      env={"PATH": os.environ["PATH"], "JEPROF_TMPDIR": str(tmp_path)}).stdout
        finally:
            server.shutdown()
    program.unlink()
    # jeprof gives the innermost inlined function the name of the real one.
    raw = raw.replace("--inlining_caller", "--inlined_leaf")
    (saved := tmp_path / "raw.heap").write_text(raw)
    done = heapledger("profile", "folded", saved)
    [stack] = [one for one, held in parse_folded(done.stdout).items() if held == 1 << 20]
    assert stack[-3:] == ("main", "inlining_caller", "inlined_leaf") and done.stderr == ""
    saved.write_text(raw.split("MAPPED_LIBRARIES:")[0])
    assert "main;inlining_caller;inlined_leaf" in heapledger("profile", "folded", saved).stdout
