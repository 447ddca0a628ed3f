"""Drives subject.c, a program that changes user, calls exec or dies when a test wants it to."""

import json
import os
import shutil
import signal
import struct
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support import BUILD, COMMAND, LIBRARY, heapledger, preloaded, run, total

SUBJECT = BUILD / "tests/subject/subject"
STATIC_SUBJECT = BUILD / "tests/subject/subject-static"

# Offsets in a ledger's header.
VERSION_AT, PID_AT, START_AT, USED_AT = 8, 16, 24, 44


@contextmanager
def started(*words, env=os.environ, **arguments):
    """Runs a command up to its first line of output, and kills its process group afterwards."""
    # A killed `heapledger run` leaves a directory in TMPDIR.
    with (tempfile.TemporaryDirectory(prefix="heapledger_test.") as scratch,
          subprocess.Popen([str(word) for word in words], stdin=subprocess.PIPE, text=True,
                           stdout=subprocess.PIPE, start_new_session=True,
                           env={"TMPDIR": scratch, **env}, **arguments) as process):
        try:
            assert process.stdout.readline(), "it ended before its pause"
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def paused(*steps, **options):
    """The subject under the library, at the first pause among its steps or at their end."""
    return started(SUBJECT, *steps, "pause", env=preloaded(**{"output": "none", **options}))


def resume(process):
    """Lets it go on to its next pause."""
    process.stdin.write("x")
    process.stdin.flush()
    assert process.stdout.readline()


def killed(*steps, **options):
    """The pid of a subject that took these steps and then got SIGKILL."""
    with paused(*steps, **options) as process:
        return process.pid


def only_child(pid):
    return int(run("pgrep", "-P", pid).stdout)


def report(target, **arguments):
    return json.loads(heapledger("report", "--format=json", "--no-sample", target,
                                 **arguments).stdout)


def listed(*words, **arguments):
    lines = heapledger("list", "--format=json", *words, **arguments).stdout.splitlines()
    return [json.loads(line) for line in lines]


def live_and_peak(snapshot):
    return tuple(total(snapshot)[f"{mark}_number_of_bytes_used"] for mark in ("current", "high"))


def used_part(ledger):
    """A ledger file's bytes, without the hole that follows them."""
    with open(ledger, "rb") as file:
        units, = struct.unpack_from("=I", file.read(USED_AT + 4), USED_AT)
        file.seek(0)
        return file.read(units * 64)


def patched(ledger, offset, layout, value):
    changed = bytearray(ledger)
    struct.pack_into(layout, changed, offset, value)
    return bytes(changed)


def as_root():
    """The words that run a command as root, for the tests of other users and of namespaces."""
    return ["sudo", "-n", "-E"] if os.geteuid() else []


@contextmanager
def public_build():
    """A copy of the command, the library and the subject that any user can run."""
    with tempfile.TemporaryDirectory(prefix="heapledger_test.", dir="/tmp") as name:
        os.chmod(name, 0o755)
        for built in (COMMAND, LIBRARY, SUBJECT):
            copy = Path(name) / built.relative_to(BUILD)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(built, copy)
        yield Path(name)
