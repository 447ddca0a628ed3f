"""In light mode, no view shows a figure of the heap as exact. test_page.py has the page."""

import json
import re

import pytest
from puppet import Puppet
from support import heapledger
from tracing import Server

MIB = 1 << 20
TOTAL = "select * from memory_global_total"


@pytest.fixture
def server():
    with Puppet(mode="light") as puppet:
        puppet.tell("cache", "hold", 4000, 4096)
        yield puppet


def test_list_marks_its_figures(server):
    assert re.search(r" puppet +~\S+ MiB +~\S+ MiB ", heapledger("list").stdout)
    assert json.loads(heapledger("list", "--format=json").stdout)["estimated"] is True


def test_top_marks_its_figures_and_gives_the_error(server, terminal):
    terminal.start(server.pid)
    terminal.expect(r"light mode[\s\S]*^Live +~\S+ MiB[\s\S]*Error +\d+%[\s\S]*^cache +1 +~")


def test_sql_and_the_metrics_say_so(server):
    assert heapledger("sql", server.pid, TOTAL).stderr.endswith("are estimates\n")
    text = heapledger("metrics").stdout
    assert re.search(r"^heapledger_estimated{.*} 1$", text, re.M)
    assert re.search(r"^heapledger_live_error_bytes{.*} [1-9]", text, re.M)


def test_diff_shows_only_changes_beyond_the_error(server, tmp_path):
    before = tmp_path / "before.json"
    before.write_text(heapledger("report", server.pid, "--format=json").stdout)
    server.tell("io", "hold", 8, 4 * MIB)
    done = heapledger("diff", before, server.pid)
    assert "estimated to ±" in done.stdout and re.search(r"^io .* \+3\d\.\d MiB", done.stdout, re.M)
    assert "since attach" not in done.stdout
    changes = json.loads(heapledger("diff", before, server.pid, "--format=json").stdout)
    assert changes["tables"]["memory_summary_global"][0]["growth_bytes_error"] > 0


def test_the_heap_from_before_an_attach_is_not_said_to_be_something_else():
    with Server() as server:
        assert "any command but 'leaks'" in heapledger("leaks", server.pid, status=1).stderr
        heapledger("attach", server.pid)
        assert "% heap since attach" in " ".join(heapledger("explain", server.pid).stdout.split())
        assert "includes the heap from before the attach" in heapledger("report", server.pid).stdout
        assert "'heapledger run'" in heapledger("leaks", server.pid, status=1).stderr


def test_an_attached_process_says_so_and_a_detached_one_is_not_exported(terminal):
    with Server() as server:
        heapledger("attach", server.pid)
        server.ask("leak")
        terminal.start(server.pid)
        terminal.expect("light mode, since attach")
        assert heapledger("list").stdout.endswith(" since attach\n")
        assert f'pid="{server.pid}"' in heapledger("metrics").stdout
        heapledger("detach", server.pid)
        assert heapledger("list").stdout.endswith(" detached\n")
        assert f'pid="{server.pid}"' not in heapledger("metrics").stdout


def test_sql_and_diff_say_since_attach_of_a_process_and_of_its_dump(tmp_path):
    with Server() as server:
        heapledger("attach", server.pid)
        (dump := tmp_path / "dump").write_text(
            heapledger("report", server.pid, "--format=json").stdout)
        server.ask("leak")
        for target in server.pid, dump:
            assert "estimates, since attach" in heapledger("sql", target, TOTAL).stderr
        old, new = heapledger("diff", dump, server.pid).stdout.splitlines()[:2]
    assert old.endswith(", since attach") and new.endswith(", since attach")
