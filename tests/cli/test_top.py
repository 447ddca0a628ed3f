"""heapledger top, on a real terminal: tmux."""

import gzip
import json
import os
import pty
import re
import shutil
import subprocess
import time

import pytest
from puppet import Puppet
from summary import SERVER, Server, line_of
from support import COMMAND, SOURCE, heapledger

MIB = 1 << 20


@pytest.fixture
def server(tmp_path):
    with Puppet(output=tmp_path / "dump.json", precision=0) as puppet:
        puppet.tell("cache_1", "hold", 3, MIB)
        puppet.tell("cache_2", "hold", 2, MIB)
        puppet.tell("io_1", "hold", 300, 1024)
        puppet.tell("purge", "free", 100)
        yield puppet


def test_each_view_shows_its_figures(terminal, server):
    terminal.start(server.pid)
    terminal.expect(rf"^puppet  pid {server.pid}  running")
    terminal.expect(r"^Live +5\.20 MiB")
    terminal.expect(r"^cache +2 +5\.00 MiB +5\.00 MiB .*\nio +1 +200 KiB +300 KiB")
    terminal.press("2")
    tid = terminal.expect(r"^cache_1 +cache +(\d+) +3\.00 MiB")[1]
    assert open(f"/proc/{server.pid}/task/{tid}/comm").read() == "cache_1\n"
    terminal.press("Tab")
    terminal.expect(r"^memory/puppet +5\.20 MiB +5\.29 MiB")
    terminal.press("4")
    terminal.expect(r"^io +purge +100 KiB +0 B +100 +0$")
    terminal.press("6")
    terminal.expect(r"^USER +HOST .*\n\S+ +\S+ +5\.20 MiB")
    terminal.press("q")
    terminal.expect("^status 0$", without="puppet")


def test_allocator_view_asks_for_a_sample(terminal):
    with Puppet(jemalloc=True) as puppet:
        puppet.tell("cache", "hold", 4, 16 * MIB)
        terminal.start("--view", "allocator", puppet.pid)
        terminal.resize(80, 40)
        terminal.expect(r"not sampled[\s\S]*waits for the next allocation")
        # It asks again every few seconds, so one allocation would not do on a slow machine.
        terminal.expect(r"^RESIDENT MEMORY[\s\S]*^jemalloc 5[\s\S]*^huge +\d\d\.\d MiB +4 +0",
                        without="waits for", meanwhile=lambda: puppet.tell("cache", "hold", 1, 1))


def test_growth_comes_and_goes_and_change_stays_until_z(terminal, server):
    terminal.start(server.pid)
    terminal.expect(r"^io +1 +200 KiB +300 KiB +0 B +0 B +0 +0 B$")
    terminal.resize(500, 24)  # so that the step stays in the graph, however slow the machine is
    server.tell("io_1", "hold", 8, MIB)
    terminal.expect(r"^io +1 +8\.20 MiB +8\.20 MiB +0 B +\+8\.00 MiB")
    terminal.expect(r"^ 13\.2 MiB +\S*█+\n.*\n 5\.20 MiB ▁+\S*█$")
    terminal.press("z")
    terminal.expect(r"^io +1 +8\.20 MiB +8\.20 MiB +0 B +0 B")


def read_once(terminal):
    """Going on after a pause takes a reading, however long the interval is."""
    terminal.press("Space")
    terminal.expect("paused")
    terminal.press("Space")
    terminal.expect("running")


@pytest.mark.parametrize("view", ["pools", "threads"])
def test_rates_are_the_change_over_the_time_between_readings(terminal, server, view):
    started = time.monotonic()
    terminal.start("--interval=3600", "--view", view, server.pid)
    terminal.expect("running")
    shown = time.monotonic()
    terminal.resize(120, 24)
    server.tell("io_1", "hold", 40000, 4096)
    server.tell("io_1", "free", 20000)
    shortest = time.monotonic() - shown
    read_once(terminal)
    found = terminal.expect(r"^io.* \+([\d.]+) (.)iB +\+78\.1 MiB +([\d,]+) +([\d.]+) (.)iB")
    longest = time.monotonic() - started
    scale = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
    growth, allocated = float(found[1]) * scale[found[2]], float(found[4]) * scale[found[5]]
    allocations = int(found[3].replace(",", ""))
    assert 40000 / longest < allocations < 40000 / shortest
    assert allocated == pytest.approx(allocations * 4096, rel=0.02)
    assert growth == pytest.approx(allocated / 2, rel=0.02)


