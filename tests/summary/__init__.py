"""Drives server.cc, a C++ program whose call stacks the tests know."""

import signal
import subprocess
from pathlib import Path

from support import BUILD, preloaded, wait_for

SERVER = BUILD / "tests/summary/server"


def line_of(function):
    """The line at which that function allocates, or calls the one that does: server.cc:N."""
    lines = Path(__file__).with_name("server.cc").read_text().splitlines()
    [number] = [at for at, line in enumerate(lines, 1) if line.endswith(f"{function}'s line")]
    return f"server.cc:{number}"


class Server:
    def __init__(self, program=SERVER, **options):
        self.output = options.setdefault("output", "none")
        self.process = subprocess.Popen([program], env=preloaded(**options), text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pid = self.process.pid
        self.tell("nothing")

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.process.kill()
        self.process.__exit__(*details)

    def tell(self, *commands):
        for command in commands:
            print(command, file=self.process.stdin, flush=True)
            assert self.process.stdout.readline() == "ok\n"

    def summary(self):
        """The text that the library writes on the dump signal."""
        self.output.unlink(missing_ok=True)
        self.process.send_signal(signal.SIGUSR2)
        wait_for(self.output.exists)
        self.tell("nothing")
        return self.output.read_text()
