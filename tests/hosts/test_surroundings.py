"""Daemons, broken streams, resource limits and full disks change nothing for the program."""

import contextlib
import os
import pwd
import subprocess
from pathlib import Path

import pytest

from hosts import HOSTS, figures, live
from support import preloaded, read_dumps, row, total, wait_for


def test_program_sees_no_extra_thread_or_descriptor(stage):
    outcome = stage.play("daemons", "look_around").check(kept=200)
    assert "/proc/self/fd 2\n" in outcome.stdout


def test_relative_output_survives_closed_descriptors_and_chdir(stage):
    stage.play("daemons", "close_descriptors", output="dumps.json").check(kept=100)


@pytest.mark.parametrize("scene", ["reuse_descriptors", "reuse_descriptors_at_exit"])
def test_summary_never_goes_to_a_file_that_took_stderrs_number(stage, tmp_path, scene):
    outcome = stage.play("daemons", scene, "data", output="stderr", dir=tmp_path / "ledgers")
    assert (tmp_path / "data").read_text() == "data"
    assert not outcome.dumps and (tmp_path / "ledgers").is_dir()


@pytest.mark.parametrize("scene", ["close_stderr_at_exit", "close_stderr_at_exit_of_worker"])
def test_summary_reaches_stderr_that_an_exit_handler_closed(stage, scene):
    stage.play("daemons", scene, output="stderr").check(kept=100)


def run_with_stderr(stage, **arguments):
    """The ledger directory that the library makes is the proof that it was there."""
    ledgers = stage.directory / "ledgers"
    done = subprocess.run([HOSTS / "daemons", "keep_100"], stdout=subprocess.PIPE, timeout=60,
                          env=preloaded(stage.jemalloc, dir=ledgers), **arguments)
    assert (done.returncode, done.stdout) == (0, b"ok 1 100\n")
    assert not list(ledgers.iterdir())


def test_stderr_may_be_closed_from_the_start(stage):
    run_with_stderr(stage, preexec_fn=lambda: os.close(2))


def test_stderr_without_a_reader_raises_no_sigpipe(stage):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as stderr:
        run_with_stderr(stage, stderr=stderr)


@contextlib.contextmanager
def full_pipe():
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with open(reader, "rb"), open(writer, "wb") as stream:
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(writer, b"x" * 4096)
        os.set_blocking(writer, True)
        yield stream


def test_stderr_that_nobody_reads_does_not_keep_the_program(over_glibc):
    with full_pipe() as stderr:
        run_with_stderr(over_glibc, stderr=stderr)


def mappings_round_foreign_stack(pid):
    """If it sleeps on a stack that is not its thread's: the mapping below, and that stack's."""
    words = Path(f"/proc/{pid}/syscall").read_text().split()
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    for below, line in zip(lines, lines[1:]) if len(words) > 1 else []:
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        if start <= int(words[-2], 16) < end and not line.endswith("[stack]"):
            return below, line
    return None


def test_stack_that_summaries_are_written_on_has_a_guard_page():
    with full_pipe() as stderr, subprocess.Popen(
            [HOSTS / "daemons", "keep_100"], stdout=subprocess.DEVNULL, stderr=stderr,
            env=preloaded()) as process:
        below, stack = wait_for(lambda: mappings_round_foreign_stack(process.pid))
        process.kill()
    assert f"-{stack.split('-')[0]} ---p " in below


def test_blocks_follow_a_change_of_user(stage):
    outcome = stage.play("daemons", "change_user", output="stderr").check(kept=300)
    for uid, size in (os.geteuid(), 100), (65534, 200):
        assert live(row(outcome.last, "memory_summary_by_user_by_event_name",
                        user=pwd.getpwuid(uid).pw_name, event_name="memory/daemons")) == size


def test_counting_goes_on_in_an_empty_root(stage, tmp_path):
    (tmp_path / "root").mkdir()
    outcome = stage.play("daemons", "change_root", "root", complains=True).check(kept=300)
    child = outcome.dumps[0]
    assert figures(outcome.own(child)) == (1, 200, 200)
    assert "cannot see this process" in child["warnings"][0]
    assert outcome.stderr.count("No such file or directory; here is the summary instead") == 2
    assert not list((tmp_path / "root").iterdir())


def test_thread_may_start_while_nothing_can_be_mapped(over_glibc):
    # jemalloc itself crashes here.
    outcome = over_glibc.play("daemons", "thread_without_address_space")
    assert outcome.own()["count_alloc"] >= 2 and live(outcome.own()) == 0


