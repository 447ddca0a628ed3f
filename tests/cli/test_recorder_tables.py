"""Call stacks and history in sql, list and metrics, also for ledgers of the first release."""

import contextlib
import fcntl
import gzip
import re
import sys
import time
import urllib.error
from datetime import datetime

import pytest

from cli.test_metrics import Scrape, fetch, scrape, serving
from cli.test_sql import ask
from puppet import Puppet
from subject import listed, paused, started
from support import COMMAND, SOURCE, heapledger, preloaded, run

MIB = 1 << 20
PUPPET_SOURCE = (SOURCE / "tests/puppet/puppet.c").read_text()
MALLOC_LINE = PUPPET_SOURCE[:PUPPET_SOURCE.index("= malloc(")].count("\n") + 1
NEW_TABLES = ["memory_stacks", "memory_stack_frames", "memory_modules", "memory_history",
              "memory_trends", "memory_mappings"]


def first_release(kind):
    return gzip.decompress((SOURCE / f"tests/fixtures/version1.{kind}.gz").read_bytes())


@pytest.fixture
def puppet():
    """Pool io has allocated 10 MiB on one line, and holds 7."""
    with Puppet(stacks="all") as running:
        running.tell("io", "hold", 10, MIB)
        running.tell("io", "free", 3)
        yield running


def test_sql_names_the_line_of_a_killed_process(puppet):
    puppet.kill()
    [stack] = ask("puppet", "select * from memory_stacks where pool = 'io'")
    assert (stack["function"], stack["line"]) == ("work", MALLOC_LINE)
    assert stack["file"].endswith("puppet.c")
    assert stack["current_number_of_bytes_used"] == 7 * MIB
    frames = ask("puppet", "select f.*, m.build_id as of_module from memory_stack_frames f "
                 "join memory_modules m using (module) "
                 f"where stack_id = {stack['stack_id']} order by depth")
    assert (frames[0]["function"], frames[0]["line"]) == ("work", MALLOC_LINE)
    assert frames[0]["build_id"] == frames[0]["of_module"] and len(frames) > 1


def test_only_a_query_that_shows_names_reads_symbols(puppet, tmp_path):
    def reads_symbols(*words):
        run("strace", "-o", tmp_path / "trace", "-e", "trace=openat", COMMAND, *words)
        return bool(re.search(r'/puppet"|/map_files/', (tmp_path / "trace").read_text()))

    assert reads_symbols("sql", puppet.pid, "select * from MEMORY_STACKS")
    assert not reads_symbols("sql", puppet.pid, "select * from memory_modules")
    assert not reads_symbols("sql", puppet.pid, "select * from memory_summary_by_pool")
    assert not reads_symbols("list") and not reads_symbols("metrics")


def test_sql_reads_the_mappings_for_a_query_that_names_them():
    script = "import mmap; kept = mmap.mmap(-1, 77 << 20); print(flush=True); input()"
    with started(sys.executable, "-c", script, env=preloaded(output="none")) as process:
        assert {"mapped_bytes": 77 * MIB} in ask(process.pid,
                                                 "select mapped_bytes from memory_mappings")


def test_a_saved_database_has_the_tables_that_the_query_does_not_name(puppet, tmp_path):
    heapledger("sql", puppet.pid, f"vacuum performance_schema into '{tmp_path}/db'")
    for table in ("memory_stack_frames where function = 'work'", "memory_summary_by_user",
                  "memory_history"):
        assert int(run("sqlite3", tmp_path / "db", f"select count(*) from {table}").stdout) > 0


@pytest.mark.parametrize("kind", ["ledger", "json"])
def test_sql_says_why_the_new_tables_of_the_first_release_are_empty(kind, tmp_path):
    (tmp_path / "old").write_bytes(first_release(kind))
    for table in NEW_TABLES:
        done = heapledger("sql", "--format=json", tmp_path / "old", f"select * from {table}")
        assert done.stdout == "[]\n" and "older library" in done.stderr, table
    assert heapledger("sql", tmp_path / "old", "select * from memory_summary_global").stderr == ""


def test_the_age_of_a_dead_process_stops_at_its_end():
    with paused("busy"):
        time.sleep(1.5)
        assert listed()[0]["end_time"] is None
        before = time.time()
    [entry] = listed()
    end = datetime.fromisoformat(entry["end_time"])
    assert datetime.fromisoformat(entry["start_time"]) < end
    assert before - 60 < end.timestamp() <= time.time()
    text = heapledger("list").stdout
    assert text.endswith(f" {end:%H:%M:%S}\n")
    time.sleep(0.2)
    assert heapledger("list").stdout == text


