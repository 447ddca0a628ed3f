"""Fixtures for the tests that drive the command and real programs."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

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
    shutil.rmtree(path)


@pytest.fixture
def terminal(tmp_path_factory):
    terminal = Terminal(tmp_path_factory.mktemp("tmux") / "socket")
    yield terminal
    terminal.tmux("kill-server", status=None)
