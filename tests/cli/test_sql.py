"""heapledger sql"""

import csv
import io
import json
import os
import pty
import subprocess
from contextlib import ExitStack

import pytest
from puppet import Puppet
from subject import report
from support import COMMAND, heapledger, run, total

POOLS = ("select pool, current_number_of_bytes_used as live from memory_summary_by_pool "
         "where pool in ('cache', 'io') order by pool")
TABLES_WITH_NAMES = {"memory_stacks", "memory_stack_frames", "memory_history", "memory_trends",
                     "memory_mappings"}
SUMS = ["current_count_used", "current_allocated", "current_avg_alloc", "current_max_alloc",
        "total_allocated"]
MYSQL_VIEWS = {
    "memory_by_thread_by_current_bytes": ["thread_id", "user", *SUMS],
    "memory_by_user_by_current_bytes": ["user", *SUMS],
    "memory_by_host_by_current_bytes": ["host", *SUMS],
    "memory_global_by_current_bytes": ["event_name", "current_count", "current_alloc",
                                       "current_avg_alloc", "high_count", "high_alloc",
                                       "high_avg_alloc"],
    "memory_global_total": ["total_allocated"],
}


def ask(*words):
    return json.loads(heapledger("sql", "--format", "json", *words).stdout)


@pytest.fixture
def server(tmp_path):
    with Puppet(output=tmp_path / "dump.json", precision=0) as puppet:
        puppet.tell("cache_1", "hold", 3, 1 << 20)
        puppet.tell("io_1", "hold", 10, 900)
        puppet.tell("io_1", "free", 5)
        yield puppet


@pytest.mark.parametrize("schema", ["", "performance_schema."])
def test_every_table_equals_the_dump(server, schema):
    """The library's dump has no source lines, which both commands add."""
    dumped, named = server.dump()["tables"], report(server.output)["tables"]
    for name in dumped:
        rows = named[name] if name in TABLES_WITH_NAMES else dumped[name]
        found = ask(server.output, f"select * from {schema}{name};")
        assert [list(one.items()) for one in found] == [list(one.items()) for one in rows], name


def test_running_and_killed_processes_give_the_same_answer(server):
    expected = [{"pool": "cache", "live": 3 << 20}, {"pool": "io", "live": 4500}]
    assert ask(server.pid, POOLS) == expected
    server.kill()
    assert ask(server.pid, POOLS) == expected
    assert ask(server.pid, "select pid, command, reason from snapshots") == [
        {"pid": server.pid, "command": "puppet", "reason": "dead"}]


@pytest.mark.parametrize("view", MYSQL_VIEWS)
def test_sys_views_have_mysqls_columns(server, view):
    for name in (view, f"sys.{view}", f"x${view}", f"sys.`x${view}`"):
        assert list(ask(server.pid, f"select * from {name}")[0]) == MYSQL_VIEWS[view]


def test_thread_view_is_ordered_by_bytes_and_not_by_their_text(server):
    server.tell("small_1", "hold", 1, 999)
    rows = ask(server.pid, "select * from sys.memory_by_thread_by_current_bytes")
    rows = [list(one.values())[1:] for one in rows if one["user"] != "main"]
    assert rows == [["cache", 3, "3.00 MiB", "1.00 MiB", "3.00 MiB", "3.00 MiB"],
                    ["io", 5, "4.39 KiB", "900 B", "4.39 KiB", "8.79 KiB"],
                    ["small", 1, "999 B", "999 B", "999 B", "999 B"]]


def test_raw_views_agree_with_the_tables(server):
    live = total(server.dump())["current_number_of_bytes_used"]
    assert ask(server.output, "select * from x$memory_global_total") == [{"total_allocated": live}]
    for scope in ("user", "host"):
        [one] = ask(server.output, f"select * from x$memory_by_{scope}_by_current_bytes")
        assert one["current_allocated"] == live
        assert one["current_max_alloc"] == (3 << 20) + 4500
        assert one["current_avg_alloc"] == pytest.approx(live / one["current_count_used"])
    assert ask(server.output, "select * from x$memory_global_by_current_bytes")[0] == {
        "event_name": "memory/puppet", "current_count": 8, "current_alloc": (3 << 20) + 4500,
        "current_avg_alloc": ((3 << 20) + 4500) / 8, "high_count": 13,
        "high_alloc": (3 << 20) + 9000, "high_avg_alloc": round(((3 << 20) + 9000) / 13, 4)}


