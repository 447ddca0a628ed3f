"""Fixtures for the tests that drive the command and real programs."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from support import wait_for
from terminal import Terminal


def pytest_configure():
    """Programs inherit ignored and blocked signals, as under nohup or in a background job."""
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


@pytest.fixture(autouse=True)
def ledger_dir(monkeypatch):
    """Gives each test a ledger directory of its own, and an environment without our options."""
    for name in list(os.environ):
        if name.startswith("HEAPLEDGER_") or name in ("LD_PRELOAD", "MALLOC_CONF", "NO_COLOR"):
            monkeypatch.delenv(name)
    path = Path(tempfile.mkdtemp(prefix="heapledger_test.", dir="/dev/shm"))
    monkeypatch.setenv("HEAPLEDGER_DIR", str(path))
    yield path
    # A daemon that is on its way out may still add or remove a ledger.
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def terminal(tmp_path_factory):
    terminal = Terminal(tmp_path_factory.mktemp("tmux") / "socket")
    yield terminal
    terminal.tmux("kill-server", status=None)


def limited_child_of_own_cgroup():
    """Where a new cgroup would go, and the files that limit its memory and its swap."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    paths = dict(line.split(":", 2)[1:] for line in lines)
    name = f"heapledger_test.{os.getpid()}"
    if "memory" in paths:
        return (Path("/sys/fs/cgroup/memory" + paths["memory"], name), "memory.limit_in_bytes",
                "memory.swappiness")
    return Path("/sys/fs/cgroup" + paths.get("", "/"), name), "memory.max", "memory.swap.max"


@pytest.fixture
def in_small_cgroup():
    """The words that start a program in a new cgroup of 64 MiB, beneath this process's own."""
    directory, limit, swap = limited_child_of_own_cgroup()
    try:
        directory.mkdir()
    except OSError as error:
        pytest.skip(f"this machine does not let the test make a cgroup: {error}")
    try:
        if not (directory / limit).exists():
            pytest.skip("the memory controller is not delegated to the test's cgroup")
        (directory / limit).write_text(str(64 << 20))
        if (directory / swap).exists():
            (directory / swap).write_text("0")
        yield ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', directory]
    finally:
        wait_for(lambda: not (directory / "cgroup.procs").read_text())
        directory.rmdir()