def test_a_reset_or_an_exit_gives_no_false_rate(terminal, server):
    terminal.start("--interval=3600", server.pid)
    terminal.expect("running")
    terminal.resize(120, 24)
    heapledger("reset", server.pid)
    server.tell("cache_2", "exit")
    read_once(terminal)
    terminal.expect(r"^cache +1 +5\.00 MiB +\S+ MiB +0 B +0 B +0 +0 B +5 +2\.00 MiB +\S+$")
    terminal.expect(r"^io +1 +200 KiB +200 KiB +0 B +0 B +0 +0 B")
    terminal.press("2")
    terminal.expect(r"^io_1 .* 200 KiB +0 B +0 B +- +- +200$", without="cache_2")


def test_rows_sort_by_any_column_either_way(terminal, server):
    terminal.start(server.pid)
    terminal.expect("▼LIVE")
    terminal.press("Left", "<")
    terminal.expect(r"▲POOL.*\ncache .*\n(idle .*\n)?io .*\nmain ")
    terminal.press("r")
    terminal.expect(r"▼POOL.*\n(purge .*\n)?main .*\nio ")
    terminal.press(*["Right"] * 8)
    terminal.expect(r"▼BLOCKS\nio .* 200$")


def test_a_filter_keeps_the_rows_that_match(terminal, server):
    terminal.start("--view=threads", "--sort=thread", "--filter=CACHE", server.pid)
    terminal.expect(r"^cache_1 .*\ncache_2 [\s\S]*1 of 2$", without="io_1")
    terminal.press("Escape")
    terminal.expect("^io_1 ")
    terminal.press("/", "i", "o", "q")
    terminal.expect("No threads match")
    terminal.press("BSpace", "Enter")
    terminal.expect(r"^io_1 [\s\S]*^Filter: io  q quit", without="cache_1")


def test_the_cursor_follows_its_row_and_enter_splits_it(terminal, server):
    terminal.start(server.pid)
    terminal.expect("1 of ")
    terminal.press("Down")
    terminal.expect("2 of ")
    server.tell("io_1", "hold", 8, MIB)
    terminal.expect("1 of ")
    terminal.press("Enter")
    terminal.expect(r"^pools > io > events\n.*\nmemory/puppet +8\.20 MiB.*\n\n")
    terminal.press("3", "Enter")
    terminal.expect(r"^events > memory/puppet > pools\n.*\nio +8\.20 MiB.*\ncache +5\.00 MiB")
    terminal.press("Escape")
    terminal.expect(r"\[3 events\]")


def test_a_pool_opens_into_its_stacks_and_their_frames(terminal):
    with Server(stacks="all") as server:
        server.tell("login", "flush")
        terminal.start(server.pid)
        terminal.expect(r"^main +1 +8\.\d\d MiB")
        terminal.press("s")
        terminal.expect(rf"^pools > main > stacks\n.*\nsession_open +{line_of('session_open')} "
                        r"+main +8\.00 MiB +exact", without="flusher")
        terminal.press("Enter")
        terminal.expect(rf"^pools > main > session_open > frames\n.*\nxmalloc .* server +0\n"
                        rf"session_open .*\nhandle_login +{line_of('handle_login')} +server +2\n")
        terminal.press("BSpace", "BSpace", "Down", "Enter", "Enter")
        terminal.expect(r"^pools > std::thread > memory/server > stacks\n.*\n.*insert .*flusher")
        terminal.press("Enter")
        terminal.expect(r"\(inlined\)[\s\S]*^flusher ")
        terminal.press("3", "s")
        terminal.expect(r"^events > memory/server > stacks\n.*\nsession_open .*\n.*insert ")


def test_the_change_of_a_stack_counts_from_z_in_another_view(terminal):
    with Server(stacks="all") as server:
        terminal.start(server.pid)
        terminal.expect("running")
        terminal.resize(140, 24)
        server.tell("login")
        terminal.expect(r"^main .* \+8\.00 MiB +0 +0 B")
        terminal.press("z")
        terminal.expect(r"^Peak .* Change 0 B")
        server.tell("login", "login")
        terminal.press("7")
        terminal.expect(r"^session_open .* 24\.0 MiB +exact +\S+ +\+16\.0 MiB")


