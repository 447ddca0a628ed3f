"""Ledger directories on overlayfs, on copy-on-write and small file systems, and taken by others."""

import json
import re
import shlex
from contextlib import ExitStack
from pathlib import Path

import pytest

from subject import SUBJECT, as_root, live_and_peak, only_child, public_build, started
from support import BUILD, COMMAND, LIBRARY, run, wait_for

pytestmark = pytest.mark.slow

MIB = 1 << 20
DISK_SIZES = {"ext4": "16M", "btrfs": "128M", "xfs": "320M"}


class Machine:
    """New mount and pid namespaces, with a /dev/shm and disks that go when the test ends."""

    def __init__(self, stack, directory):
        self.stack, self.directory, self.variables = stack, directory, []
        init = self.start(*as_root(), "unshare", "--mount", "--pid", "--fork", "--mount-proc",
                          "sh", "-c", "mount -t tmpfs -o size=64M none /dev/shm && echo && read _")
        pid = init.pid
        while not re.search(r"NSpid:.*\t1\n", Path(f"/proc/{pid}/status").read_text()):
            pid = only_child(pid)
        self.entry = [*as_root(), "nsenter", f"--target={pid}", "--mount", "--pid",
                      f"--wd={directory}", "env", "-u", "HEAPLEDGER_DIR"]

    def start(self, *words):
        process = self.stack.enter_context(started(*words))
        self.stack.callback(process.wait)
        self.stack.callback(process.stdin.close)
        return process

    def run(self, *words, **arguments):
        return run(*self.entry, *self.variables, *words, **arguments)

    def shell(self, script):
        return self.run("sh", "-ec", f"cd {shlex.quote(str(self.directory))}; {script}").stdout

    def use(self, kind):
        """Points HEAPLEDGER_DIR at a new file system, such as "btrfs" or "overlay on ext4"."""
        disk, top = kind.split()[-1], "disk"
        self.shell(f"mkdir disk; truncate -s {DISK_SIZES[disk]} image; mkfs.{disk} -q image; "
                   "mount -o loop image disk; rm image")
        if kind != disk:
            top = "merged"
            self.shell("mkdir lower merged disk/upper disk/work; mount -t overlay none "
                       "-o lowerdir=lower,upperdir=disk/upper,workdir=disk/work merged")
        self.variables = [f"HEAPLEDGER_DIR={self.directory / top / 'ledgers'}"]

    def fill(self):
        """Writing back gives reserved space back, so it goes on until not one page fits."""
        self.shell("fallocate -l $(($(stat -fc '%a * %S' disk) * 9 / 10)) disk/ballast; "
                   "until sync -f disk; ! head -c 4096 /dev/zero >>disk/filler; do "
                   "dd if=/dev/zero bs=4k >>disk/filler || true; done")

    def subject(self, *steps, under=()):
        """Starts the subject, and returns at its first pause."""
        return self.start(*self.entry, *self.variables, *under, "env", f"LD_PRELOAD={LIBRARY}",
                          "HEAPLEDGER_OUTPUT=none", SUBJECT, *steps, "pause")

    def counted(self, *words, **arguments):
        return self.run("env", f"LD_PRELOAD={LIBRARY}", *words, **arguments)

    def listed(self, *prefix):
        lines = self.run(*prefix, COMMAND, "list", "--format=json").stdout.splitlines()
        return [json.loads(line) for line in lines]

    def states(self, *prefix):
        return sorted((one["current_number_of_bytes_used"], one["state"])
                      for one in self.listed(*prefix))

    def report(self, target):
        return json.loads(self.run(COMMAND, "report", "--format=json", "--no-sample",
                                   target).stdout)


@pytest.fixture
def machine(tmp_path):
    with ExitStack() as stack:
        yield Machine(stack, tmp_path)


WITHOUT_DIRECTORY = ["env", "-u", "HEAPLEDGER_DIR"]
IN_OWN_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--mount-proc"]


