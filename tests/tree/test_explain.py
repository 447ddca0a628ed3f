"""`explain` on a daemon, and `explain --tree` on services."""

import json
import shlex
import time

import pytest
from page import page_data
from programs.servers import nginx
from support import heapledger, wait_for
from trend import answer_of, explain, finding, kinds

from tree import MIB, start_leaking, start_workers


def tree_that_says(master, words):
    def look():
        explanation = explain(master.pid, "--tree")
        return words in explanation["tree"]["text"] and explanation["findings"][0]["holders"] and \
            explanation["findings"][0]["holders"][0]["scope"] == "stack" and explanation

    return wait_for(look)


def test_daemon_is_not_read_as_empty(family):
    parent = family.start().use("load", range(64), MIB)
    daemon = parent.fork().use("cache", range(100, 101), 300_000).use("free", range(4))
    parent.exit()
    explanation = explain(daemon.pid)
    assert explanation["inherited_bytes"] == 60 * MIB
    assert "60.0 MiB from before its fork" in explanation["text"]
    assert "outside_heap" not in kinds(explanation)
    assert [(one["name"], one["bytes"]) for some in explanation["findings"]
            for one in some["holders"]] == [("load_block", pytest.approx(60 * MIB, rel=0.15))]
    assert finding(explanation, "inherited")["bytes"] == 60 * MIB
    daemon.kill()
    next_words = shlex.split(answer_of(daemon.pid)["next_command"])
    assert "load_block" in heapledger(*next_words[1:]).stdout


def test_heap_that_a_child_cannot_count_is_not_called_other_memory(family):
    child = family.start().use("load", range(64), MIB).fork("_Fork").touch()
    explanation = explain(child.pid)
    assert "before its fork are not counted" in explanation["text"]
    assert explanation["resident_bytes"] > 64 * MIB
    assert not {"outside_heap", "outside_peak", "fragmentation"} & set(kinds(explanation))


@pytest.mark.slow
def test_tree_accuses_nobody_then_one_worker_then_the_line_that_all_share(family):
    master, workers = start_workers(family, 4)
    largest = workers[3].use("cache", range(200, 240), MIB)
    assert explain(master.pid, "--tree")["tree"]["growing_pids"] == []
    time.sleep(2.5)
    healthy = explain(master.pid, "--tree")
    assert (healthy["tree"]["kind"], healthy["tree"]["process_count"]) == ("steady", 5)
    assert (healthy["pid"], healthy["findings"][0]["kind"]) == (largest.pid, "steady")

    start_leaking(workers[1])
    one = tree_that_says(master, "Only one of them grew")
    assert (one["tree"]["kind"], one["tree"]["growing_pids"]) == ("one_grows", [workers[1].pid])
    answer = one["findings"][0]
    assert (one["pid"], answer["holders"][0]["name"]) == (workers[1].pid, "leak_blocks")
    assert answer["next_command"].endswith(f" {workers[1].pid}")

    for worker in workers[0], *workers[2:]:
        start_leaking(worker)
    shared = tree_that_says(master, "4 of them grew in the same place, leak_blocks")["tree"]
    assert sorted(shared["growing_pids"]) == sorted(worker.pid for worker in workers)
    assert shared["kind"] == "shared_growth"
    assert answer_of(master.pid, "--tree")["kind"] == "growth"


@pytest.mark.slow
def test_worker_that_died_of_a_sudden_rise_is_chosen_over_a_larger_one(family):
    master, (large, victim) = start_workers(family, 2)
    large.use("cache", range(200, 300), MIB)
    for _ in range(25):
        victim.use("load", range(300, 301), 2 * MIB).use("free", range(300, 301))
        time.sleep(0.1)
    victim.use("load", range(200, 260), MIB).kill()
    explanation = explain(master.pid, "--tree")
    assert (explanation["pid"], explanation["state"]) == (victim.pid, "dead")
    assert explanation["findings"][0]["kind"] == "final_spike"
    assert "1 dead" in explanation["tree"]["text"]


@pytest.mark.slow
def test_nginx_under_load_is_accused_neither_in_words_nor_on_the_page(tmp_path):
    page = tmp_path / "page.html"
    with nginx(3) as server:
        deadline = time.monotonic() + 3
        while time.monotonic() < deadline:
            with server.connect() as client:
                client.write(b"GET /nginx.conf HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n")
                client.flush()
                assert b" 200 OK" in client.read()
        text = server.heapledger("explain", "--tree", "nginx", "--format=json").stdout
        server.heapledger("record", "--tree", "nginx", "--html", page, "--duration=1ms")
    service, data = json.loads(text)["tree"], page_data(page)
    assert (service["pid"], service["process_count"], service["kind"]) == (server.pid, 4, "steady")
    assert len(data["charts"][0]["layers"]) == 4 and data["verdict"]["tree"]["kind"] == "steady"


def test_tree_of_sums_is_refused_with_the_reason(family, tmp_path):
    master, _ = start_workers(family, 1)
    dump = tmp_path / "tree.json"
    dump.write_text(heapledger("report", "--tree", "--format=json", master.pid).stdout)
    assert "no history" in heapledger("explain", "--tree", dump, status=1).stderr


def test_tree_names_the_worker_that_holds_most_though_it_has_noted_no_rss(family):
    master = family.start().use("load", range(1), 100_000)
    heapledger("report", master.pid)
    worker = master.touch().fork().use("cache", range(10, 11), 1_500_000)
    assert explain(master.pid, "--tree")["pid"] == worker.pid


def test_a_saved_tree_is_not_explained_as_one_process(family, tmp_path):
    root = family.start().use("load", range(8), MIB)
    root.fork().touch()
    saved = tmp_path / "tree.json"
    saved.write_text(heapledger("report", "--tree", "--format=json", root.pid).stdout)
    for flags in [], ["--tree"]:
        assert "only the sums of a tree" in heapledger("explain", *flags, saved, status=1).stderr
