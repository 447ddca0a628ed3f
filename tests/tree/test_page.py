"""The data of pages that cover a tree, or leave one out. cli/test_page.py looks at such pages."""

import os
import re
import signal
import subprocess
import time

import pytest
from page import GROWER, HOLDERS, curves, flame, live, page_data, ready, recorder, started
from support import COMMAND, heapledger, wait_for

from tree import LIVE, MIB, is_running, start_workers


@pytest.fixture
def page(tmp_path):
    return tmp_path / "page.html"


def record(target, page, *flags):
    heapledger("record", target, "--html", page, "--duration=50ms", *flags)
    return page_data(page)


def table(data, name):
    return data["last"]["tables"][name]["rows"]


def states(data):
    return {row["pid"]: row["state"] for row in table(data, "processes")}


def test_tree_sums_its_processes_and_counts_inherited_blocks_once(family, page):
    master, workers = start_workers(family, 3)
    time.sleep(0.4)  # The epoch in which a level was reached still has the earlier low.
    data = record(master.pid, page, "--tree")
    [total] = table(data, "memory_summary_global")
    assert states(data) == {one.pid: "running" for one in family.members}
    assert total[LIVE] + total["inherited_bytes"] == pytest.approx((8 + 3 * 2) * MIB, abs=MIB / 8)
    assert 14 * MIB < total["resident_bytes"] < 24 * MIB
    assert set(curves(data, "process")) == {f"family [{one.pid}]" for one in family.members}
    assert live(data)["low"][-1] == total[LIVE]
    assert 13 * MIB < live(data)["low"][-2] <= total[LIVE] <= live(data)["high"][-2] < 16 * MIB
    [cache] = [low for name, low in curves(data, "stack").items() if name.startswith("cache_block")]
    assert cache[-2] == pytest.approx(6 * MIB, rel=0.35)
    assert data["left_out"] is None


def test_recording_follows_the_tree_past_its_root_and_remembers_what_exited(family, page):
    master, (first, second) = start_workers(family, 2)
    with recorder(master, page, "--tree") as command:
        master.exit()
        first.use("load", range(200, 230), MIB).exit()
        wait_for(page.exists)
        assert command.poll() is None
        second.kill()
        assert command.wait(60) == 0
    data = page_data(page)
    assert states(data) == {master.pid: "exited", first.pid: "exited", second.pid: "dead"}
    assert (data["last"]["pid"], data["last"]["reason"]) == (master.pid, "dead")
    assert table(data, "memory_summary_global")[0]["high_number_of_bytes_used"] // MIB == 32


def test_recording_follows_a_script_that_ends_in_exec(page):
    with ready("sh", "-c", f"echo ready; read line; exec {HOLDERS} a b") as program, \
            recorder(program, page, "--tree") as command:
        print(file=program.stdin, flush=True)
        assert program.stdout.readline() == "ready\n"
        wait_for(lambda: page.exists() and page_data(page)["last"]["command"] == "holders")
        program.stdin.close()
        assert command.wait(60) == 0
    data = page_data(page)
    assert states(data) == {program.pid: "exited"} and live(data)["low"][-1] // MIB == 3


def test_dead_tree_and_its_dump_give_a_page_at_once(family, page, tmp_path):
    master, [worker] = start_workers(family, 1)
    dump = tmp_path / "tree.json"
    dump.write_text(heapledger("report", "--tree", "--format=json", master.pid).stdout)
    worker.kill()
    master.kill()
    for target, state in (master.pid, "dead"), (dump, "running"):
        assert "recording" not in heapledger("record", "--tree", target, "--html", page).stderr
        assert states(page_data(page)) == {master.pid: state, worker.pid: state}
    assert "itself" in heapledger("record", "--tree", dump, "--html", dump, status=2).stderr


