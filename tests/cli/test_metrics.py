"""`metrics`: the exposition, its bounds, the server, and the real Prometheus."""

import contextlib
import fcntl
import http.client
import itertools
import json
import os
import re
import select
import socket
import struct
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from mappings import MIB, PARTS, kernel_bytes, mapper, mib
from puppet import Puppet
from subject import VERSION_AT, paused, used_part
from support import BUILD, COMMAND, SOURCE, heapledger, run, wait_for

RULES = SOURCE / "src/cli/metrics/alerts.yml"
EVENT = "memory/puppet"
COMMAND_AT, NEWEST_AT = 48, 176  # in a ledger's header


class Scrape:
    def __init__(self, text):
        self.text = text
        lines = re.findall(r"^heapledger_(\w+)\{(.*)\} (\S+)$", text, re.M)
        self.series = {(name, labels): float(value) for name, labels, value in lines}
        assert len(self.series) == len(re.findall(r"^[^#]", text, re.M))

    def values(self, metric, **wanted):
        return [value for (name, labels), value in self.series.items() if name == metric
                and all(f',{key}="{text}"' in f",{labels}" for key, text in wanted.items())]

    def value(self, metric, **wanted):
        [value] = self.values(metric, **wanted)
        return value

    def counters(self):
        return {key: value for key, value in self.series.items() if key[0].endswith("_total")}

    def check(self):
        run("promtool", "check", "metrics", input=self.text)
        return self


def scrape(*flags):
    return Scrape(heapledger("metrics", *flags).stdout)


def fetch(url, **arguments):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, **arguments), timeout=60) as response:
        return response.read().decode()


@contextlib.contextmanager
def stopped_afterwards(*words, **arguments):
    with subprocess.Popen(words, text=True, **arguments) as process:
        try:
            yield process
        finally:
            process.terminate()
    assert process.returncode == 0


@contextlib.contextmanager
def server_process(address="0"):
    """Yields the server's HOST:PORT and its pid."""
    words = [COMMAND, "metrics", "--listen", address]
    with stopped_afterwards(*words, stderr=subprocess.PIPE) as server:
        line = server.stderr.readline()
        yield re.fullmatch(r".*serving http://(.*)/metrics\n", line)[1], server.pid


@contextlib.contextmanager
def serving(address="0"):
    with server_process(address) as (server, _):
        yield server


def ledger_bytes(ledger_dir, puppet):
    return bytearray(used_part(ledger_dir / f"{puppet.pid}.ledger"))


@contextlib.contextmanager
def planted(path, content):
    """A ledger file that counts as a running process's, because this one holds its lock."""
    with open(path, "wb", buffering=0) as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)
        ledger.write(content)
        yield ledger


@pytest.fixture
def puppet():
    with Puppet() as running:
        yield running


def test_series_carry_the_figures_of_each_pool_and_event(puppet):
    puppet.tell("io_1", "hold", 10, 1000)
    puppet.tell("io_2", "hold", 5, 1000)
    puppet.tell("reaper", "free", 3)
    found = scrape().check()
    io = {"program": "puppet", "pid": puppet.pid, "pool": "io"}
    expected = {"live_bytes": 12000, "live_blocks": 12, "allocated_bytes_total": 15000,
                "allocated_blocks_total": 15, "freed_bytes_total": 3000, "freed_blocks_total": 3}
    assert {name: found.value(name, event=EVENT, **io) for name in expected} == expected
    assert found.value("threads", **io) == 2
    assert found.value("handoff_bytes_total", from_pool="io", to_pool="reaper") == 3000
    peak = found.value("pool_peak_bytes", **io)
    assert peak - found.value("pool_peak_error_bytes", **io) <= 15000 <= peak
    assert 0 <= time.time() - found.value("start_time_seconds") < 600
    assert "io_1" not in found.text