def test_the_first_release_is_listed_and_exported_without_what_it_does_not_know(ledger_dir):
    (ledger_dir / "1.ledger").write_bytes(first_release("ledger"))
    done = heapledger("list")
    assert re.search(r" <\d[^<]* unknown\n", done.stdout)
    assert listed()[0]["end_time"] is None
    with open(ledger_dir / "1.ledger", "rb") as ledger, serving() as server:
        fcntl.flock(ledger, fcntl.LOCK_EX)
        found = Scrape(fetch(f"http://{server}/metrics"))
        assert found.values("peak_bytes") and not found.values("pool_growth_bytes_per_second")
        assert "older library" in refusal(f"http://{server}/debug/pprof/heap", 404)


def test_the_ledger_of_a_running_first_release_is_never_written_to(ledger_dir):
    path = ledger_dir / "1.ledger"
    path.write_bytes(first_release("ledger"))
    with open(path, "rb") as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)
        assert "restart" in heapledger("reset", path, status=1).stderr
        assert "running" in heapledger("report", "--sample", path).stdout
    assert path.read_bytes() == first_release("ledger")


def test_a_process_at_rest_is_exported_without_an_error(puppet):
    assert scrape().value("live_error_bytes") == 0


@pytest.mark.slow
def test_metrics_and_sql_tell_the_pool_that_grows_and_its_rate():
    with Puppet() as puppet:
        puppet.tell("cache", "hold", 64, MIB)
        start, held = time.monotonic(), 0
        while (seconds := time.monotonic() - start) < 8:
            due = int(seconds * 64)
            puppet.tell("leak", "hold", due - held, MIB // 4)
            held = due
            time.sleep(0.02)
        found = scrape()
    rates = [found.value("pool_growth_bytes_per_second", pool=pool) for pool in ("leak", "cache")]
    assert rates == [pytest.approx(16 * MIB, rel=0.25), 0]
    found.check()
    growing = ask(puppet.pid, "select scope, name from memory_trends where trend = 'growing'")
    assert {"scope": "stack", "name": "work"} in growing
    assert [one["name"] for one in growing if one["scope"] == "pool"] == ["leak"]
    assert ask(puppet.pid, "select distinct name from memory_history where scope = 'stack' "
               "and high_bytes > 100e6") == [{"name": "work"}]


def refusal(url, status):
    with pytest.raises(urllib.error.HTTPError) as error:
        fetch(url)
    assert error.value.code == status
    return error.value.read().decode()


@pytest.mark.slow
def test_go_tool_pprof_opens_both_endpoints(puppet, tmp_path, monkeypatch):
    def pprof(path, **arguments):
        return run("go", "tool", "pprof", "-top", "-lines", "-unit=B",
                   f"http://{server}/debug/pprof/{path}", **arguments)

    def bytes_of_work(path):
        return int(re.search(rf"(\d+)B .* work .*puppet.c:{MALLOC_LINE}$", pprof(path).stdout,
                             re.M)[0].split("B")[0])

    monkeypatch.setenv("PPROF_TMPDIR", str(tmp_path))
    with serving() as server:
        assert (bytes_of_work("heap"), bytes_of_work("allocs")) == (7 * MIB, 10 * MIB)
        with Puppet(stacks="all") as other:
            other.tell("io", "hold", 1, 2 * MIB)
            assert f"?pid={other.pid}  puppet" in pprof("heap", status=None).stderr
            assert bytes_of_work(f"heap?pid={other.pid}") == 2 * MIB
            assert bytes_of_work(f"heap?pid={puppet.pid}") == 7 * MIB


def test_the_endpoints_serve_only_running_processes_of_their_directory(tmp_path):
    with contextlib.ExitStack() as stack, serving() as server:
        dead, off, elsewhere = (stack.enter_context(Puppet(**options)) for options in (
            {}, {"stacks": "off"}, {"dir": tmp_path}))
        dead.kill()
        url = f"http://{server}/debug/pprof/heap"
        for pid in dead.pid, elsewhere.pid:
            assert "No running process" in refusal(f"{url}?pid={pid}", 404)
        assert "HEAPLEDGER_STACKS is off" in refusal(url, 404)
        assert "number" in refusal(f"{url}?pid=/etc/passwd", 400)
        assert "-base" in refusal(f"{url}?pid={off.pid}&seconds=30", 400)