def test_stacks_can_be_opened_during_a_pause_and_after_the_end(terminal):
    with Server() as server:
        server.tell("login")
        terminal.start(server.pid)
        terminal.expect(r"Growth 0 B/s")
        terminal.press("Space", "7")
        terminal.expect(r"paused[\s\S]*^session_open ")
        terminal.press("1", "Space")
        terminal.expect(r"running[\s\S]*^main ")
        server.tell("flush")
    terminal.expect("ended")
    terminal.press("7")
    terminal.expect(r"^session_open .*\n.*insert ")


def test_a_missing_file_is_named(terminal, tmp_path):
    program = shutil.copy(SERVER, tmp_path / "gone")
    with Server(program) as server:
        server.tell("spike")
    program.unlink()
    terminal.start(server.pid)
    terminal.expect(r"^main ")
    terminal.press("7")
    terminal.expect(r"^Warning: no names from [\s\S]*^gone\+0x")


@pytest.mark.slow
def test_a_leak_gets_a_trend_in_pools_events_and_stacks(terminal):
    with Server() as server:
        def leak():
            server.tell("drip")
            time.sleep(0.1)

        terminal.start(server.pid)
        for key, row in ("1", "main"), ("3", "memory/server"), ("7", "session_open"):
            terminal.expect("running")
            terminal.press(key)
            terminal.expect(rf"^{row} .* \+[\d.]+ [KM]iB/s", meanwhile=leak)


def test_the_trend_is_shown_on_a_narrow_terminal_while_a_row_grows(terminal, server, tmp_path):
    snapshot = server.dump()
    snapshot["tables"]["memory_trends"] = [
        {"scope": scope, "name": name, "stack_id": None, "trend": trend,
         "growth_bytes_per_second": rate, "since": None}
        for scope, name, trend, rate in [("event", "cache", "growing", 1),
                                         ("pool", "cache", "steady", 0),
                                         ("pool", "io", "growing", 2048)]]
    (tmp_path / "edited.json").write_text(json.dumps(snapshot))
    terminal.start(tmp_path / "edited.json")
    terminal.expect(r"TREND\ncache .* steady\nio .* \+2\.00 KiB/s\nmain .* -$")


def test_a_ledger_of_the_first_format_says_why_it_has_no_stacks(terminal, tmp_path):
    ledger = tmp_path / "old.ledger"
    ledger.write_bytes(gzip.decompress((SOURCE / "tests/fixtures/version1.ledger.gz").read_bytes()))
    terminal.start("--view=stacks", ledger)
    terminal.expect("^No stacks: .*older library")


def test_a_long_list_scrolls(terminal, server):
    for number in range(60):
        server.tell(f"w_{number}", "hold", 1, 100 - number)
    terminal.start("--view=threads", "--filter=w_", server.pid)
    terminal.expect(r"^w_0 [\s\S]*1 of 60$", without="w_59")
    terminal.press("End")
    terminal.expect(r"^w_59 .*\n.*60 of 60$", without="w_0 ")
    terminal.press("PPage", "Home")
    terminal.expect(r"^w_0 ")


def test_the_picture_fits_each_size(terminal, server):
    terminal.start(server.pid, environment=("LC_ALL=C.UTF-8", "COLUMNS=80", "LINES=24"))
    terminal.expect("BYTES/s$", without="ORPHANS")
    terminal.resize(140, 40)
    terminal.expect(r"ORPHANS +TREND$[\s\S]*^q quit")
    terminal.resize(40, 10)
    terminal.expect(r"^cache +2 +5\.00 MiB +5\.00 MiB$")
    terminal.resize(25, 3)
    terminal.expect("Too small")
    terminal.resize(80, 24)
    terminal.press("?")
    terminal.expect(r"^q +quit$[\s\S]*^FROM, TO.*\n[\s\S]*Any key")


