"""Bad ledger directories, other users and namespaces. Most of these need root, or sudo."""

import json
import os
import stat
from contextlib import contextmanager
from pathlib import Path

import pytest

from jemalloc import HEAP, MIB
from page import page_data
from subject import (SUBJECT, as_root, killed, live_and_peak, only_child, paused, public_build,
                     started, used_part)
from support import BUILD, COMMAND, JEMALLOC, LIBRARY, heapledger, preloaded, run

# Users that no system has, and no other run of these tests.
ALICE, BOB = (2_000_000_000 + 2 * os.getpid() + number for number in range(2))
ROOT = as_root()


def default_directory(uid):
    return Path(f"/dev/shm/heapledger-{uid}")


@pytest.fixture
def public(monkeypatch):
    """Finds a build product in a copy that Alice and Bob can run, with the default directories."""
    monkeypatch.delenv("HEAPLEDGER_DIR")
    with public_build() as copy:
        yield lambda built: copy / built.relative_to(BUILD)
    run(*ROOT, "rm", "-rf", default_directory(ALICE), f"{default_directory(ALICE)}.1",
        default_directory(BOB))


def as_user(uid):
    return [*ROOT, "setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


def counted(library=LIBRARY):
    """sudo drops LD_PRELOAD, so it is set after it."""
    return ["env", f"LD_PRELOAD={library}", "HEAPLEDGER_OUTPUT=none"]


@contextmanager
def privileged(*words):
    """Runs the subject up to its pause and gives its pid. The end of its input ends it."""
    with started(*words) as process:
        pid = process.pid
        while Path(f"/proc/{pid}/comm").read_text() != "subject\n":
            pid = only_child(pid)
        try:
            yield pid
        finally:
            process.stdin.close()
            process.wait()


def root_report(target):
    return json.loads(run(*ROOT, COMMAND, "report", "--format=json", target).stdout)


def root_list():
    lines = run(*ROOT, COMMAND, "list", "--format=json").stdout.splitlines()
    return {one["pid"]: one for one in map(json.loads, lines)}


def check_unharmed(*prefix, directory, cause):
    done = run(*prefix, "env", f"LD_PRELOAD={LIBRARY}", f"HEAPLEDGER_DIR={directory}",
               "HEAPLEDGER_FORMAT=json", SUBJECT, "hold", 100, "spike", 50, "exit", 3, status=3)
    snapshot = json.loads(done.stderr.splitlines()[-1])
    assert live_and_peak(snapshot) == (100, 150)
    assert any(cause in warning for warning in snapshot["warnings"]), snapshot["warnings"]


def on_tmpfs(path, options, then="true"):
    script = f'mount -t tmpfs -o mode=700,{options} none "$0" && {then}; exec "$@"'
    return [*ROOT, "unshare", "--mount", "sh", "-c", script, path]


def test_a_missing_directory_does_no_harm(tmp_path):
    check_unharmed(directory=tmp_path / "not/there", cause="No such file")


def test_a_read_only_directory_does_no_harm(tmp_path):
    check_unharmed(*on_tmpfs(tmp_path, "ro"), directory=tmp_path, cause="Read-only")


def test_a_full_directory_does_no_harm(tmp_path):
    check_unharmed(*on_tmpfs(tmp_path, "size=64k", 'fallocate -l 64k "$0/ballast"'),
                   directory=tmp_path, cause="No space")


def test_a_directory_that_fills_up_later_does_no_harm(tmp_path):
    script = """if True:
        import threading
        all_there = threading.Barrier(201)
        for _ in range(200):
            threading.Thread(target=all_there.wait).start()
        all_there.wait()
        print("done")"""
    done = run(*on_tmpfs(tmp_path, "size=128k"), "env", f"LD_PRELOAD={LIBRARY}",
               f"HEAPLEDGER_DIR={tmp_path}", "/usr/bin/python3", "-c", script)
    assert done.stdout == "done\n" and "the ledger could not grow" in done.stderr


def test_a_symbolic_link_is_not_followed(tmp_path, ledger_dir):
    (tmp_path / "link").symlink_to(ledger_dir)
    check_unharmed(directory=tmp_path / "link", cause="symbolic link")


def test_a_directory_that_others_can_write_is_neither_written_nor_read(ledger_dir):
    pid = killed("hold", 1)
    ledger_dir.chmod(0o777)
    check_unharmed(directory=ledger_dir, cause="other users can write")
    heapledger("report", pid, status=1)
    assert heapledger("list").stdout == ""


def test_a_ledger_and_its_directory_are_private_whatever_the_umask(tmp_path):
    with started(SUBJECT, "hold", 1, "pause", env=preloaded(dir=tmp_path / "new"),
                 umask=0) as process:
        paths = (tmp_path / "new", tmp_path / f"new/{process.pid}.ledger")
        assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600]


