"""Real services of several processes, each on a Unix socket."""

import json
import os
import re
import signal
import subprocess

import pytest

from programs.servers import AS_USER, Redis, find, nginx, postgresql
from support import total, wait_for
from tree import LIVE, MIB, held, is_running, processes, states

pytestmark = pytest.mark.slow


def tree_of(server, target=None):
    return server.report("--tree", pid=target)


def running(snapshot):
    return {pid for pid, state in states(snapshot).items() if state == "running"}


def workers_of(server, count, unlike=()):
    """Waits until there are so many workers, none of them an old one, and each has a ledger."""
    def settled():
        rows = processes(tree_of(server))
        workers = {pid for pid, one in rows.items() if one["state"] == "running"} - {server.pid}
        return (len(workers) == count and not workers & set(unlike)
                and all(rows[pid][LIVE] for pid in workers) and sorted(workers))
    return wait_for(settled)


def check_counted_once(snapshot, master):
    rows = processes(snapshot)
    alive = [rows[pid] for pid in running(snapshot)]
    assert all(one["inherited_bytes"] > rows[master][LIVE] / 2
               for one in alive if one["pid"] != master)
    assert total(snapshot)[LIVE] == sum(one[LIVE] for one in alive)
    assert total(snapshot)["inherited_bytes"] < rows[master][LIVE] / 4
    assert 0 < total(snapshot)["resident_bytes"] < sum(one["rss_bytes"] for one in alive)


def test_nginx_through_a_reload_and_a_killed_worker():
    with nginx(3) as server:
        first = workers_of(server, 3)
        assert first == sorted(server.children())
        check_counted_once(tree_of(server), server.pid)
        server.process.send_signal(signal.SIGHUP)
        second = workers_of(server, 3, unlike=first)
        os.kill(second[0], signal.SIGKILL)
        third = workers_of(server, 3, unlike=second[:1])
        snapshot = tree_of(server, "nginx")
        assert snapshot["pid"] == server.pid and running(snapshot) == {server.pid, *third}
        assert [pid for pid, state in states(snapshot).items() if state == "dead"] == second[:1]
        check_counted_once(snapshot, server.pid)
        text = server.heapledger("report", "--tree", "nginx").stdout
        print(text)
        assert "4 running, 1 dead" in text
        said = server.heapledger("explain", "--tree", "nginx").stdout
        count, *by_state = re.search(r"has (\d+) processes \((\d+) running, (\d+) dead"
                                     r"(?:, (\d+) exited)?\)", " ".join(said.split())).groups("0")
        assert int(count) == sum(map(int, by_state))
        # Debian's nginx names only its exported functions.
        assert "ngx_spawn_process" in {
            one["function"] for one in snapshot["tables"]["memory_stack_frames"]}
        listed = [json.loads(line) for line in
                  server.heapledger("list", "--format=json").stdout.splitlines()]
        assert [(one["pid"], one["state"], one["forked"]) for one in listed[:1] + listed[4:]] == [
            (server.pid, "running", False), (second[0], "dead", True)]
        assert sorted(one["pid"] for one in listed[1:4]) == third
        assert all(one["parent_pid"] == server.pid and one["inherited_bytes"] > 100_000
                   for one in listed[1:])
        assert "5 ledgers are of nginx" in server.heapledger("report", "nginx").stderr


def test_daemonised_redis_during_a_background_save():
    with Redis() as server:
        launcher = subprocess.Popen(
            [*AS_USER, "env", *(f"{name}={value}" for name, value in server.variables.items()),
             find("redis-server"), "--daemonize", "yes", "--pidfile", "pid", "--port", "0",
             "--unixsocket", server.socket, "--save", "", "--enable-debug-command", "yes",
             "--rdb-key-save-delay", "1000"], cwd=server.directory)
        assert launcher.wait(120) == 0
        wait_for(server.is_ready)
        daemon = int(server.info("server")["process_id"])
        try:
            server.ask("debug", "populate", 100_000, "key", 200)
            server.ask("bgsave")
            snapshot = wait_for(lambda: (found := tree_of(server, launcher.pid)) and all(
                one[LIVE] for one in processes(found).values()) and len(running(found)) == 2
                and found)
            rows = processes(snapshot)
            saver, = running(snapshot) - {daemon}
            assert (rows[daemon]["parent_pid"], rows[saver]["parent_pid"]) == (launcher.pid, daemon)
            assert rows[saver]["inherited_bytes"] > 20 * MIB > rows[saver][LIVE]
            assert 0 <= held(total(snapshot)) - held(rows[daemon]) < MIB
            assert total(snapshot)["resident_bytes"] < 1.3 * rows[daemon]["rss_bytes"]
            assert running(tree_of(server, "redis-server")) == {daemon, saver}
            print(server.heapledger("report", "--tree", "redis-server").stdout)
        finally:
            server.ask("shutdown", "nosave")
            wait_for(lambda: not is_running(daemon))


def test_postgresql_with_a_session():
    with postgresql() as server, subprocess.Popen(
            [find("psql"), "-XAtq", "-h", server.directory, "-p", "5432", "-U", "postgres"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as session:
        print("select pg_backend_pid();", file=session.stdin, flush=True)
        backend = int(session.stdout.readline())
        snapshot = wait_for(lambda: running(found := tree_of(server))
                            == {server.pid, *server.children()} and found)
        rows = processes(snapshot)
        assert rows[backend]["parent_pid"] == server.pid and len(rows) >= 6
        assert rows[backend][LIVE] > 100_000 and rows[backend]["inherited_bytes"] > 100_000
        assert total(snapshot)["inherited_bytes"] < rows[server.pid][LIVE]
        # Each process maps the 128 MiB of shared buffers.
        assert 128 * MIB < rows[backend]["mapped_bytes"]
        assert 128 * MIB < total(snapshot)["mapped_bytes"] < 256 * MIB
        print(server.heapledger("report", "--tree", "postgres").stdout)
        session.stdin.close()
        server.stop(signal.SIGINT)