def test_counters_outlast_a_reset_and_a_threads_exit(puppet):
    puppet.tell("io", "hold", 10, 1 << 20)
    puppet.tell("io", "free", 4)
    puppet.tell("reaper", "free", 1)
    before = scrape()
    heapledger("reset", puppet.pid)
    puppet.tell("io", "exit")
    after = scrape()
    assert all(after.series[key] >= value for key, value in before.counters().items())
    io = {"pool": "io", "event": EVENT}
    assert after.value("allocated_bytes_total", **io) == 10 << 20
    assert after.value("freed_bytes_total", **io) == after.value("orphan_bytes", **io) == 5 << 20
    assert after.value("handoff_blocks_total", from_pool="io") == 1
    assert after.value("threads_exited_total", pool="io") == 1
    assert after.value("peak_bytes") < 6 << 20 < before.value("peak_bytes")


def test_rows_past_the_bound_share_a_series_and_never_move(puppet):
    names = [f"pool_{letter}" for letter in "abcdefghijkl"]
    for name in names:
        puppet.tell(name, "hold")
    earlier = scrape("--max-rows", 6)
    # The newest pools allocate first, and the last to allocate holds the most.
    for size, name in enumerate(reversed(names), 1):
        puppet.tell(name, "hold", 2, size * 1000)
        puppet.tell("idle", "free", 1)
        now = scrape("--max-rows", 6)
        assert all(now.series[key] >= value for key, value in earlier.counters().items())
        assert (sum(now.values("allocated_bytes_total"))
                - sum(earlier.values("allocated_bytes_total"))) == 2 * size * 1000
        earlier = now
    whole = scrape()
    assert len(now.check().values("live_bytes")) <= 13 < len(whole.values("live_bytes"))
    assert len(now.values("threads")) <= 7 and len(now.values("handoff_bytes_total")) == 7
    for metric in ("live_bytes", "threads", "freed_bytes_total", "handoff_bytes_total"):
        assert sum(now.values(metric)) == sum(whole.values(metric))
    assert now.values("threads", pool="(other)")
    assert not now.values("pool_peak_bytes", pool="(other)")


def test_an_old_pool_that_comes_into_use_pushes_out_no_other(puppet):
    for name in "abcdef":
        puppet.tell(name, "hold", 1, 100)
    before = scrape("--max-rows", 6)
    # Every thread has passed through the pool of its start routine, without allocating.
    puppet.tell("work", "hold", 1, 100)
    after = scrape("--max-rows", 6)
    assert not before.values("threads", pool="work") and after.values("threads", pool="work")
    assert before.value("threads", pool="(other)") == after.value("threads", pool="(other)")
    assert before.counters().keys() <= after.counters().keys()


def test_the_oldest_processes_are_kept_and_the_dead_left_out():
    with Puppet() as dead, Puppet() as old, Puppet() as young:
        dead.kill()
        assert set(re.findall(r'pid="(\d+)"', scrape().text)) == {str(old.pid), str(young.pid)}
        found = scrape("--max-processes", 1)
        assert set(re.findall(r'pid="(\d+)"', found.text)) == {str(old.pid)}
        assert found.value("processes", state="omitted") == 1


def test_names_stay_text(puppet, ledger_dir):
    for name in ('a"}\\', "\x1b[2J", "\udcff", r"\xff"):
        puppet.tell(name, "hold", 1, 100)
    content = ledger_bytes(ledger_dir, puppet)
    puppet.kill()
    content[COMMAND_AT:COMMAND_AT + 128] = b"\n" * 128
    with planted(ledger_dir / "1.ledger", content):
        found = scrape().check()
    assert found.value("live_bytes", pool=r'a\"}\\', event=EVENT, program=r"\\x0a" * 128) == 100
    assert found.value("live_bytes", pool=r"\\x1b[2J", event=EVENT) == 100
    assert found.value("live_bytes", pool=r"\\xff", event=EVENT) == 200


@pytest.mark.parametrize("damage", ["records", "version", "length"])
def test_a_damaged_ledger_spoils_no_scrape(puppet, ledger_dir, damage):
    puppet.tell("io", "hold", 1, 100)
    content = ledger_bytes(ledger_dir, puppet)
    if damage == "length":
        del content[1000:]
    else:
        struct.pack_into("I", content, NEWEST_AT + 4 if damage == "records" else VERSION_AT, 999999)
    with planted(ledger_dir / "1.ledger", content):
        done = heapledger("metrics")
    found = Scrape(done.stdout).check()
    assert "/1.ledger" in done.stderr
    assert found.value("live_bytes", pool="io", event=EVENT) == 100
    assert found.value("processes", state="unreadable") == 1