def test_summary_is_written_while_nothing_can_be_mapped(stage):
    stage.play("daemons", "exit_without_address_space").check(kept=100)


def test_child_without_room_for_a_ledger_says_so(stage):
    outcome = stage.play("daemons", "child_without_address_space", complains=True).check()
    assert "ran uncounted: there was no memory for a ledger" in outcome.stderr


def check_only_the_total_is_exact(outcome):
    first, *others = outcome.last["warnings"]
    assert "the ledger could not grow" in first and all("call stack" in one for one in others)
    assert total(outcome.last)["count_alloc"] >= outcome.tally[0]
    assert total(outcome.last)["count_free"] == outcome.tally[0] - 1


@pytest.mark.parametrize("directory", [{}, {"dir": "none"}], ids=["file", "private"])
def test_ledger_that_cannot_be_mapped_further_says_so(stage, directory):
    check_only_the_total_is_exact(
        stage.play("daemons", "many_names_without_address_space", **directory))


def test_ledger_fits_a_small_address_space(stage):
    stage.play("daemons", "keep_100", wrapper=["prlimit", f"--as={48 << 20}"]).check(kept=100)


def test_file_size_limit_at_the_start_raises_no_signal(stage):
    outcome = stage.play("daemons", "keep_100", wrapper=["prlimit", "--fsize=0"], complains=True)
    outcome.check_warning("RLIMIT_FSIZE")
    assert "File too large" in outcome.stderr
    assert figures(outcome.own()) == (1, 100, 100)


def test_file_size_limit_set_later_raises_no_signal(stage):
    outcome = stage.play("daemons", "no_file_size", complains=True).check(kept=100)
    assert "File too large" in outcome.stderr


def test_summary_cut_short_by_a_limit_does_not_spoil_the_next(stage, tmp_path):
    path = tmp_path / "shared.json"
    stage.play("daemons", "keep_100", wrapper=["prlimit", "--fsize=1000"], output=path,
               complains=True)
    stage.play("daemons", "keep_100", output=path)
    assert len(read_dumps(path)) == 1


def test_summary_needs_no_free_descriptor(stage):
    outcome = stage.play("daemons", "no_descriptor_left", complains=True).check(kept=200)
    assert "Too many open files" in outcome.stderr


def on_own_disk(stage, mount_options, then="true"):
    """A wrapper that mounts a file system on ./disk. It needs user namespaces, but not root."""
    (stage.directory / "disk").mkdir(exist_ok=True)
    script = f'mount -t tmpfs -o mode=700,{mount_options} none disk && {then}; exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]


BAD_DISKS = [("size=4k", "fallocate -l 4k disk/filler", "No space left on device"),
             ("ro", "true", "Read-only file system")]


@pytest.mark.parametrize("options, then, error", BAD_DISKS, ids=["full", "read-only"])
def test_summary_goes_to_stderr_if_its_disk_refuses(stage, options, then, error):
    outcome = stage.play("daemons", "keep_100", wrapper=on_own_disk(stage, options, then),
                         output="disk/out.json", complains=True).check(kept=100)
    assert f"disk/out.json: {error}" in outcome.stderr


@pytest.mark.parametrize("options, then, error", BAD_DISKS, ids=["full", "read-only"])
def test_ledger_is_private_if_its_disk_refuses(stage, options, then, error):
    outcome = stage.play("daemons", "keep_100", wrapper=on_own_disk(stage, options, then),
                         dir="disk")
    outcome.check_warning("cannot see this process", error)
    assert figures(outcome.own()) == (1, 100, 100)


def test_disk_that_fills_under_the_ledger_raises_no_sigbus(stage):
    check_only_the_total_is_exact(
        stage.play("daemons", "many_names", wrapper=on_own_disk(stage, "size=128k"), dir="disk"))


def test_calls_do_not_keep_trying_to_grow_a_ledger_on_a_full_disk(stage):
    def system_calls(heap_calls):
        trace = stage.directory / "trace"
        check_only_the_total_is_exact(stage.play(
            "daemons", "calls_after_many_names", heap_calls, dir="disk",
            wrapper=[*on_own_disk(stage, "size=128k"), "strace", "-o", trace]))
        return len(trace.read_text().splitlines())

    assert system_calls(3000) - system_calls(0) < 100