def test_page_of_one_process_tells_of_children_only_if_they_held_more(family, page):
    parent = family.start().use("load", range(8), MIB)
    child = parent.fork("spawn").use("load", range(6), MIB)
    assert record(parent.pid, page)["left_out"] is None
    parent.fork("spawn").use("load", range(5), MIB)
    assert re.search(rf"\[{child.pid}\] had 6\.\d\d MiB\. Together they held 11\.\d MiB",
                     record(parent.pid, page)["left_out"])


def test_run_tells_of_a_child_that_was_too_brief_to_be_seen(page):
    heapledger("run", "--html", page, "--", "sh", "-c", f"{HOLDERS} a b; true")
    assert re.search(r"holders \[\d+\] had 3\.\d\d MiB", page_data(page)["left_out"])


def test_run_that_waits_for_all_records_a_daemon(page):
    with started(COMMAND, "run", "--html", page, "--tree", "--wait-all", "--output=none", "--",
                 "sh", "-c", f"{GROWER} leak & echo $!", stdout=subprocess.PIPE) as command:
        daemon = int(min(command.stdout.readline(), command.stdout.readline()))
        try:
            wait_for(page.exists)
        finally:
            os.kill(daemon, signal.SIGKILL)
        assert command.wait(60) == 0 and not is_running(daemon)
    data = page_data(page)
    assert states(data)[daemon] == "dead"
    assert live(data)["low"][-2] > 6 * MIB


def test_tree_without_a_page_is_bad_usage():
    assert "--html" in heapledger("run", "--tree", "--", "true", status=2).stderr


def test_history_of_a_tree_counts_an_inherited_mapping_once(family, page):
    master = family.start()
    master.order("main", "map", size=64 * MIB)
    workers = [master.fork().touch() for _ in range(3)]
    time.sleep(0.3)
    workers[0].order("main", "map", size=32 * MIB)
    time.sleep(0.3)
    data = record(master.pid, page, "--tree")
    [[mapped]] = [one["layers"] for one in data["charts"] if one["scope"] == "mapping"]
    assert table(data, "memory_summary_global")[0]["mapped_bytes"] == 96 * MIB
    assert mapped["low"][-2] == max(mapped["high"]) == 96 * MIB


def test_a_worker_that_was_killed_is_named_and_drawn_only_until_then(page):
    script = f"{GROWER} leak & sleep 3.5; kill -KILL $!; {GROWER} shrink & sleep 2.5; kill $!"
    heapledger("run", "--html", page, "--tree", "--output=none", "--", "sh", "-c", script)
    data = page_data(page)
    leaker = data["verdict"]["pid"]
    assert data["verdict"]["findings"][0]["holders"][0]["name"] == "leak_block"
    low = curves(data, "process")[f"grower [{leaker}]"]
    assert max(low) > 8 * MIB and low[-2:] == [0, 0]
    assert [row["in_total"] for row in table(data, "processes") if row["pid"] == leaker] == [0]
    label = data["flames"][data["first_flame"]]["label"]
    assert label == f"Live in {leaker}"
    assert any(name.startswith("leak_block") for name in flame(data, label)["names"])
    assert data["ending"] == {"text": "Exited with status 0", "is_alarm": False}


def test_a_master_that_was_killed_is_not_still_running(family, page):
    master, _ = start_workers(family, 2)
    master.kill()
    data = record(master.pid, page, "--tree")
    assert data["ending"]["text"] == "Died" and data["last"]["reason"] == "live"


def test_the_page_and_top_show_a_process_by_its_title(page, terminal):
    script = """$| = 1; $0 = "pool: worker 7"; my $kept = "x" x 2e6; print "ready\\n"; <STDIN>"""
    with ready("perl", "-e", script) as program:
        assert list(curves(record(program.pid, page, "--tree"), "process")) == [
            f"pool: worker 7 [{program.pid}]"]
        terminal.start("--tree", program.pid)
        terminal.expect(rf"^pool: worker 7 +running +{program.pid} ")
