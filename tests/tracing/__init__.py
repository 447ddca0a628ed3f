"""Starts host.c, which notices any harm that tracing does to it, and server.cc."""

import os
import platform
import re
import signal
import subprocess
from pathlib import Path

from support import BUILD, wait_for

HOST = BUILD / "tests/tracing/host"
SERVER = BUILD / "tests/tracing/server"
WAITS = ["epoll", "ppoll", "sigwait", "recv", "sleep"]
CALLS = {"x86_64": {"clone": 56, "mount": 165, "memfd_create": 319},
         "aarch64": {"clone": 220, "mount": 40, "memfd_create": 279}}[platform.machine()]
IN_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


def read(path):
    """A file of /proc, or nothing if its thread has ended."""
    try:
        return Path(path).read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def threads(pid):
    """The status of each thread."""
    texts = (read(task / "status") for task in Path(f"/proc/{pid}/task").iterdir())
    return [dict(re.findall(r"(.*):\s*(.*)", text)) for text in texts if text]


def children(pid):
    return [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
            for child in read(task / "children").split()]


def is_left_alone(pid):
    return all(one["TracerPid"] == "0" and one["State"][0] not in "tT"
               and one["Name"] != "heapledger-copy" for one in threads(pid))


class Host:
    """At the end it must have no child and no stopped thread, and must exit in good order."""

    def __init__(self, *steps, env=None, before=(), program=HOST):
        self.process = subprocess.Popen([*map(str, before), program, *steps], env=env, text=True,
                                        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        self.facts = {}
        while (line := self.process.stdout.readline()) != "ready\n":
            name, value = line.split()
            self.facts[name] = int(value, 0)
        self.pid = children(self.process.pid)[0] if "--fork" in before else self.process.pid
        wait_for(lambda: read(f"/proc/{self.pid}/comm") == steps[-1] + "\n", 10)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                assert self.process.poll() is None
                wait_for(lambda: is_left_alone(self.pid) and not children(self.pid), 10)
                os.kill(self.pid, signal.SIGTERM)
                assert self.process.wait(30) == 0
        finally:
            self.process.kill()
            self.process.wait()
            self.process.stdout.close()


class Server:
    """server.cc, or any program that answers lines. The end of its input must end it well."""

    def __init__(self, *words, **arguments):
        self.process = subprocess.Popen([*map(str, words or [SERVER])], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                                        **arguments)
        assert self.ask("work") == "ok"
        self.pid = children(self.process.pid)[0] if "--fork" in words else self.process.pid

    def ask(self, request):
        self.process.stdin.write(request + "\n")
        self.process.stdin.flush()
        return self.process.stdout.readline().strip()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            self.process.kill()
        self.errors = self.process.communicate(timeout=30)[1]
        assert failure or self.process.returncode == 0, self.errors