def test_a_query_of_the_allocator_gets_fresh_figures():
    query = "select allocated from performance_schema.malloc_stats_totals"
    with Puppet(jemalloc=True) as puppet:
        puppet.tell("cache", "hold", 50, 1 << 20)
        done = heapledger("sql", "--format", "json", puppet.pid, query)
        assert "no fresh allocator figures" in done.stderr
        assert json.loads(done.stdout) == [{"allocated": None}]
        puppet.tell("cache", "hold", 1, 1)
        assert ask(puppet.pid, query)[0]["allocated"] >= 50 << 20


def test_idle_processes_share_one_wait(tmp_path):
    """Counts the naps of 2 ms, of which a slow machine takes fewer."""
    with ExitStack() as stack:
        pids = [stack.enter_context(Puppet()).pid for _ in range(5)]
        done = run("strace", "-o", tmp_path / "trace", "-e", "trace=clock_nanosleep", COMMAND,
                   "sql", *pids, "select * from malloc_stats_summary")
    assert done.stderr.count("no fresh allocator figures") == len(pids)
    assert (tmp_path / "trace").read_text().count("clock_nanosleep(") <= 250 + len(pids)


def test_there_can_be_more_targets_than_the_soft_limit_on_open_files(server):
    done = run("prlimit", "--nofile=20:", COMMAND, "sql", "--format=json", *[server.pid] * 40,
               "select count(*) as n from snapshots")
    assert json.loads(done.stdout) == [{"n": 40}]


def test_other_queries_ask_nothing_of_the_process(server):
    assert heapledger("sql", server.pid, POOLS).stderr == ""
    assert heapledger("sql", "--no-sample", server.pid, "select * from malloc_stats").stderr == ""
    server.tell("cache_1", "hold", 1, 1)
    server.kill()
    assert ask(server.pid, "select sample_time from malloc_stats_summary") == [
        {"sample_time": None}]


def test_several_targets_give_every_table_a_pid(server):
    with Puppet() as other:
        other.tell("cache_1", "hold", 1, 77)
        pids = (server.pid, other.pid)
        assert ask(*pids, "select pid, current_allocated as live from "
                   "x$memory_by_thread_by_current_bytes where user = 'cache'") == [
            {"pid": server.pid, "live": 3 << 20}, {"pid": other.pid, "live": 77}]
        names = [table["table_name"] for table in ask(*pids, "show tables")]
        assert len(names) == 43
        for name in names:
            columns = [one["column_name"] for one in ask(*pids, f"describe {name}")]
            assert columns[:2] == ["pid", "snapshot_id"], name


def test_a_dump_gives_the_last_snapshot_of_each_process_unless_all_are_wanted(server):
    server.dump()
    with Puppet(output=server.output) as other:
        other.tell("cache_1", "hold", 1, 77)
        other.dump()
    server.tell("cache_1", "hold", 1, 1 << 20)
    server.dump()
    query = ("select pid, snapshot_id, current_number_of_bytes_used from memory_summary_by_pool "
             "where pool = 'cache'")
    assert [tuple(one.values()) for one in ask(server.output, query)] == [
        (server.pid, 1, 4 << 20), (other.pid, 2, 77)]
    assert [tuple(one.values()) for one in ask("--all-snapshots", server.output, query)] == [
        (server.pid, 1, 3 << 20), (other.pid, 2, 77), (server.pid, 3, 4 << 20)]


def test_box_lines_up_numbers_nulls_and_wide_characters(server):
    query = "select '池' as name, 5 as number, null as x union all select 'abcde', 1234567, 'y'"
    assert heapledger("sql", server.pid, query).stdout == (
        "+-------+---------+------+\n"
        "| name  | number  | x    |\n"
        "+-------+---------+------+\n"
        "| 池    |       5 | NULL |\n"
        "| abcde | 1234567 | y    |\n"
        "+-------+---------+------+\n")


def test_mysqls_vertical_mark_gives_a_line_to_each_value(server):
    assert heapledger("sql", server.pid, "select 1 as a, 'x' as bcd\\G").stdout == (
        "---- row 1\n  a: 1\nbcd: x\n")


@pytest.mark.parametrize("form, expected", [
    ("box", "+---+\n| a |\n+---+\n"), ("csv", "a\n"), ("json", "[]\n"), ("vertical", "")])
def test_an_empty_answer_is_well_formed(server, form, expected):
    assert heapledger("sql", "--format", form, server.pid,
                      "select 1 as a where 0").stdout == expected


def test_json_keeps_every_value(server):
    assert ask(server.pid, "select 1 a, 2.5 a, x'00ff' a, 1e999 b, 9007199254740993 c") == [
        {"a": 1, "a_2": 2.5, "a_3": "0x00ff", "b": "Inf", "c": 9007199254740993}]


def test_csv_tells_null_from_empty_text(server):
    assert heapledger("sql", "--format", "csv", server.pid,
                      "select null a, '' b, 'x' || char(10) c").stdout == 'a,b,c\n,"","x\n"\n'