def test_ledgers_with_one_pid_are_not_added_up(puppet, ledger_dir):
    content = ledger_bytes(ledger_dir, puppet)
    puppet.kill()
    with planted(ledger_dir / "1.ledger", content), planted(ledger_dir / "2.ledger", content):
        found = scrape()
    assert found.value("allocator_info") == found.value("processes", state="omitted") == 1


@pytest.mark.parametrize("jemalloc", [False, True])
def test_the_allocator_is_sampled_seldom(jemalloc):
    with Puppet(jemalloc=jemalloc) as puppet:
        scrape("--sample-every", 0)
        puppet.tell("io", "hold", 1, 100)
        assert not scrape().values("sample_time_seconds")
        puppet.tell("io", "hold", 1, 100)
        first = scrape().check()
        puppet.tell("io", "hold", 1, 100)
        assert scrape().value("sample_time_seconds") == first.value("sample_time_seconds")
        assert first.value("allocator_allocated_bytes") > 0
        assert len(first.values("resident_bytes")) == 4
        assert bool(first.values("allocator_retained_bytes")) == jemalloc
        assert first.values("allocator_info", allocator="jemalloc" if jemalloc else "glibc")

        def sample_time():
            puppet.tell("io", "hold", 1, 100)
            return scrape("--sample-every", 1).value("sample_time_seconds")

        wait_for(lambda: sample_time() > first.value("sample_time_seconds"))


def test_an_idle_process_has_its_resident_parts_under_the_new_and_the_released_names():
    with mapper() as program:
        program.do("blocks", 40_000, 1000)
        program.do("thin", 2)
        program.do("private", 64 * MIB, 30 * MIB)
        found = scrape().check()
        assert found.value("rss_bytes") == mib(kernel_bytes(program.pid, "VmRSS") / MIB)
    parts = {part: found.value("rss_part_bytes", part=part) for part in PARTS}
    assert sum(parts.values()) == sum(found.values("resident_bytes")) == found.value("rss_bytes")
    assert (found.value("mapped_bytes"), parts["mappings"]) == (64 * MIB, 30 * MIB)
    assert found.value("resident_bytes", part="live_blocks") == parts["heap blocks"] == mib(19)
    assert found.value("resident_bytes", part="allocator_unused") == parts["heap unused"] == mib(20)
    assert found.value("resident_bytes", part="other") == mib(32, 2)
    assert not found.values("inherited_bytes")


def test_pss_counts_the_pages_of_a_parent_and_its_children_once():
    with mapper() as program:
        parent = program.pid
        program.do("blocks", 60, MIB)
        for _ in range(2):
            program.do("fork")
            program.do("blocks", 5, MIB)
        found = scrape().check()
    assert sum(found.values("rss_bytes")) > 195 * MIB
    assert len(found.values("pss_bytes")) == 3 and sum(found.values("pss_bytes")) == mib(72, 3)
    assert sum(found.values("live_bytes")) == mib(70, 0.1)
    assert found.value("inherited_bytes", pid=program.pid, pool="main") == mib(65, 0.1)
    assert not found.values("inherited_bytes", pid=parent)


def may_count_users_of_pages():
    """That takes /proc/kpagecount, and CAP_SYS_ADMIN for the numbers of the frames."""
    capabilities = re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[1]
    with contextlib.suppress(OSError), open("/proc/kpagecount", "rb") as counts:
        return bool(int(capabilities, 16) >> 21 & 1 and counts.read(8))
    return False