@pytest.mark.parametrize("under", [[], IN_OWN_PID_NAMESPACE], ids=["beside", "contained"])
def test_on_overlayfs_a_running_process_is_listed_exported_and_reset(machine, under):
    machine.use("overlay on ext4")
    machine.subject("hold", 42, "spike", 8, under=under)
    [entry] = machine.listed()
    assert entry["state"] == "running" and "/merged/ledgers/" in entry["path"]
    assert machine.states(*WITHOUT_DIRECTORY) == [(42, "running")]
    metrics = machine.run(COMMAND, "metrics").stdout
    assert f'heapledger_peak_bytes{{program="subject",pid="{entry["pid"]}"}} 50\n' in metrics
    machine.run(COMMAND, "reset", entry["pid"])
    assert live_and_peak(machine.report(entry["pid"])) == (42, 42)
    machine.run("cp", entry["path"], machine.directory / "merged/copy")
    assert machine.report(machine.directory / "merged/copy")["reason"] == "dead"
    machine.shell(f"kill -9 {entry['pid']}")
    wait_for(lambda: machine.states() == [(42, "dead")])


def test_on_overlayfs_exec_ends_a_ledger(machine):
    machine.use("overlay on ext4")
    machine.subject("hold", 1, "exec", SUBJECT, "hold", 2)
    machine.subject("hold", 3, "exec", BUILD / "tests/subject/subject-static")
    assert machine.states() == [(2, "running"), (3, "dead")]


@pytest.mark.parametrize("under, then", [
    (IN_OWN_PID_NAMESPACE, "true"), ([], "rm /dev/shm/heapledger-0/overlay.lock")],
    ids=["by its lock", "by its pid"])
def test_on_overlayfs_a_sweep_spares_the_running(machine, under, then):
    machine.use("overlay on ext4")
    machine.subject("hold", 42, under=under)
    machine.shell(then)
    # A sweep that took it for dead would note the time, and in the end remove it.
    for size in (2 * MIB, 3 * MIB):
        machine.counted(SUBJECT, "hold", size, "raise", 9, status=None)
    ledger = machine.listed()[0]["path"]
    before = machine.run("head", "-c", 896, ledger).stdout
    machine.fill()
    machine.counted(SUBJECT)
    assert machine.states() == [(42, "running"), (3 * MIB, "dead")]
    assert machine.run("head", "-c", 896, ledger).stdout == before


@pytest.mark.parametrize("kind", ["btrfs", "xfs", "ext4", "overlay on btrfs", "overlay on ext4"])
def test_a_full_disk_raises_no_sigbus_even_after_a_copy(machine, kind):
    machine.use(kind)
    process = machine.subject("hold", 40, "pause", "hold", 2)
    [entry] = machine.listed()
    machine.shell(f"sync -f disk; cp --reflink=auto {entry['path']} disk/copy")
    machine.fill()
    process.stdin.write("x")
    process.stdin.flush()
    assert process.stdout.readline(), f"it ended with {process.wait()}"
    assert machine.states() == [(42, "running")]
    machine.shell(f"kill -9 {entry['pid']}")
    wait_for(lambda: machine.states() == [(42, "dead")])
    warnings = " ".join(machine.report(entry["pid"])["warnings"])
    is_moved = not kind.endswith("ext4")
    assert entry["path"].startswith("/dev/shm/") == is_moved
    assert (f"the ledger is {entry['path']} instead" in warnings) == is_moved


def test_a_moved_ledger_belongs_only_to_its_directory_and_reaches_run(machine):
    machine.subject("hold", 1)
    machine.use("btrfs")
    machine.subject("hold", 2)
    assert machine.states() == [(2, "running")]
    assert machine.states(*WITHOUT_DIRECTORY) == [(1, "running"), (2, "running")]
    done = machine.run(COMMAND, "run", SUBJECT, "hold", 42, "raise", 9, status=137)
    assert "42 B in 1 block" in done.stderr
    machine.shell("mount -t tmpfs -o ro none /dev/shm")
    warning = " ".join(machine.counted(SUBJECT, "hold", 1).stderr.split())
    assert "neither tmpfs nor ext4" in warning and "Read-only" in warning