@pytest.mark.parametrize("end", [Puppet.kill, Puppet.finish])
def test_the_last_figures_stay_when_the_process_ends(terminal, server, end):
    terminal.start(server.pid)
    terminal.expect("running")
    server.tell("cache_1", "hold", 2, MIB)
    end(server)
    terminal.expect(r"ended[\s\S]*^cache +2 +7\.00 MiB +7\.00 MiB +- +\+2\.00 MiB +- +-$")
    terminal.press("2")
    terminal.expect(r"^cache_1 .* 5\.00 MiB")


def test_a_dead_process_has_no_time_and_no_rates(terminal, server):
    server.kill()
    terminal.start(server.pid)
    terminal.expect(r"ended[\s\S]*^cache +2 +5\.00 MiB +5\.00 MiB +- +- +- +-$", without="UTC")


def test_a_dump_shows_its_warnings_and_marks_a_rough_peak(terminal, server, tmp_path):
    snapshot = server.dump()
    snapshot["warnings"] = ["too many \x1b[2Jpools"]
    for pool in snapshot["tables"]["memory_summary_by_pool"]:
        pool["high_bytes_error"] = 4096 if pool["pool"] in ("cache", "io") else 0
    (tmp_path / "edited.json").write_text(json.dumps(snapshot))
    terminal.start(tmp_path / "edited.json")
    terminal.expect(r"  dump .*UTC$[\s\S]*^Warning: too many \\x1b\[2Jpools$")
    terminal.expect(r"^cache +2 +5\.00 MiB +5\.00 MiB .*\nio +1 +200 KiB +≤300 KiB")


def test_a_ledger_that_shrinks_leaves_the_last_figures_and_an_error(terminal, server, ledger_dir):
    terminal.start(server.pid)
    terminal.expect("running")
    [ledger] = ledger_dir.iterdir()
    os.truncate(ledger, 0)
    terminal.expect(r"unreadable[\s\S]*cannot read[\s\S]*^cache +2 +5\.00 MiB")
    terminal.press("q")
    terminal.expect(r"cannot read[\s\S]*^status 1$")


@pytest.mark.parametrize("locale, shown", [("C.UTF-8", "池"), ("C", r"\\xe6\\xb1\\xa0")])
def test_names_stay_text(terminal, server, locale, shown):
    server.tell("\x1b[2J%n\udcff", "hold", 9, MIB)
    server.tell("池", "hold", 8, MIB)
    terminal.start(server.pid, environment=[f"LC_ALL={locale}"])
    terminal.expect(rf"^\\x1b\[2J%n\\xff +1 +9\.00 MiB.*\n{shown} +1 +8\.00 MiB")
    assert terminal.screen().isascii() == (locale == "C")


@pytest.mark.parametrize("refusal", ["", "1"])
def test_no_color_turns_colour_off(terminal, server, refusal):
    terminal.start(server.pid, environment=[f"NO_COLOR={refusal}"])
    terminal.expect("q quit")
    assert bool(re.search(r"\x1b\[3[0-7]m", terminal.screen("-e"))) == (not refusal)


@pytest.mark.parametrize("kind", ["dumb", "no-such-terminal"])
def test_a_useless_terminal_is_refused(terminal, server, kind):
    terminal.start(server.pid, environment=[f"TERM={kind}"])
    terminal.expect(rf"type '{kind}'[\s\S]*^status 1$")


def test_top_ends_when_its_terminal_goes_without_a_signal(server):
    ours, theirs = pty.openpty()
    top = subprocess.Popen([COMMAND, "top", str(server.pid)], stdin=theirs, stdout=theirs,
                           stderr=subprocess.DEVNULL, env={**os.environ, "TERM": "xterm"})
    os.close(theirs)
    try:
        shown = b""
        while b"quit" not in shown:
            shown += os.read(ours, 4096)
        os.close(ours)
        assert top.wait(timeout=60) in (0, 1)
    finally:
        top.kill()


@pytest.mark.parametrize("flag, status, word", [
    ("--interval=1", 1, "heapledger report"), ("--interval=0", 2, "0.1"),
    ("--interval=nan", 2, "nan"), ("--interval=1x", 2, "1x"), ("--view=pool", 2, "pools|threads"),
    ("--sort=size", 2, "LIVE, PEAK"), ("--filter=" + "x" * 200, 2, "127"),
])
def test_bad_usage_names_the_cure(server, flag, status, word):
    assert word in heapledger("top", flag, server.pid, status=status).stderr