@pytest.mark.parametrize("privileged", sorted({False, may_count_users_of_pages()}))
def test_the_pss_of_a_large_process_is_counted_without_smaps_or_left_out(privileged, tmp_path):
    def pss(*flags):
        drop = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin"]
        words = ["strace", "-o", tmp_path / "calls", "-e", "trace=openat", COMMAND, "metrics"]
        done = run(*(drop if may_count_users_of_pages() and not privileged else []), *words, *flags,
                   env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
        assert ("smaps" in (tmp_path / "calls").read_text()) == bool(flags)
        return Scrape(done.stdout).values("pss_bytes")

    with mapper() as program:
        program.do("private", 400 * MIB, 300 * MIB)
        assert pss() == [mib(kernel_bytes(program.pid, "Pss", "smaps_rollup") / MIB)]
        program.do("fork")
        program.do("malloc")
        program.do("write", 100 * MIB)
        program.do("fork")
        program.do("malloc")
        shares = [mib(100 + 200 / 3, 2), mib(50 + 200 / 3, 2), mib(50 + 200 / 3, 2)]
        assert sorted(pss("--sample"), reverse=True) == shares
        assert sorted(pss(), reverse=True) == (shares if privileged else [])


@pytest.mark.parametrize("address", ["0", ":0", "localhost:0", "127.0.0.1:0"])
def test_the_server_listens_on_loopback(puppet, address):
    with serving(address) as server:
        assert server.startswith("127.0.0.1:")
        for held in (100, 200):
            puppet.tell("io", "hold", 1, 100)
            found = Scrape(fetch(f"http://{server}/metrics"))
            assert found.value("live_bytes", pool="io", event=EVENT) == held


def test_the_server_outlasts_wrong_requests():
    with serving() as server, socket.create_connection(server.split(":")) as silent:
        silent.sendall(b"GET /met")
        for path, method, status in (("/nothing", "GET", 404), ("/metrics", "POST", 405)):
            with pytest.raises(urllib.error.HTTPError) as refusal:
                fetch(f"http://{server}{path}", method=method)
            assert refusal.value.code == status
        assert "/metrics" in fetch(f"http://{server}/")
        assert Scrape(fetch(f"http://{server}/metrics")).value("processes", state="exported") == 0


@pytest.mark.parametrize("sent", [b"", b"GET /met"])
def test_idle_connections_keep_no_scrape_out(sent):
    with serving() as server, contextlib.ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(server.split(":")))
                for _ in range(300)]
        for connection in idle[-100:]:
            connection.sendall(sent)
        assert Scrape(fetch(f"http://{server}/metrics")).value("processes", state="exported") == 0
        # The scrape did not wait for their timeout, since the newest is still open.
        idle[-1].sendall(b"GET /metrics HTTP/1.0\r\n\r\n"[len(sent):])
        assert idle[-1].recv(12).endswith(b" 200")
        assert select.select(idle[-50:-1], [], [], 0)[0] == []


def memory_of(pid, field):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) << 10


@pytest.mark.slow
def test_scrapes_at_once_take_the_memory_of_a_few_and_give_it_back(ledger_dir):
    with contextlib.ExitStack() as stack, server_process() as (server, pid):
        for puppet in (stack.enter_context(Puppet()) for _ in range(15)):
            for name in itertools.product("abcdefghij", repeat=2):
                puppet.tell("".join(name), "hold", 1, 100)
            with open(ledger_dir / f"{puppet.pid}.ledger", "r+b") as ledger:
                # Long labels make a scrape larger than a socket's buffers.
                os.pwrite(ledger.fileno(), b"\n" * 128, COMMAND_AT)
        size = len(fetch(f"http://{server}/metrics"))
        assert size > 10 << 20
        before = memory_of(pid, "VmHWM")
        clients = [http.client.HTTPConnection(server) for _ in range(30)]
        for client in clients:
            client.request("GET", "/metrics")
        responses = [client.getresponse() for client in clients]
        assert memory_of(pid, "VmHWM") < before + 6 * size
        assert responses[-1].read().endswith(b'{state="unreadable"} 0\n')
        for client, response in zip(clients, responses):
            response.close()
            client.close()
        wait_for(lambda: memory_of(pid, "VmRSS") < before)