def test_another_user_cannot_read_a_ledger_but_root_can(public):
    with privileged(*as_user(ALICE), *counted(public(LIBRARY)), public(SUBJECT), "hold", 42,
                    "pause", "raise", 9) as pid:
        bob = [*as_user(BOB), public(COMMAND)]
        assert "closed to this user" in run(*bob, "report", pid, status=1).stderr
        assert "Permission denied" in run(*bob, "report", root_list()[pid]["path"],
                                          status=1).stderr
        assert run(*bob, "list").stdout == ""
        assert "42 B" in run(*as_user(ALICE), public(COMMAND), "report", pid).stdout
        assert live_and_peak(root_report(pid)) == (42, 42)
    assert root_report(pid)["reason"] == "dead"
    assert root_list()[pid]["user"] == str(ALICE)


def test_root_without_its_capabilities_is_told_which_one_it_lacks(public):
    with privileged(*as_user(ALICE), *counted(public(LIBRARY)), public(SUBJECT), "pause") as pid:
        done = run(*ROOT, "setpriv", "--bounding-set=-all", public(COMMAND), "report", pid,
                   status=1)
    assert "even root needs CAP_SYS_PTRACE" in done.stderr


def test_a_directory_planted_in_another_users_name_is_not_used(ledger_dir, public):
    pid = killed("hold", 1, dir=ledger_dir)
    planted = default_directory(ALICE)
    run(*ROOT, "install", "-d", "-o", BOB, "-m", "755", planted)
    (ledger_dir / "copy").write_bytes(used_part(ledger_dir / f"{pid}.ledger"))
    run(*ROOT, "install", "-o", BOB, "-m", "644", ledger_dir / "copy", planted / f"{pid}.ledger")
    run(*as_user(ALICE), public(COMMAND), "report", pid, status=1)
    assert pid not in root_list()
    with privileged(*as_user(ALICE), *counted(public(LIBRARY)), public(SUBJECT), "pause") as own:
        assert root_list()[own]["path"] == f"{planted}.1/{own}.ledger"
    done = run(*as_user(ALICE), public(COMMAND), "run", "--dir=/tmp", public(SUBJECT), "hold", 42)
    assert "42 B" in done.stderr and "belongs to another user" in " ".join(done.stderr.split())


@pytest.fixture
def root_directory(ledger_dir, monkeypatch):
    monkeypatch.setenv("HEAPLEDGER_DIR", str(ledger_dir / "root"))
    yield
    run(*ROOT, "rm", "-rf", ledger_dir / "root")


@pytest.mark.usefixtures("root_directory")
def test_a_daemon_that_changed_root_and_user_is_read_running_and_after_its_exit(tmp_path):
    with privileged(*ROOT, *counted(), SUBJECT, "hold", 40, "chroot", tmp_path, "become", ALICE,
                    "hold", 2, "pause") as pid:
        assert live_and_peak(root_report(pid)) == (42, 42)
    assert root_report(pid)["reason"] == "exit"
    assert root_list()[pid]["state"] == "exited"


@pytest.mark.usefixtures("root_directory")
@pytest.mark.parametrize("change", [["become", ALICE], ["chroot", "/dev"]])
def test_run_gives_one_summary_of_a_daemon_and_checks_its_budget(change):
    done = run(*ROOT, "env", "TMPDIR=/tmp", COMMAND, "run", "--max-peak=41", SUBJECT, "hold", 40,
               *change, "hold", 2, status=1)
    assert done.stderr.count("42 B in 2 blocks") == 1 and "1 B over" in done.stderr


@pytest.mark.parametrize("ending, status", [([], 0), (["raise", 9], 137)])
def test_run_shows_the_program_that_a_wrapper_started_as_another_user(public, ending, status):
    """Often, since the two ledgers may start within one millisecond."""
    for _ in range(40):
        done = run(*ROOT, public(COMMAND), "run", "--format=json", public(SUBJECT), "spike", 7,
                   "become", ALICE, "exec", public(SUBJECT), "hold", 42, *ending, status=status)
        snapshot, = (json.loads(line) for line in done.stderr.splitlines() if line[:1] == "{")
        run(*ROOT, "rm", default_directory(0) / f"{snapshot['pid']}.ledger")
        assert live_and_peak(snapshot) == (42, 42)


