"""Real servers under load answer every request while they are attached to, or copied, many times.

ATTACH_ROUNDS is the number of attaches and of detaches for each.
"""

import os
import platform
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest

from programs import servers
from support import BUILD, COMMAND, preloaded, run, wait_for
from tracing import Server, children, is_left_alone, threads

pytestmark = pytest.mark.slow

ROUNDS = int(os.environ.get("ATTACH_ROUNDS", 50))
PYTHON_SERVER = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
work = lambda n: len(json.loads(json.dumps(["x" * 1000] * n))) == n
with ThreadPoolExecutor(3) as pool:
    for line in sys.stdin:
        print("ok" if all(pool.map(work, range(50))) else "failed", flush=True)
"""


def exchange(connection, request, lines):
    connection.write(request)
    connection.flush()
    return [connection.readline() for _ in range(lines)]


# Each of these gives the pid to trace, and a function that makes one request and checks it.
@contextmanager
def redis(preload):
    with servers.redis(preload=preload) as server:
        connection, value = server.connect(), b"v" * 20000
        yield server.pid, lambda: exchange(connection, b"SET k %s\r\nGET k\r\n" % value, 3) == [
            b"+OK\r\n", b"$20000\r\n", value + b"\r\n"]


@contextmanager
def nginx(preload):
    def fetch():
        with server.connect() as connection:
            request = b"GET /nginx.conf HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n"
            return b"200 OK" in exchange(connection, request, 1)[0] and connection.read()

    with servers.nginx(1, preload=preload) as server:
        [worker] = wait_for(server.children)
        assert fetch()
        yield worker, fetch


@contextmanager
def postgresql(preload):
    with (servers.postgresql(preload=preload) as server,
          subprocess.Popen([servers.find("psql"), "-h", server.directory, "-p", "5432", "-XAtU",
                            "postgres"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as psql):
        def ask(query):
            exchange(psql.stdin, query + b";\n", 0)
            return psql.stdout.readline()

        yield int(ask(b"SELECT pg_backend_pid()")), lambda: b"5000\n" == ask(
            b"SELECT count(DISTINCT md5(n::text)) FROM generate_series(1, 5000) n")
        psql.communicate()
        server.stop(signal.SIGINT)


@contextmanager
def answering(preload, *words):
    with Server(*words, env=preloaded(output="none") if preload else None) as server:
        yield server.pid, lambda: server.ask("work") == "ok"


SERVERS = {"redis": redis, "nginx": nginx, "postgresql": postgresql, "c++": answering,
           "python": lambda preload: answering(preload, sys.executable, "-c", PYTHON_SERVER)}


@contextmanager
def under_load(name, preload):
    with SERVERS[name](preload) as (pid, request):
        answers, is_over = [], threading.Event()

        def load():
            while not is_over.wait(0.0005):
                answers.append(False)
                answers[-1] = bool(request())

        client = threading.Thread(target=load, daemon=True)
        client.start()
        try:
            yield pid
            count = len(answers)
            wait_for(lambda: len(answers) > count + 1 and is_left_alone(pid), 20)
        finally:
            is_over.set()
            client.join(20)
        assert len(answers) > 10 and all(answers)


@pytest.mark.parametrize("name", SERVERS)
def test_attaching_and_detaching_fails_no_request(name, ledger_dir):
    with under_load(name, preload=False) as pid:
        os.chown(ledger_dir, int(threads(pid)[0]["Uid"].split()[1]), -1)
        for verb in ["attach", "detach"] * ROUNDS:
            run(COMMAND, verb, pid)


@pytest.mark.parametrize("name", SERVERS)
def test_a_copy_that_is_killed_at_any_moment_fails_no_request(name):
    chance, words = random.Random(name), [BUILD / "tests/tracing/copier"]
    with under_load(name, preload=True) as pid:
        start = time.monotonic()
        assert '"has_forked": true' in run(*words, pid, "short", 0).stdout
        seconds = time.monotonic() - start
        for _ in range(30):
            with subprocess.Popen([*words, str(pid), "short", "0"], stdout=subprocess.DEVNULL,
                                  stderr=subprocess.DEVNULL, start_new_session=True) as copier:
                time.sleep(chance.uniform(0, seconds))
                os.killpg(copier.pid, signal.SIGKILL)
            wait_for(lambda: threads(pid)[0]["TracerPid"] == "0")
            # This spares the wait for the lease, so that the next round forks again.
            run("kill", *children(pid), status=None)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="libdwfl must unwind past a handler")
def test_every_process_of_postgresql_can_be_attached_to(ledger_dir):
    os.chown(ledger_dir, servers.USER.pw_uid, -1)
    with servers.postgresql(preload=False) as server:
        for verb in "attach", "detach":
            assert run(COMMAND, verb, "--tree", server.pid).stdout.count("ed for") > 5
            assert server.ask("SELECT 1") == "1"
        server.stop(signal.SIGINT)
