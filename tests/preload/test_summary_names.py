"""Names of stacks and pools in the summary, as the library and the command find them."""

import fcntl
import os
import random
import re
import shutil
import struct

import pytest

from subject import SUBJECT
from summary import SERVER, Server, line_of
from support import BUILD, heapledger, preloaded, run


def summary_at_exit(*commands, program=SERVER, **options):
    return run(program, input="".join(f"{c}\n" for c in commands), env=preloaded(**options)).stderr


def assert_fits_a_screen(text):
    assert len(text.splitlines()) <= 23 and max(map(len, text.splitlines())) <= 80, text


@pytest.mark.parametrize("program", [SERVER, SERVER.with_name("server-without-id")])
def test_the_library_names_the_users_function_and_the_threads(program):
    text = summary_at_exit("login", "flush", program=program, stacks="all")
    assert re.search(r"ERROR\n  session_open < handle_login +main +8.00 MiB exact\n"
                     r"  store::Cache::insert < flusher +std::thread flusher +4.00 MiB exact\n",
                     text), text
    assert re.search(r"\n  std::thread .*\n    threads run flusher\n", text), text
    assert_fits_a_screen(text)


def test_a_blank_line_stands_before_each_table_and_after_the_last():
    totals, *tables, ending = summary_at_exit("login", "flush", stacks="all").split("\n\n")
    assert [table.split()[0] for table in tables] == ["STACK", "POOL", "EVENT"]
    assert all(row.startswith("  ") for table in tables for row in table.splitlines()[1:])
    assert totals.splitlines()[-1].startswith("peak ") and "\nresident " in ending


def test_the_peak_is_named_when_it_has_been_freed():
    text = summary_at_exit("spike")
    assert re.search(r"AT PEAK\n  load_everything < main +main +~64.\d MiB\n", text), text
    assert_fits_a_screen(text)


@pytest.mark.parametrize("step", ["hold", "spike"])
def test_no_stack_is_shown_to_hold_more_than_the_whole_heap(step, tmp_path):
    # The block is sampled in 63% of the runs, and then stands for 6.18 KiB.
    dumps = [tmp_path / f"{number}.json" for number in range(20)]
    for dump in dumps:
        run(SUBJECT, step, 4000, env=preloaded(stacks=4000, output=dump))
    texts = [heapledger("report", "--all", dump).stdout for dump in dumps]
    shown = re.findall(r"^STACK.*\n.* main +~?([\d.]+ KiB)", "".join(texts), re.MULTILINE)
    assert set(shown) == {"3.91 KiB"}
    assert not any("STACK" in heapledger("report", dump).stdout for dump in dumps)


def test_run_gives_the_file_and_line():
    text = heapledger("run", "--", SERVER, input="login\nflush\n").stderr
    assert re.search(rf"\n  session_open {line_of('session_open')} < handle_login +main ", text)
    assert re.search(rf"::insert {line_of('insert')} .* std::thread flusher +4.\d\d MiB", text)
    assert_fits_a_screen(text)


def test_a_stripped_program_has_offsets_that_addr2line_understands(tmp_path):
    run("strip", "-o", tmp_path / "bare", SERVER)
    text = summary_at_exit("spike", program=tmp_path / "bare")
    offset = re.search(r"AT PEAK\n  bare\+(0x\w+) ", text)[1]
    assert line_of("load_everything") in run("addr2line", "-e", SERVER, offset).stdout


@pytest.mark.parametrize("build", ["server", "server-without-id"])
def test_names_never_come_from_a_file_that_replaced_the_program(tmp_path, build):
    program = shutil.copy(SERVER.with_name(build), tmp_path / "server")
    other = "server-rebuilt" if build == "server" else build
    renamed = SERVER.with_name(other).read_bytes().replace(b"session_open", b"another_name")
    with Server(program, output=tmp_path / "summary") as server:
        server.tell("login")
        assert "session_open" in server.summary()
        program.unlink()
        program.write_bytes(renamed)
        text = server.summary()
    assert "session_open" in text and "another_name" not in text