def test_a_process_in_other_namespaces_is_found_by_our_pid_for_it(monkeypatch):
    monkeypatch.delenv("HEAPLEDGER_DIR")
    with privileged(*on_tmpfs("/dev/shm", "rw"), "unshare", "--pid", "--fork", "--mount-proc",
                    *counted(), SUBJECT, "hold", 42, "spike", 8, "pause") as pid:
        snapshot = root_report(pid)
        assert (snapshot["pid"], live_and_peak(snapshot)) == (1, (42, 50))
        assert root_list()[pid]["state"] == "running"
        run(*ROOT, COMMAND, "reset", pid)
        assert live_and_peak(root_report(pid)) == (42, 42)


@pytest.mark.usefixtures("root_directory")
def test_two_containers_with_one_pid_share_a_directory():
    contained = [*ROOT, "unshare", "--pid", "--fork", "--mount-proc", *counted(), SUBJECT]
    with privileged(*contained, "hold", 1, "pause") as one:
        with privileged(*contained, "hold", 2, "pause") as two:
            assert {pid: entry["current_number_of_bytes_used"]
                    for pid, entry in root_list().items()} == {one: 1, two: 2}
            run(*ROOT, COMMAND, "report", "--no-sample", 1, status=1)


@pytest.mark.usefixtures("root_directory")
def test_our_pid_1_is_not_said_to_have_written_the_ledger_of_a_dead_container():
    with privileged(*ROOT, "unshare", "--pid", "--fork", *counted(), SUBJECT, "hold", 42,
                    "pause") as pid:
        run(*ROOT, "sh", "-c", f"kill -9 {pid}")
    done = run(*ROOT, COMMAND, "report", 1)
    assert "42 B" in done.stdout and "from another pid namespace" in done.stderr
    assert "process 1 has called exec" not in done.stderr


@pytest.fixture
def profiled_in_private(tmp_path, root_directory):
    """The pid of a program whose binary and profiles are in a mount that only it has."""
    private = tmp_path / "private"
    private.mkdir()
    with privileged(*on_tmpfs(private, "rw", f'cp "{HEAP}" "$0/subject"'),
                    *counted(f"{LIBRARY} {JEMALLOC}"), "MALLOC_CONF=prof:true,lg_prof_sample:0",
                    f"HEAPLEDGER_PROFILE_DIR={private}", private / "subject", "hold", 1, MIB,
                    "serve") as pid:
        yield pid


def test_a_profile_in_another_mount_namespace_is_found(profiled_in_private):
    pid, profile = profiled_in_private, [*ROOT, COMMAND, "profile"]
    for flags in ([], [f"--root=/proc/{pid}/root"]):
        assert ";hold " in run(*profile, "folded", pid, "--wait=60", *flags).stdout
    path = run(*profile, pid, "flush", "--wait=60").stdout.strip()
    assert run(*ROOT, "cat", path).stdout.startswith("heap_v2/")


def test_a_profile_in_another_mount_namespace_gives_a_flame_graph(profiled_in_private, tmp_path):
    page = tmp_path / "page.html"
    run(*ROOT, COMMAND, "profile", profiled_in_private, "flush", "--wait=60")
    run(*ROOT, COMMAND, "record", profiled_in_private, "--html", page, "--duration=1ms")
    run(*ROOT, "chmod", "a+r", page)
    assert any(name.startswith("hold ") for name in page_data(page)["flames"][-1]["flame"]["names"])


def test_root_reads_a_ledger_that_was_deleted(ledger_dir):
    with paused("hold", 42) as process:
        (ledger_dir / f"{process.pid}.ledger").unlink()
        assert live_and_peak(root_report(process.pid)) == (42, 42)
        assert "RemoveIPC=yes" in run(*ROOT, COMMAND, "report", process.pid).stderr


def test_a_user_whose_ledger_was_deleted_is_told_the_usual_cause(public):
    with privileged(*as_user(ALICE), *counted(public(LIBRARY)), public(SUBJECT), "pause") as pid:
        run(*ROOT, "rm", "-r", default_directory(ALICE))
        done = run(*as_user(ALICE), public(COMMAND), "report", pid, status=1)
    assert all(words in done.stderr for words in ("was deleted", "RemoveIPC=yes", "enable-linger"))


def test_run_warns_of_a_setuid_program(public):
    program = public(SUBJECT).with_name("setuid")
    run(*ROOT, "install", "-o", ALICE, "-m", "4755", SUBJECT, program)
    assert "is setuid" in heapledger("run", program).stderr.splitlines()[0]


def test_a_closed_directory_is_named_as_the_cause(public):
    closed = public(COMMAND).parent / "closed"
    closed.mkdir(0o700)
    command = [*as_user(ALICE), "env", f"HEAPLEDGER_DIR={closed}", public(COMMAND)]
    assert "is closed to this user" in run(*command, "list").stderr
    assert f"{closed} is closed to this user" in run(*command, "report", 5_000_000, status=1).stderr