def test_the_server_lets_a_counter_fall_only_for_a_new_process(puppet, ledger_dir):
    puppet.tell("io", "hold", 1, 100)
    early = ledger_bytes(ledger_dir, puppet)
    puppet.tell("io", "hold", 1, 100)
    late = ledger_bytes(ledger_dir, puppet)
    puppet.kill()
    with Puppet() as successor:
        successor.tell("io", "hold", 1, 7)
        anew = ledger_bytes(ledger_dir, successor)
    with serving() as server:
        for content, allocated, live in ((late, 200, 200), (early, 200, 100), (anew, 7, 7)):
            with planted(ledger_dir / "1.ledger", content):
                found = Scrape(fetch(f"http://{server}/metrics"))
            assert found.value("allocated_bytes_total", pool="io", event=EVENT) == allocated
            assert found.value("live_bytes", pool="io", event=EVENT) == live


def test_no_series_of_a_busy_process_vanishes_or_falls():
    with paused("busy"), serving() as server:
        scrapes = [Scrape(fetch(f"http://{server}/metrics")) for _ in range(200)]
        wait_for(lambda: Scrape(fetch(f"http://{server}/metrics")).counters()
                 != scrapes[0].counters())
    for earlier, later in zip(scrapes, scrapes[1:]):
        assert later.value("processes", state="exported") == 1
        assert all(later.series[key] >= value for key, value in earlier.counters().items())


def test_a_port_in_use_is_named():
    with serving() as server:
        done = heapledger("metrics", "--listen", server, status=1)
    assert f"{server}: Address already in use" in done.stderr


@pytest.mark.parametrize("flag, value", [
    ("--listen", ""), ("--listen", "65536"), ("--listen", "127.0.0.1"), ("--listen", "::1:0"),
    ("--listen", "127.0.0.1:port"), ("--max-rows", "-1"), ("--max-processes", "0"),
    ("--sample-every", "often")])
def test_a_bad_option_is_named(flag, value):
    assert flag in heapledger("metrics", flag, value, status=2).stderr


@pytest.mark.slow
def test_alerts_fire_when_they_should_and_are_installed():
    run("promtool", "test", "rules", SOURCE / "tests/cli/alerts_test.yml")
    installed = json.loads(run("meson", "introspect", "--installed", BUILD).stdout)
    assert installed[str(RULES)].endswith("/share/heapledger/alerts.yml")


@contextlib.contextmanager
def prometheus(tmp_path, target):
    """Yields a function that returns the values of a query by pid."""
    (tmp_path / "config.yml").write_text(json.dumps({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "heap", "static_configs": [{"targets": [target]}]}]}))
    log = tmp_path / "log"

    def query(expression):
        answer = fetch(f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}")
        return {int(one["metric"]["pid"]): float(one["value"][1])
                for one in json.loads(answer)["data"]["result"]}

    flags = ["--config.file=config.yml", "--storage.tsdb.path=data",
             "--web.listen-address=127.0.0.1:0"]
    with log.open("w") as out, stopped_afterwards("prometheus", *flags, cwd=tmp_path, stderr=out):
        wait_for(lambda: "ready to receive" in log.read_text())
        address = wait_for(lambda: re.search(r'"Listening on" address=(\S+)', log.read_text()))[1]
        yield query


@pytest.mark.slow
def test_prometheus_scrapes_two_processes_and_answers_queries(tmp_path):
    with Puppet() as one, Puppet(jemalloc=True) as two, serving() as server:
        one.tell("io", "hold", 3, 1000)
        one.tell("io", "free", 1)
        two.tell("io", "hold", 7, 1000)
        labels = f'{{pool="io",event="{EVENT}"}}'
        with prometheus(tmp_path, server) as query:
            wait_for(lambda: query(f"heapledger_live_bytes{labels}")
                     == {one.pid: 2000, two.pid: 7000})
            heapledger("reset", one.pid)
            one.tell("io", "exit")
            wait_for(lambda: query(f"heapledger_orphan_bytes{labels}").get(one.pid) == 2000)
            resets = query('sum by (pid) (resets(heapledger_freed_bytes_total[1h])'
                           ' + resets(heapledger_allocated_bytes_total[1h]))')
            assert resets == {one.pid: 0, two.pid: 0}
            wait_for(lambda: len(query('pool:heapledger_live_bytes:min1h{pool="io"}')) == 2)
            two.kill()
            wait_for(lambda: list(query("heapledger_peak_bytes")) == [one.pid])
