"""`report`, `diff` and `profile` on the call stacks of a real C++ server."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
from contextlib import suppress

import pytest

from hoard import folded, leaf_holding
from names import (HERE, LEAK, SESSION_BYTES, build_server, frames_of, line_of, made_up, named,
                   running, save, serve, stack_holding)
from subject import started
from support import COMMAND, heapledger, preloaded, run, wait_for

LOGINS = 1000
LEAKED = LOGINS * SESSION_BYTES
LEAK_LINE = f"{LEAK} server.cc:{line_of('the leak')}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    return build_server(tmp_path_factory.mktemp("built") / "server")


def killed_after(logins, server, **options):
    with running(server, **options) as process:
        serve(process, logins)
    return process.pid


@pytest.mark.parametrize("jemalloc", [False, True], ids=["glibc", "jemalloc"])
def test_after_sigkill_report_names_the_leaking_line_under_the_defaults(server, jemalloc):
    with started(server, env=preloaded(jemalloc=jemalloc)) as process:
        serve(process, 20000)
        with open(f"/proc/{process.pid}/maps") as maps:
            assert ("libjemalloc" in maps.read()) == jemalloc
    assert process.returncode == -9
    done = heapledger("report", process.pid)
    first = done.stdout.split("\nSTACK")[1].splitlines()[1]
    assert first.startswith(f"  {LEAK_LINE} ") and "no names" not in done.stdout
    assert float(re.search(r"([\d.]+) MiB", first)[1]) == pytest.approx(76.3, rel=0.6)


@pytest.mark.parametrize("compiler, flags", [
    ("g++", []), ("g++", ["-no-pie", "-gsplit-dwarf"]), ("clang++", [])])
def test_each_inlined_call_is_a_frame_with_its_line(tmp_path, monkeypatch, compiler, flags):
    monkeypatch.chdir(tmp_path)
    program = build_server(tmp_path / "server", *flags, compiler=compiler)
    snapshot = named(killed_after(LOGINS, program))
    stack = stack_holding(snapshot, LEAKED)
    assert (stack["function"], stack["line"]) == (LEAK, line_of("the leak"))
    assert os.path.samefile(stack["file"], HERE / "server.cc")
    frames = frames_of(snapshot, stack)
    assert [one["depth"] for one in frames] == list(range(len(frames)))
    at = [one["function"] for one in frames].index(LEAK)
    assert [(one["function"], one["line"], one["inlined"]) for one in frames[at:at + 2]] == [
        (LEAK, line_of("the leak"), 1), ("shop::handle_login", line_of("the login"), 0)]
    assert frames[at - 1]["function"] == "std::vector<>::resize"
    assert frames[at]["offset"] == frames[at + 1]["offset"]


def test_full_names_have_their_arguments(server):
    pid = killed_after(LOGINS, server)
    full = stack_holding(named(pid, "--full-names"), LEAKED)["function"]
    assert re.fullmatch(r"shop::Sessions<std::pair<.*basic_string.*>::open\(.* const&\)", full)
    assert leaf_holding(folded(pid, "--full-names", "--lines"), LEAKED).startswith(f"{full} ")


def top_rows(*words):
    text = heapledger("profile", "top", "--exact", *words).stdout
    return [(int(own), name) for own, name in re.findall(r"^ *(\d+) .*% (.*?) +\[", text, re.M)]


def test_top_begins_with_the_leaking_line_and_takes_a_pid_a_ledger_or_a_dump(server, tmp_path,
                                                                             ledger_dir):
    pid = killed_after(LOGINS, server)
    rows = top_rows(pid, "--lines")
    assert rows[:2] == [(LEAKED, LEAK_LINE),
                        (1000000, f"shop::fill_cache server.cc:{line_of('the cache')}")]
    assert all(own for own, _ in rows)
    dump = save(tmp_path / "dump.json", named(pid))
    for target in ledger_dir / f"{pid}.ledger", dump, f"{dump}@1":
        assert top_rows(target, "--lines") == rows
    assert top_rows(pid)[0][1] == LEAK_LINE + "+"  # the map's nodes come from another line


def test_a_profile_can_be_of_the_peak_or_of_one_pool(server):
    pid = killed_after(LOGINS, server)
    own, name = top_rows(pid, "--figure", "peak-bytes")[0]
    assert (own, name) == (32 << 20, f"shop::load_catalogue server.cc:{line_of('the peak')}")
    pool = stack_holding(named(pid), LEAKED)["pool"]
    assert {stack[-1] for stack in folded(pid, "--pool", pool)} == {LEAK}
    assert "no pool 'x'" in heapledger("profile", "top", pid, "--pool=x", status=1).stderr


def test_library_frames_can_be_kept_and_then_skipped_whatever_their_return_type(server):
    pid = killed_after(LOGINS, server)
    assert leaf_holding(folded(pid, "--all-frames"), LEAKED).endswith("allocator<>::allocate")
    stacks = folded(pid, "--all-frames", "--full-names", "--skip", "std::,__gnu_cxx::")
    assert not [stack for stack in stacks if "shop::" in "".join(stack)
                and not stack[-1].startswith("shop::")]


def test_top_fits_the_terminal_and_keeps_the_line(server):
    pid = killed_after(LOGINS, server)
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 48, 0, 0))
    subprocess.run([COMMAND, "profile", "top", "--lines", "--limit=3", str(pid)], stdout=slave,
                   check=True, timeout=60)
    os.close(slave)
    text = b""
    with suppress(OSError), open(master, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            text += chunk
    rows = text.decode().splitlines()[4:7]
    assert max(map(len, rows)) == 48
    assert re.search(rf"~\S*::open server.cc:{line_of('the leak')}$", rows[0])


def growth(*words):
    rows = json.loads(heapledger("diff", "--format=json", *words).stdout)["tables"]["memory_stacks"]
    return [(one["function"], one["line"], one["growth_bytes"]) for one in rows]


def test_diff_names_the_line_that_grew_in_one_run_or_between_two(server, tmp_path):
    with running(server) as process:
        serve(process, 10)
        before = save(tmp_path / "before.json", named(process.pid))
        serve(process, LOGINS)
        assert growth(before, process.pid)[0] == (LEAK, line_of("the leak"), LEAKED)
        text = heapledger("diff", before, process.pid).stdout
        assert text.split("\nLINE")[1].splitlines()[1].startswith(LEAK_LINE)
        assert "fill_cache" not in text
        assert leaf_holding(folded(process.pid, "--base", before, "--lines"), LEAKED) == LEAK_LINE
    assert growth(before, killed_after(LOGINS + 10, server))[0] == (LEAK, line_of("the leak"),
                                                                    LEAKED)


def test_growth_within_the_sampling_error_is_marked_as_such(tmp_path):
    def top(parsed):
        new = save(tmp_path / "new.json", made_up([(9000, 100, "load"), (parsed, 100, "parse")]))
        return heapledger("profile", "top", new, "--base", old).stdout

    old = save(tmp_path / "old.json", made_up([(1000, 100, "load"), (1000, 100, "parse")]))
    assert "1 of these changed by less than its ERROR" in top(1050)
    assert "less than" not in top(2000)


def test_diff_compares_functions_when_a_new_build_has_moved_the_lines(server, tmp_path):
    (source := tmp_path / "server.cc").write_text("\n\n" + (HERE / "server.cc").read_text())
    rebuilt = build_server(tmp_path / "server", "-DSESSION_BYTES=5000", source=source)
    assert growth(killed_after(LOGINS, server), killed_after(LOGINS, rebuilt)) == [
        (LEAK, None, LOGINS * 1000)]


def test_a_process_with_jemallocs_profiler_has_two_sources(server, tmp_path):
    env = {**preloaded(jemalloc=True, stacks="all", profile_dir=tmp_path),
           "MALLOC_CONF": "prof:true,lg_prof_sample:0"}
    with started(server, env=env) as process:
        serve(process, LOGINS)
        assert top_rows(process.pid, "--lines", "--source=ledger")[0] == (LEAKED, LEAK_LINE)
        before = save(tmp_path / "before.json", named(process.pid))
        serve(process, LOGINS)
        assert leaf_holding(folded(process.pid, "--base", before, "--lines"), LEAKED) == LEAK_LINE
        assert "pending" in heapledger("profile", "top", "--wait=0", process.pid, status=1).stderr
        wait_for(lambda: f"profile top {process.pid} --source ledger"
                 in heapledger("explain", process.pid).stdout)
        process.stdin.close()
        process.wait()
    profile = max(tmp_path.glob("jeprof*"), key=os.path.getmtime)
    assert top_rows(profile, "--lines")[0] == (2 * LOGINS * 4096, LEAK_LINE)


def test_a_profile_says_so_when_stacks_are_off(server):
    done = heapledger("profile", "top", killed_after(1, server, stacks="off"), status=1)
    assert "HEAPLEDGER_STACKS is off" in done.stderr


@pytest.mark.slow
def test_go_pprof_opens_a_ledgers_profile(server, tmp_path):
    with (path := tmp_path / "heap.pb.gz").open("wb") as out:
        subprocess.run([COMMAND, "profile", "pprof", str(killed_after(LOGINS, server))], stdout=out,
                       check=True)
    live = run("go", "tool", "pprof", "-top", "-lines", "-unit=B", path)
    assert live.stderr == "" and "File: server" in live.stdout
    leak = rf"^ *{LEAKED}B .* {LEAK} \S*server.cc:{line_of('the leak')}"
    assert re.search(leak, live.stdout, re.M)
    peak = run("go", "tool", "pprof", "-top", "-sample_index=peak_space", "-unit=B", path).stdout
    assert re.search(rf"^ *{32 << 20}B .* shop::load_catalogue", peak, re.M)
