"""A Flask service under gunicorn, started with LD_PRELOAD alone and then killed."""

import json
import os
import shutil
import signal
import time
from contextlib import contextmanager

import pytest

from programs.servers import Server
from runtimes import HERE, each_mode, line_of
from support import BUILD, wait_for

pytestmark = pytest.mark.slow

REQUESTS_PER_SECOND, SECONDS = 100, 4
# What one request keeps. A visitor is a dict with its keys, a string, a number and a list's slot.
KEPT_BYTES = {"dicts": 200 * (64 + 120 + 62 + 32 + 8), "bytes": 64000, "numpy": 64000,
              "extension": 64000}


@contextmanager
def service(**variables):
    with Server(**variables) as server:
        shutil.copy(HERE / "app.py", server.directory)
        shutil.copy(BUILD / "tests/runtimes/extension.so", server.directory)
        # With `attach`, the server loads the library from the build, which only we may read.
        server.start("gunicorn", "--workers=1", f"--bind=unix:{server.socket}", "app:app",
                     as_user=[])
        get(server, "cache")
        yield server


def get(server, route):
    with server.connect() as connection:
        connection.write(f"GET /{route} HTTP/1.0\r\n\r\n".encode())
        connection.flush()
        assert b" 200 OK" in connection.read()


def load(server, route, seconds=SECONDS):
    """Returns the requests that were served in a second, which a busy machine may hold down."""
    start, count = time.monotonic(), seconds * REQUESTS_PER_SECOND
    for number in range(count):
        time.sleep(max(0, start + number / REQUESTS_PER_SECOND - time.monotonic()))
        get(server, route)
    return count / (time.monotonic() - start)


def kill(server):
    os.killpg(server.pid, signal.SIGKILL)
    server.process.wait()
    wait_for(lambda: "running" not in server.heapledger("list").stdout)


def explain(server, *flags):
    return server.heapledger("explain", "--tree", "gunicorn", *flags).stdout


def check_blame(server, route, rate):
    [finding, *_] = json.loads(explain(server, "--format=json"))["findings"]
    holder, line = finding["holders"][0], line_of("app.py", f"# {route}")
    assert (os.path.basename(holder["file"]), holder["line"]) == ("app.py", line), finding
    assert holder["growth_bytes_per_second"] == pytest.approx(rate * KEPT_BYTES[route], rel=0.35)
    text = explain(server)
    assert f"app.py:{line}" in text and "PYTHONMALLOC" not in text
    if route == "extension":
        assert "open_handle" in text and f"extension.c:{line_of('extension.c', 'the leak')}" in text


@pytest.mark.parametrize("route, mode", [*((route, "exact") for route in KEPT_BYTES),
                                         ("dicts", "light"), ("numpy", "light")])
def test_a_leak_is_charged_to_its_line_with_its_rate(route, mode):
    with service(HEAPLEDGER_MODE=mode) as server:
        rate = load(server, route)
        kill(server)
        check_blame(server, route, rate)


def test_a_service_that_started_without_the_library_is_explained_after_attach(ledger_dir):
    with service(preload=False) as server:
        server.variables["HEAPLEDGER_DIR"] = ledger_dir
        server.heapledger("attach", "--tree", server.pid)
        rate = load(server, "dicts")
        kill(server)
        check_blame(server, "dicts", rate)


@each_mode
def test_a_bounded_cache_is_accused_of_nothing(mode):
    start = time.monotonic()
    with service(HEAPLEDGER_MODE=mode) as server:
        for _ in range(100):
            get(server, "cache")
        # The imports and the cache's filling must be a small part of its life, on any machine.
        load(server, "cache", max(SECONDS, round(3 * (time.monotonic() - start))))
        findings = json.loads(explain(server, "--format=json"))["findings"]
        assert findings[0]["kind"] == "steady", findings
        assert "growing" not in [holder["trend"] for one in findings for holder in one["holders"]]
