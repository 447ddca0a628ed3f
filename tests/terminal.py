"""A real terminal for top: tmux."""

import re
import shlex

import pytest

from support import COMMAND, run, wait_for


class Terminal:
    """A tmux server of its own, whose one pane runs top and then shows its exit status."""

    def __init__(self, socket):
        self.socket = socket

    def tmux(self, *words, **arguments):
        return run("tmux", "-u", "-f", "/dev/null", "-S", self.socket, *words, **arguments).stdout

    def start(self, *words, environment=("LC_ALL=C.UTF-8",)):
        top = shlex.join(map(str, ["env", *environment, COMMAND, "top", "--interval=0.1", *words]))
        self.tmux("new-session", "-d", "-x", 80, "-y", 24,
                  "sh", "-c", f"timeout --foreground 300 {top}; echo status $?; sleep 60")

    def press(self, *keys):
        for key in keys:
            self.tmux("send-keys", key)

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", columns, "-y", lines)

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def expect(self, pattern, without=None, meanwhile=lambda: None):
        def look():
            meanwhile()
            self.seen = self.screen()
            return not (without and without in self.seen) and re.search(pattern, self.seen, re.M)
        try:
            return wait_for(look, seconds=30)
        except AssertionError:
            pytest.fail(f"no {pattern!r} without {without!r} in\n{self.seen}")