def kill_with_large_ledger(machine):
    """The ledger takes 2.7 MiB, as that of a server with a thousand threads does."""
    machine.counted(SUBJECT, "hold", 2 * MIB, "raise", 9, status=None)
    machine.shell("cd /dev/shm/heapledger-0; fallocate -l 2764K $(ls | sort -n | tail -1)")


def test_dead_ledgers_take_a_small_share_of_a_containers_shared_memory(machine):
    for _ in range(30):
        kill_with_large_ledger(machine)
    assert int(machine.shell("du -sk /dev/shm").split()[0]) <= 8192 + 2764
    assert len(machine.listed()) == 3


def test_dead_ledgers_make_room_for_a_new_process_but_the_newest_stays(machine):
    for _ in range(2):
        kill_with_large_ledger(machine)
    newest = machine.listed()[0]["pid"]
    machine.shell("cat /dev/zero >/dev/shm/filler || true")
    machine.subject("hold", 42)
    assert [(one["state"], one["pid"] == newest) for one in machine.listed()] == [
        ("running", False), ("dead", True)]


@pytest.mark.parametrize("user_is_first", [True, False])
def test_root_of_a_user_namespace_and_the_real_root_both_have_ledgers(machine, user_is_first):
    user = ["setpriv", "--reuid=4242", "--regid=4242", "--clear-groups"]
    with public_build() as copy:
        library, subject, command = (copy / path.relative_to(BUILD)
                                     for path in (LIBRARY, SUBJECT, COMMAND))
        turns = [([*user, "unshare", "--map-root-user"], 1), ([], 2)]
        for prefix, size in turns if user_is_first else reversed(turns):
            machine.run(*prefix, "env", f"LD_PRELOAD={library}", subject, "hold", size, "raise", 9,
                        status=None)
        assert machine.states() == [(2, "dead")]
        [line] = machine.run(*user, command, "list", "--format=json").stdout.splitlines()
        assert json.loads(line)["current_number_of_bytes_used"] == 1


@pytest.mark.parametrize("kind, survives", [("tmpfs", True), ("ext4", True), ("btrfs", False)])
def test_a_login_users_ledger_is_out_of_the_reach_of_logind(machine, kind, survives):
    user = ["setpriv", "--reuid=4242", "--regid=4242", "--clear-groups"]
    machine.shell("mount -t tmpfs none /run; mkdir -p /run/user/4242 /run/bin; "
                  f"cp {LIBRARY} {SUBJECT} {COMMAND} /run/bin")
    if kind == "tmpfs":
        machine.shell("mount -t tmpfs none /tmp")
    else:
        machine.use(kind)
        machine.shell("chmod 1777 disk; mount --bind disk /tmp")
    machine.entry = [word for word in machine.entry if not word.startswith("--wd")]
    machine.variables = []

    def die(size):
        machine.run(*user, "env", "LD_PRELOAD=/run/bin/libheapledger.so", "/run/bin/subject",
                    "hold", size, "raise", 9, status=None)

    def sizes(*prefix):
        lines = machine.run(*prefix, "/run/bin/heapledger", "list", "--format=json").stdout
        return sorted(json.loads(line)["current_number_of_bytes_used"]
                      for line in lines.splitlines())

    die(1)
    assert sizes() == [1]
    # This is what logind does at the user's last logout.
    machine.run("sh", "-ec", "find /dev/shm -mindepth 1 -uid 4242 -delete; rmdir /run/user/4242")
    die(2)
    assert sizes() == sizes(*user) == [1] * survives + [2]
