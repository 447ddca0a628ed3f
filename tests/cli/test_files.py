"""Ledger files and JSON dumps that were saved otherwise, cut, damaged, or are something else."""

import gzip
import json
import os
import re
from datetime import datetime, timedelta, timezone

import pytest

from fuzz import CORE, build_fuzzer, run_fuzzer
from names import with_history
from subject import (SUBJECT, USED_AT, VERSION_AT, killed, listed, live_and_peak, patched, report,
                     used_part)
from support import COMMAND, SOURCE, heapledger, preloaded, read_dumps, row, run

FIXTURES = SOURCE / "tests/fixtures"
LEDGER = gzip.decompress((FIXTURES / "version1.ledger.gz").read_bytes())
DUMP = gzip.decompress((FIXTURES / "version1.json.gz").read_bytes())


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "file").write_bytes(content)
        return tmp_path / "file"
    return save


def edited(change):
    snapshot = json.loads(DUMP)
    change(snapshot)
    return json.dumps(snapshot).encode()


def refusal(target):
    done = heapledger("report", target, status=1, timeout=60)
    assert done.stdout == "" and str(target) in done.stderr
    return done.stderr


@pytest.mark.parametrize("content", [LEDGER, DUMP], ids=["ledger", "dump"])
def test_version_1_is_read_exactly(content, saved):
    snapshot = report(saved(content))
    assert_has_tables(snapshot, json.loads(DUMP)["tables"])
    pools = {one["pool"]: (one["current_number_of_bytes_used"], one["high_number_of_bytes_used"],
                           one["orphan_bytes"])
             for one in snapshot["tables"]["memory_summary_by_pool"]}
    assert (pools["reader"], pools["loader"]) == ((7000, 10000, 0), (1500, 1500, 1500))
    assert row(snapshot, "memory_handoffs", from_pool="reader", to_pool="writer")["bytes"] == 3000


def assert_has_tables(snapshot, tables, ignored=()):
    """A later version may add tables and columns."""
    for table, rows in tables.items():
        for one, expected in zip(snapshot["tables"][table], rows, strict=True):
            expected = {name: expected[name] for name in expected if name not in ignored}
            assert {name: one[name] for name in expected} == expected, table


def stored(suffix, version=2):
    return gzip.decompress((FIXTURES / f"version{version}.{suffix}.gz").read_bytes())


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("suffix", ["json", "tree.json"])
def test_later_dumps_are_read_whole_with_their_names(suffix, saved, version):
    snapshot = report(saved(stored(suffix, version)))
    assert_has_tables(snapshot, json.loads(stored(suffix, version))["tables"])
    assert row(snapshot, "memory_stacks", function="leak")["line"] == 29


def test_diff_refuses_to_compare_a_tree_with_one_process(tmp_path):
    tree, one = tmp_path / "tree.json", tmp_path / "json"
    for path in tree, one:
        path.write_bytes(stored(path.name))
    for sides in (tree, one), (one, tree):
        assert f"{tree} is a tree" in heapledger("diff", *sides, status=1).stderr
    heapledger("diff", tree, tree)


@pytest.mark.parametrize("version", [2, 3])
def test_a_later_ledger_is_read_exactly(saved, version):
    """Its program is gone, so it has no names, and no frames for inlined calls."""
    snapshot = report(saved(stored("ledger", version)))
    tables = json.loads(stored("json", version))["tables"]
    frames = tables.pop("memory_stack_frames")
    assert_has_tables(snapshot, tables, ignored={"function", "file", "line", "name"})
    found, expected = ({(one["stack_id"], one["build_id"], one["offset"]) for one in rows}
                       for rows in (snapshot["tables"]["memory_stack_frames"], frames))
    assert found == expected
    whole = row(snapshot, "memory_summary_global")
    assert (whole["inherited_bytes"], whole["mapped_bytes"]) == (4 << 20, 8 << 20)
    assert row(snapshot, "memory_summary_by_pool", pool="worker")["orphan_bytes"] == 399 * 20000
    assert row(snapshot, "memory_trends", scope="pool", name="worker")["trend"] == "growing"


@pytest.mark.parametrize("sampled, ending", [
    ("2026-01-31T12:00:00.000Z", "(~ estimates)"), ("2026-01-31T11:59:59.900Z", "(~ estimates)"),
    ("2026-01-31T11:59:59.899Z", "(at 11:59:59)"),
    ("2026-01-30T12:00:00.000Z", "(at 2026-01-30 12:00:00)")])
def test_a_sample_shows_its_time_only_if_it_is_older_than_a_moment(sampled, ending, saved):
    def backdate(snapshot):
        snapshot["time"] = "2026-01-31T12:00:00.000Z"
        for one in snapshot["tables"]["memory_resident"]:
            one["sample_time"] = sampled

    text = heapledger("report", saved(edited(backdate))).stdout
    assert f"mmap {ending}" in " ".join(text.split())


