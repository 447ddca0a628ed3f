"""In real servers at work, every block is found, and nothing that they hold is called lost."""

import gzip
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from programs import MIB, servers
from scan import roots, scan
from support import heapledger, preloaded, wait_for

pytestmark = pytest.mark.slow
EVERY_STACK = {"HEAPLEDGER_STACKS": "all", "HEAPLEDGER_OUTPUT": "/dev/null"}


def lost(tables):
    return {(one["function"], one["kind"]): one["bytes"] for one in tables["memory_leaks"]}


def scan_during(server, work, pids=None):
    """Scans until the work is done, and once more. Returns all the scans."""
    scans = []
    with ThreadPoolExecutor(1) as executor:
        working, is_done = executor.submit(work), False
        while not is_done:
            is_done = working.done()
            scans += [scan(pid, command=server.heapledger) for pid in pids or [server.pid]]
        working.result()
    return scans


def test_redis_holds_its_keys_through_its_global():
    with servers.redis(**EVERY_STACK) as server:
        server.ask("debug", "populate", 50_000, "key", 100)
        scans = scan_during(server, lambda: server.benchmark("-n", 2000, "-r", 1000))
    assert [lost(one) for one in scans] == [{}] * len(scans)
    largest = roots(scans[-1])[0]
    assert largest["name"].startswith("server") and largest["retained_count"] > 200_000


def test_memcached_holds_its_slabs():
    def store():
        with server.connect() as stream:
            for key in range(5000):
                stream.write(b"set %d 0 0 2000\r\n%s\r\n" % (key, b"x" * 2000))
                stream.flush()
                assert stream.readline() == b"STORED\r\n"

    with servers.memcached("--threads=4", **EVERY_STACK) as server:
        scans = scan_during(server, store)
    assert [lost(one) for one in scans] == [{}] * len(scans)
    assert roots(scans[-1])[0]["retained_bytes"] > 9 * MIB


def test_nginx_and_its_workers():
    def fetch():
        for _ in range(100):
            with server.connect() as stream:
                stream.write(b"GET /page HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n")
                stream.flush()
                assert gzip.decompress(stream.read().split(b"\r\n\r\n", 1)[1]) == page

    page = os.urandom(50_000).hex().encode()
    with servers.nginx(workers=2, **EVERY_STACK) as server:
        (server.directory / "page").write_bytes(page)
        (server.directory / "page").chmod(0o644)
        workers = wait_for(lambda: len(found := server.children()) == 2 and found)
        scans = scan_during(server, fetch, [server.pid, *workers])
    assert [lost(one) for one in scans] == [{}] * len(scans)


def test_postgresql_and_its_children():
    with servers.postgresql(**EVERY_STACK) as server:
        server.client("pgbench", "--initialize")
        children = [int(pid) for pid in server.ask(
            "SELECT pid FROM pg_stat_activity WHERE backend_type ~ 'writer|checkpointer'").split()]
        scans = scan_during(server, lambda: server.client("pgbench", "-c", 2, "-t", 300),
                            [server.pid, *children])
        server.stop(signal.SIGINT)
    # It copies the argument of -D, which is "data", and drops the pointer. A child that has hardly
    # allocated has that block without its stack.
    # It also copies environ, and setenv then replaces that array.
    for one in map(lost, scans):
        assert set(one) <= {(name, "direct")
                            for name in ("PostmasterMain", "save_ps_display_args", None)}
        assert one.get(("PostmasterMain", "direct"), 5) == 5
        assert sum(one.values()) <= 5 + 8 * (len(os.environ) + 20)


def test_mariadb():
    workload = ("oltp_read_write", "--tables=1", "--table-size=2000")
    with servers.mariadb(**EVERY_STACK) as server:
        server.sysbench(*workload, "prepare")
        scans = scan_during(server, lambda: server.sysbench(
            *workload, "--threads=4", "--events=400", "--time=0", "run"))
    assert [lost(one) for one in scans] == [{}] * len(scans)


PYTHON = """
import ctypes, json, sqlite3, sys, threading, zlib
kept = [json.loads(json.dumps({"key": list(range(200)), "text": "x" * i})) for i in range(2000)]
database = sqlite3.connect(":memory:").execute("select randomblob(100000)")
threading.Thread(target=lambda: zlib.compressobj() and threading.Event().wait(), daemon=1).start()
print("ready", flush=True)
sys.stdin.read()
"""
NODE = """
const kept = Array.from({length: 2000}, (_, i) => [Buffer.alloc(10000), {i}]);
require("zlib").gzip(kept[0][0], () => console.log("ready"));
setInterval(() => JSON.parse(JSON.stringify(kept.map(one => one[1]))), 5).unref();
process.stdin.resume();
"""
JAVA = """
class Kept {
    public static void main(String[] words) throws Exception {
        var kept = new java.util.ArrayList<Object>();
        for (int i = 0; i < 200; i++)
            kept.add(i % 10 > 0 ? java.nio.ByteBuffer.allocateDirect(100000)
                                : new java.util.zip.Deflater());
        System.out.println("ready");
        System.in.read();
        System.exit(200 - kept.size());
    }
}
"""


@pytest.mark.parametrize("command, source", [
    ([sys.executable], PYTHON), (["node"], NODE), (["java", "-Xmx64m"], JAVA)],
    ids=["python", "node", "java"])
def test_a_runtime_holds_what_its_own_heap_points_to(command, source, tmp_path):
    script = tmp_path / f"Kept.{'java' if source == JAVA else 'script'}"
    script.write_text(source)
    with subprocess.Popen([*command, script], env=preloaded(stacks="all", output="/dev/null"),
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        tables = scan(process.pid)
        # Java's launcher drops some options, and its first compiler drops an arena, once each.
        known = heapledger("sql", "--format=csv", process.pid,
                           "select stack_id from memory_stack_frames where function in "
                           "('JLI_MemAlloc', 'Compiler::initialize')").stdout.split()
    assert process.returncode == 0
    assert tables["memory_scan"][0]["found_bytes"] > 4 * MIB
    assert [one for one in tables["memory_leaks"] if str(one["stack_id"]) not in known] == []
