"""Real servers do their work in light mode, and its estimates agree with what they hold."""

import signal
import threading

import pytest

from programs import MIB, check_light, live, peak, servers
from programs.test_servers import use_memcached, work_postgresql, work_redis
from support import total, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("stacks_setting", ["auto"], scope="module")]
LIGHT = {"HEAPLEDGER_MODE": "light"}


def test_redis():
    with servers.redis(preload=False) as server:
        expected = work_redis(server)
    with servers.redis(**LIGHT) as server:
        assert work_redis(server) == expected
        used = int(server.info("memory")["used_memory"])
        full = total(server.report("--no-sample"))
        check_light(server.stop())
    # Redis counts usable sizes, which are up to a quarter larger.
    assert 0.75 * used - 2 * full["current_bytes_error"] < live(full)
    assert live(full) < used + 2 * full["current_bytes_error"]


def test_memcached():
    should_stop, rounds = threading.Event(), [0]
    with servers.memcached(**LIGHT) as server:
        client = threading.Thread(target=use_memcached, args=(server, 0, should_stop, rounds))
        client.start()
        wait_for(lambda: rounds[0] >= 2000 or not client.is_alive())
        should_stop.set()
        client.join()
        snapshots = server.stop()
    check_light(snapshots)
    assert rounds[0] >= 2000 and peak(total(snapshots[-1])) > 2000 * 4000


def test_nginx():
    with servers.nginx(workers=2, **LIGHT) as server:
        (server.directory / "page").write_bytes(b"text" * 50_000)
        (server.directory / "page").chmod(0o644)
        for _ in range(200):
            with server.connect() as stream:
                stream.write(b"GET /page HTTP/1.0\r\n\r\n")
                stream.flush()
                assert stream.read().endswith(b"\r\n\r\n" + b"text" * 50_000)
        check_light([server.report(pid=pid) for pid in server.children()] + server.stop())


def test_postgresql():
    with servers.postgresql(preload=False) as server:
        expected, _ = work_postgresql(server)
    with servers.postgresql(**LIGHT) as server:
        digest, backend = work_postgresql(server)
        check_light(server.stop(signal.SIGINT) + server.dumps(backend))
        assert digest == expected and peak(total(server.dumps(backend)[0])) > 2 * MIB


def test_mariadb():
    workload = ("oltp_read_write", "--tables=1", "--table-size=5000")
    with servers.mariadb(**LIGHT) as server:
        server.sysbench(*workload, "prepare")
        server.sysbench(*workload, "--threads=4", "--events=500", "--time=0", "run")
        assert server.ask("SELECT COUNT(*), SUM(id) FROM test.sbtest1") == [["5000", "12502500"]]
        check_light(server.stop())