def test_a_dump_comes_back_byte_for_byte(tmp_path):
    dump = tmp_path / "dump.json"
    run(SUBJECT, "hold", 5, env=preloaded(jemalloc=True, output=dump, stacks="off"))
    again = heapledger("report", "--format=json", dump).stdout
    assert re.sub(r'(?<="memory_trends":)\[.*?\]', "[]", again) == dump.read_text() != again
    # Call stacks gain their names in the first pass, and nothing in the next.
    run(SUBJECT, "hold", 5, env=preloaded(jemalloc=True, output=dump, stacks="all"))
    dump.write_text(heapledger("report", "--format=json", dump).stdout)
    assert "subject.c" in dump.read_text()
    assert heapledger("report", "--format=json", dump).stdout == dump.read_text()


def jq(*flags):
    return lambda dump: run("jq", *flags, ".", input=dump.decode()).stdout.encode()


def in_local_time(match):
    time = datetime.fromisoformat(match[0].decode().replace("Z", "+00:00"))
    return str(time.astimezone(timezone(timedelta(hours=5.5)))).encode()


SAVED_FORMS = {
    "local time": lambda dump: re.sub(rb"[-\d]{10}T[:.\d]+Z", in_local_time, dump),
    "jq": jq(),
    "jq sorted": jq("--sort-keys", "--tab", "--ascii-output"),
    "jq array": jq("--slurp"),
    "crlf": lambda dump: jq()(dump).replace(b"\n", b"\r\n"),
    "byte-order mark": lambda dump: b"\xef\xbb\xbf" + dump,
    "utf-16": lambda dump: dump.decode().encode("utf-16"),
    "no newline": bytes.rstrip,
    "blank lines": lambda dump: b"\n \n" + dump + b"\n\n",
    "exponent": lambda dump: dump.replace(b":7000,", b":7e+3,"),
    "later additions": lambda dump: dump.replace(b'"tables":{', b'"new":1,"tables":{"t":[],')
                                        .replace(b'"count_free"', b'"more":[],"count_free"'),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_dump_opens_however_it_was_saved(form, saved):
    expected = report(saved(DUMP))
    content = SAVED_FORMS[form](DUMP)
    done = heapledger("report", "--format=json", saved(content))
    assert content != DUMP and json.loads(done.stdout) == expected and done.stderr == ""


@pytest.mark.parametrize("content, count, line", [
    (DUMP + DUMP[:900], 1, 2),
    (DUMP[:900] + DUMP, 1, 1),
    (DUMP + DUMP[:DUMP.index(b"[{") + 1] + DUMP, 2, 2),
    (DUMP + b'[warn] {"the program": "logs too"}\n' + DUMP, 2, 2),
    (DUMP + b"\0" * 4096, 1, 2),
], ids=["cut end", "cut start", "cut middle", "log line", "zeros"])
def test_what_is_no_whole_snapshot_is_passed_over_with_a_warning(content, count, line, saved):
    done = heapledger("list", saved(content))
    assert len(done.stdout.splitlines()) == 1 + count
    assert "passed over" in done.stderr and f"line {line}" in done.stderr


def test_any_snapshot_of_several_processes_can_be_chosen(tmp_path):
    dump = tmp_path / "all.json"
    for size in (10, 20, 30):
        run(SUBJECT, "hold", size, env=preloaded(output=dump))
    assert [(one["snapshot"], one["pid"]) for one in listed(dump)] == \
        [(number, one["pid"]) for number, one in enumerate(read_dumps(dump), 1)]
    assert [live_and_peak(report(f"{dump}{choice}"))[0]
            for choice in ("", "@1", "@2", "@-1", "@-3")] == [30, 10, 20, 30, 10]
    assert "the last of 3 snapshots" in heapledger("report", dump).stderr
    for choice in ("@0", "@4", "@-4", "@99999999999999999999"):
        assert "choose from @1 to @3" in heapledger("report", f"{dump}{choice}", status=1).stderr
    dump.rename(tmp_path / "named@1")
    assert live_and_peak(report(tmp_path / "named@1")) == (30, 30)


@pytest.mark.parametrize("choice, number", [("@2", 2), ("@-1", 3)])
def test_a_chosen_snapshot_is_listed_under_its_own_number(choice, number, saved):
    target = f"{saved(DUMP * 3)}{choice}"
    assert [one["snapshot"] for one in listed(target)] == [number]
    assert heapledger("list", target).stdout.splitlines()[1].startswith(f"@{number} ")


def first_pool(snapshot):
    return snapshot["tables"]["memory_summary_by_pool"][0]


BAD_FILES = {
    "empty": (b"", "it is empty"),
    "program": (b"\x7fELF" + bytes(100), "neither a ledger nor a JSON dump"),
    "other json": (b'{"format": "other"}', "neither a ledger nor a JSON dump"),
    "text summary": (b"heapledger: sh [1] at exit\n", "HEAPLEDGER_FORMAT=json"),
    "gzip": (gzip.compress(DUMP), "gunzip"),
    "cut dump": (DUMP[:900], "cut short"),
    "broken dump": (DUMP.replace(b'"tables":', b'"tables"?'), "damaged at byte"),
    "false starts": (b'{"format":"heapledger","a":' * 20000, "damaged in too many places"),
    "newer dump": (edited(lambda it: it.update(version=3)), "newer"),
    "no pid": (edited(lambda it: it.pop("pid")), 'no valid "pid"'),
    "no total": (edited(lambda it: it["tables"].pop("memory_summary_global")), "0 rows"),
    "no figure": (edited(lambda it: first_pool(it).pop("count_free")), "count_free is missing"),
    "fraction": (edited(lambda it: first_pool(it).update(count_free=1.5)), "not a whole number"),
    "no name": (edited(lambda it: first_pool(it).update(pool=7)), "pool is not text"),
    "newer ledger": (patched(LEDGER, VERSION_AT, "=I", 999), "newer"),
    "ledger magic only": (LEDGER[:8], "cut short"),
    "ledger cut in header": (LEDGER[:500], "cut short"),
    "ledger cut in records": (LEDGER[:-64], "cut short"),
    "ledger with wild size": (patched(LEDGER, USED_AT, "=I", 2**32 - 1), "cut short"),
    "ledger overwritten": (LEDGER[:1024] + b"\xaa" * len(LEDGER), "damaged"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(name, saved):
    content, cause = BAD_FILES[name]
    assert cause in refusal(saved(content))


def test_what_is_no_regular_file_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    assert "a pipe or a device" in refusal(tmp_path / "fifo")
    assert "a pipe or a device" in refusal("/dev/zero")
    assert "Is a directory" in refusal(tmp_path)
    assert "No such file" in refusal(tmp_path / "missing")


def test_too_large_a_dump_is_refused(saved):
    os.truncate(path := saved(DUMP), 1 << 31)
    assert "up to 1 GiB" in refusal(path)


def test_list_goes_on_past_bad_files(ledger_dir):
    pid = killed("hold", 1)
    os.mkfifo(ledger_dir / "1.ledger")
    (ledger_dir / "2.ledger").symlink_to(f"{pid}.ledger")
    (ledger_dir / "3.ledger").write_bytes(BAD_FILES["newer ledger"][0])
    (ledger_dir / "4.ledger").touch()
    assert [one["pid"] for one in listed()] == [pid]
    assert "3.ledger: its format is newer" in heapledger("list").stderr


@pytest.mark.slow
@pytest.mark.parametrize("size", [0, 4096, len(LEDGER) - 1])
def test_a_ledger_that_shrinks_while_it_is_read_is_named(size, saved):
    path = saved(LEDGER)
    done = run("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
               "-ex", "handle SIGBUS nostop noprint pass", "-ex", "break snapshot_take",
               "-ex", "run", "-ex", f"shell truncate -s {size} {path}", "-ex", "continue",
               "--args", COMMAND, "report", path)
    assert "the file shrank" in done.stderr and "exited with code 01" in done.stdout


def test_names_stay_text_on_the_terminal(saved):
    def rename(snapshot):
        snapshot["command"] = first_pool(snapshot)["pool"] = "\033[2J\n"

    (path := saved(edited(rename))).with_name("old").write_bytes(DUMP)
    for words in (["report", "--all"], ["list"], ["diff", path.with_name("old")]):
        output = heapledger(*words, path).stdout
        assert "\033" not in output and "\\x1b[2J\\x0a" in output


@pytest.mark.slow
def test_fuzzing_finds_no_fault_in_the_ledger_reader(tmp_path, ledger_dir):
    busy = used_part(ledger_dir / f"{killed('hold', 1, 'busy', jemalloc=True)}.ledger")
    assert run_fuzzer(build_fuzzer(tmp_path, "ledger", CORE), [LEDGER, busy], runs=10000) > 500


@pytest.mark.slow
def test_fuzzing_finds_no_fault_in_the_dump_reader(tmp_path):
    sources = [*CORE, "src/cli/common/cli.c", "src/cli/target/dump*.c"]
    fuzzer = build_fuzzer(tmp_path, "dump", sources, ["jansson"])
    stacks = with_history()
    # Without the large tables, most mutations of this seed fall on the stacks and the history.
    stacks["tables"] = {name: rows for name, rows in stacks["tables"].items() if "_by_" not in name}
    seeds = [DUMP, DUMP[:900] + DUMP, json.dumps(stacks).encode()]
    assert run_fuzzer(fuzzer, seeds, runs=2000) > 250