def test_a_file_with_damaged_sections_gives_offsets(tmp_path):
    original, chance = SERVER.read_bytes(), random.Random(1)
    start, = struct.unpack_from("=Q", original, 0x28)
    program, named = shutil.copy(SERVER, tmp_path / "server"), 0
    for _ in range(40):
        damaged = bytearray(original)
        for _ in range(150):
            damaged[chance.randrange(start, len(damaged))] = chance.choice([0, 2, 11, 128, 255])
        program.write_bytes(damaged)
        text = summary_at_exit("login", "schedule", program=program)
        assert re.search(r"ERROR\n.* main +8.\d\d MiB", text), text
        named += "session_open" in text
    assert 0 < named < 40


def is_locked(path):
    with open(path, "rb") as file:
        wanted = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0)
        return struct.unpack_from("h", fcntl.fcntl(file, fcntl.F_GETLK, wanted))[0] != fcntl.F_UNLCK


def test_reading_symbols_keeps_the_programs_lock_on_its_file(tmp_path):
    program = shutil.copy(SERVER, tmp_path / "server")
    with Server(program, output=tmp_path / "summary") as server:
        def descriptors():
            return len(os.listdir(f"/proc/{server.pid}/fd"))

        before = descriptors()
        server.tell("login")
        assert "session_open" in server.summary() and descriptors() == before
        server.tell("lock", "schedule")
        for _ in range(12):
            assert is_locked(program) and "session_open" in server.summary()
        assert is_locked(program) and descriptors() == before + 2


def test_a_pool_that_starts_in_a_lambda_has_a_plain_name():
    assert "\n  Scheduler::start::{lambda#1} (" in summary_at_exit("schedule")


def demangle(symbols):
    lines = "".join(f"{symbol}\n" for symbol in symbols)
    return run("setarch", "-R", BUILD / "tests/summary/demangle", input=lines).stdout.splitlines()


NAMES = {
    "worker.lto_priv.0": "worker",
    "_ZN12_GLOBAL__N_16workerEPv": "worker",
    "_ZN5storeL4loadB5cxx11Ev.cold": "store::load",
    "_ZN5store5CacheISt6vectorIiSaIiEELi12EED2Ev": "store::Cache::~Cache",
    "_ZZN4node9Scheduler5StartEvENUlPvE0_4_FUNES1_": "node::Scheduler::Start::{lambda#2}",
    "_ZN6server4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE.llvm.1":
        "server::main::{{closure}}",
    "_ZN54_$LT$server..Session$u20$as$u20$core..clone..Clone$GT$5clone17h0123456789abcdefE":
        "<server::Session as core::clone::Clone>::clone",
    "_ZThn8_N1A1fEv": "_ZThn8_N1A1fEv",
}


def test_symbols_become_plain_names_or_stay_as_they_are():
    assert demangle(NAMES) == list(NAMES.values())


def test_the_names_of_a_real_library_are_those_of_cxxfilt():
    library = run("g++", "-print-file-name=libstdc++.so").stdout.strip()
    symbols = re.findall(r" [TW] (_ZNK?(?:St|\d)\w+)", run("nm", "-D", library).stdout)
    theirs = run("c++filt", "-p", input="\n".join(symbols)).stdout.splitlines()
    compared = 0
    for ours, name in zip(demangle(symbols), theirs, strict=True):
        if "operator" not in name:
            while (shorter := re.sub(r"<[^<>]*>|\[abi:\w+\]", "", name)) != name:
                name = shorter
            assert ours == name
            compared += 1
    assert compared > 2000


def test_symbols_that_are_cut_or_nested_without_end_do_no_harm():
    symbols = [symbol[:length] for symbol in NAMES for length in range(1, len(symbol))]
    endless = ["_Z" + "Z" * 2000, "_Z1f" + "I1a" * 600, "_Z1fI" + "L" * 2000, "_Z" + "9" * 30]
    assert demangle(symbols + endless)[len(symbols):] == endless