def test_csv_lets_no_text_run_as_a_formula_and_leaves_numbers_alone(server):
    server.tell("=6*7", "hold", 1, 4242)
    query = ("select thread_name as [@a], '+1' b, '-1' c, ' =1' d, char(9) || 1 e, 'x;=1' f, "
             "-1 g, -0.5 h, 'a-b' i from memory_summary_by_thread where count_alloc = 1")
    assert heapledger("sql", "--format", "csv", server.pid, query).stdout.splitlines() == [
        '"\'@a",b,c,d,e,f,g,h,i', '"\'=6*7","\'+1","\'-1","\' =1","\'\t1","x;=1",-1,-0.5,a-b']


def test_names_stay_text_in_every_format(server):
    name = "');\",\x1b[31m<b>"
    server.tell(name, "hold", 1, 4242)
    query = "select thread_name from memory_summary_by_thread where count_alloc = 1"
    assert ask(server.pid, query) == [{"thread_name": name}]
    text = heapledger("sql", "--format", "csv", server.pid, query).stdout
    assert list(csv.reader(io.StringIO(text))) == [["thread_name"], [name]]
    for form in ("box", "vertical", "csv"):
        ours, terminal = pty.openpty()
        subprocess.run([COMMAND, "sql", "--format", form, str(server.pid), query],
                       stdout=terminal, check=True)
        os.close(terminal)
        shown = b""
        while b"<b>" not in shown:
            shown += os.read(ours, 4096)
        os.close(ours)
        assert b"\\x1b[31m" in shown and b"\x1b" not in shown


def test_a_query_may_start_with_a_comment(server):
    assert ask(server.pid, "-- the answer\nselect 42 as n") == [{"n": 42}]


def test_a_script_comes_from_standard_input(server):
    script = "-- comment\ncreate table t (a);\ninsert into t values (7);\nDESC t; select * from t;"
    done = heapledger("sql", "--format", "csv", server.pid, "-", input=script)
    assert done.stdout == "column_name\na\na\n7\n"


@pytest.mark.parametrize("query, words", [
    ("select * from nowhere", ["nowhere", "show tables"]),
    ("describe nowhere", ["nowhere", "show tables"]),
    ("select colour from variables", ["colour", "describe TABLE"]),
    ("select pid from variables", ["several targets"]),
    ("truncate table memory_summary_global", ["heapledger reset"]),
    ("4121", ["4121", "the last argument is the query"]),
    ("select format_bytes(1) union all select format_bytes('x')", ["takes a number"]),
])
def test_a_bad_query_prints_no_rows_and_names_the_cure(server, query, words):
    done = heapledger("sql", server.pid, query, status=1)
    assert done.stdout == ""
    assert all(word in done.stderr for word in words), done.stderr


def test_bad_usage_is_refused(server, tmp_path):
    assert "too few" in heapledger("sql", server.pid, status=2).stderr
    assert "empty" in heapledger("sql", server.pid, " ;", status=2).stderr
    assert "empty" in heapledger("sql", server.pid, "-", status=2).stderr
    assert "csv" in heapledger("sql", "--format", "xml", server.pid, "select 1", status=2).stderr
    done = heapledger("sql", server.pid, tmp_path / "gone.json", "select 1", status=1)
    assert "gone.json" in done.stderr and done.stdout == ""


@pytest.mark.parametrize("comment", ["-- live_blocks", "/* malloc_stats, processes */"])
def test_a_comment_changes_no_answer(comment):
    with Puppet() as puppet:
        plain, commented = (heapledger("sql", puppet.pid, f"select part from memory_resident {end}")
                            for end in ("", comment))
    assert "heap blocks" in plain.stdout
    assert (commented.stdout, commented.stderr) == (plain.stdout, plain.stderr)


@pytest.mark.parametrize("query", [
    "select count(*) as n from MEMORY_STACKS",
    "select count(*) as n from memory_stacks join memory_stack_frames using (stack_id)",
    "select count(*) as n from sys.memory_by_host_by_current_bytes",
    "select count(*) as n from malloc_stats_totals",
    "select count(*) as n from memory_sizes",
    "create temp view v as select * from memory_history; select count(*) as n from v",
    "create table t as select * from memory_stack_frames; select count(*) as n from t",
    "create table t (a); insert into t select 1 from memory_sizes; select count(*) as n from t",
    "create table t as with recursive up(i) as (select 1 union all select i + 1 from up where "
    "i <> (select count(*) from memory_sizes)) select i from up; select count(*) as n from t",
])
def test_a_table_is_filled_however_the_query_reaches_it(server, query):
    assert ask(server.pid, query)[0]["n"] > 0
