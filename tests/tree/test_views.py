"""A tree in `sql`, `top` and `list`."""

import json
import os
import re
import subprocess
import termios

import pytest

from support import COMMAND, heapledger
from tree import LIVE, MIB, tree


@pytest.fixture
def service(family):
    """A root with 8 MiB, and workers with 1, 2 and 3 MiB more. A last fork has no ledger."""
    root = family.start(stacks="all").use("load", range(8), MIB, pool="red")
    workers = [root.fork().use("cache", range(10, 11), size * MIB, pool="red")
               for size in (1, 2, 3)]
    return root, *workers, root.fork()


def ask(target, query, *flags):
    return [tuple(one.values()) for one in json.loads(
        heapledger("sql", "--tree", "--format=json", *flags, target, query).stdout)]


def test_sql_has_the_rows_of_each_process_and_totals_that_count_a_block_once(service):
    root, first, second, killed, idle = service
    killed.kill()
    root.use("free", range(3))
    assert ask("family", "select pid, state, in_total, pss_bytes > 0 from processes "
               f"where parent_pid = {root.pid}") == [
        (first.pid, "running", 1, 1), (second.pid, "running", 1, 1), (killed.pid, "dead", 0, None),
        (idle.pid, "running", 0, 1)]
    assert ask(root.pid, f"select pid, {LIVE} >> 20, inherited_bytes >> 20 "
               "from memory_summary_by_pool where pool = 'red'") == [
        (root.pid, 5, 0), (first.pid, 1, 8), (second.pid, 2, 8), (killed.pid, 3, 8)]
    assert ask(root.pid, f"select function, {LIVE}, inherited_bytes from tree.memory_stacks "
               "where pool = 'red' order by 1") == [
        ("cache_block", 3 * MIB, 0), ("load_block", 5 * MIB, 3 * MIB)]
    assert ask(root.pid, "select s.pid from memory_stacks s join processes using (snapshot_id) "
               "where function = 'cache_block' and in_total") == [(first.pid,), (second.pid,)]
    assert ask(root.pid, "select count(*) from snapshots") == [(4,)]


def test_sql_splits_the_rss_of_each_running_process(service):
    found = ask("family", "select pid, sum(bytes), resident_bytes, sum(bytes * (part = "
                "'heap blocks')) from memory_resident join memory_summary_global using (pid) "
                "group by pid")
    assert {one[0] for one in found} == {process.pid for process in service[:4]}
    assert all(parts == rss and blocks > 7 * MIB for _, parts, rss, blocks in found)


def test_sql_asks_each_process_for_allocator_figures_and_warns_once_of_idle_ones(service):
    service[1].order("none", "leak", size=8)
    done = heapledger("sql", "--tree", "--format=csv", "family",
                      "select pid from malloc_stats_summary where allocated > 0")
    assert done.stdout.split() == ["pid", str(service[1].pid)]
    assert done.stderr.count("\n") == 1 and "3 of the processes" in done.stderr


def test_sql_reads_a_saved_tree(service, tmp_path):
    saved = tmp_path / "tree.json"
    saved.write_text(json.dumps(tree("family")))
    for query in ("select pid, parent_pid from processes",
                  f"select function, {LIVE} from tree.memory_stacks"):
        assert ask(saved, query) == ask("family", query) != []


def test_sql_says_what_needs_the_flag(service):
    pid = service[0].pid
    assert "only with --tree" in heapledger("sql", pid, "select * from processes").stderr
    assert "needs --tree" in heapledger("sql", pid, "select * from tree.processes", status=1).stderr
    assert "one TARGET" in heapledger("sql", "--tree", pid, pid, "select 1", status=2).stderr
    assert "needs --tree" in heapledger("top", "--view=processes", pid, status=2).stderr


def test_top_follows_workers_that_come_and_go_and_outlives_the_root(terminal, service):
    root, first, second, third, idle = service
    terminal.start("--tree", "family")
    terminal.expect(rf"^family  pid {root.pid} and its tree  running[\s\S]*^Live +14\.0 MiB"
                    r".*\nPeak +≥14\.0 MiB.*\nPSS +\d")
    terminal.expect(rf"^family +running +{third.pid} +3\.00 MiB +8\.0\d MiB +[\d.]+ MiB")
    terminal.expect(rf"^family +running +{idle.pid} +- +- +[\d.]+ MiB")
    third.kill()
    second.exit()
    late = root.fork().use("cache", range(10, 11), 20 * MIB, pool="red")
    terminal.expect(rf"^family +running +{late.pid} +20\.0 MiB .* \+20\.0 MiB\n"
                    rf"[\s\S]*^family +dead +{third.pid} ", without=f" {second.pid} ")
    root.exit()
    terminal.press("1")
    terminal.expect(r"running[\s\S]*^red .* 21\.0 MiB .* 8\.00 MiB$")
    terminal.press("s")
    terminal.expect(r"^cache_block .* 21\.0 MiB .*\nload_block .* 8\.00 MiB$")
    terminal.press("5")
    terminal.expect("This view is of one process")
    for process in first, late:
        process.exit()
    terminal.expect("ended")


def test_top_keeps_the_last_reading_of_a_tree_that_leaves_no_ledger(terminal, family):
    root = family.start(stacks="all").use("load", range(8), MIB, pool="red")
    terminal.start("--tree", root.pid)
    terminal.expect("Growth 0 B/s")
    root.exit()
    terminal.press("7")
    terminal.expect(r"ended[\s\S]*^load_block .* 8\.00 MiB")


def test_top_shows_what_one_process_inherited_and_mapped(terminal, service):
    worker = service[1]
    worker.order("main", "map", size=4 * MIB)
    terminal.start(worker.pid)
    terminal.expect(r"^RSS +[\d.]+ MiB +Mapped 4\.00 MiB +Inherited 8\.0\d MiB"
                    r"[\s\S]*INHERITED\nred .* 1\.00 MiB .* 8\.00 MiB$", without="processes")
    terminal.press("8")
    terminal.expect(r"^map_pages +family\.c:\d+ +anonymous +4\.00 MiB +0 B")
    terminal.press("5")
    terminal.expect(r"^heap blocks +~?[89]\.\d\d MiB")


def test_list_puts_forks_after_their_parent(family):
    root = family.start().use("load", range(8), MIB)
    other = family.start()
    worker = root.fork().touch()
    lines = heapledger("list").stdout.splitlines()
    assert [int(line.split()[0]) for line in lines[1:]] == [other.pid, root.pid, worker.pid]
    assert re.search(r"PARENT .* INHERITED +RSS", lines[0])
    assert re.search(rf"{worker.pid} +{root.pid} running .* 0 B .* 8\.0\d MiB +[\d.]+ MiB",
                     lines[3])


def list_on_terminal(columns):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    subprocess.run([COMMAND, "list"], stdout=theirs, env={**os.environ, "NO_COLOR": "1"},
                   check=True)
    os.write(theirs, b"\0")
    text = b""
    while not text.endswith(b"\0"):
        text += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    return text[:-1].decode().splitlines()


def test_list_leaves_out_columns_to_fit_a_terminal(family):
    root = family.start().use("load", range(8), MIB)
    root.fork().touch()
    root.fork().touch().kill()
    every_column = heapledger("list").stdout.splitlines()[0].split()
    assert list_on_terminal(120)[0].split() == every_column
    lines = list_on_terminal(80)
    assert len(lines) == 4 and len(set(map(len, lines))) == 1 and len(lines[0]) <= 80
    assert {"USER", "PEAK", "INHERITED", "AGE", "END"} <= set(lines[0].split())
