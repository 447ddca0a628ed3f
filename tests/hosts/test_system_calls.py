"""The library's system calls are those in docs/compatibility.md, and obey the program's filters."""

import re
import signal

import pytest

from hosts import HOSTS, documented_table, figures
from support import LIBRARY, SOURCE, preloaded, run

pytestmark = pytest.mark.slow


def documented_calls(*moments):
    """Those of the rows that begin with these words, or of all rows."""
    return {name for when, calls in documented_table("System calls")
            if when.startswith(moments or "") for name in re.findall(r"`([a-z_0-9]+)`", calls)}


def numbers_of(names):
    source = "#include <sys/syscall.h>\n" + " ".join(f"SYS_{name}" for name in names)
    return run("gcc", "-E", "-P", "-", input=source).stdout.split()


def traced_calls(stage, words, **options):
    """The calls that the library makes itself: those whose innermost frame is in its file."""
    env = preloaded(stage.jemalloc, **options)
    trace = stage.directory / "trace"
    trace.mkdir(exist_ok=True)
    run("strace", "--follow-forks", "--output-separately", "--stack-traces", "-o", trace / "of",
        "-E", f"LD_PRELOAD={env.pop('LD_PRELOAD')}", HOSTS / words[0], *words[1:], env=env,
        cwd=stage.directory)
    text = "".join(path.read_text() for path in trace.iterdir())
    return set(re.findall(rf"^(\w+)\(.*\n > {re.escape(str(LIBRARY))}\(", text, re.MULTILINE))


def test_list_is_that_of_the_source():
    files = [path for part in ("base", "ledger", "count", "recorder", "store", "report", "preload")
             for path in (SOURCE / "src" / part).rglob("*.c")]
    text = "".join(path.read_text() for path in files)
    through_libc = {"rt_sigaction", "clock_gettime"}
    assert set(re.findall(r"os_call\(\s*SYS_(\w+)", text)) | through_libc == documented_calls()


@pytest.mark.parametrize("words, options, moments", [
    (["contract", "usable_size"], {"output": "none"}, ["start", "growth", "exit"]),
    (["limits", "pools", 40], {}, ["start", "growth", "name", "summary", "exit"]),
    (["signals", "dump_on_smallest_stack"], {"output": "%h.txt", "signal": "URG"},
     ["start", "growth", "thread", "summary", "exit"]),
    (["children", "inherit", "fork"], {}, ["start", "growth", "fork", "summary", "exit"]),
], ids=["silent", "names", "dump", "fork"])
def test_strace_sees_only_the_calls_listed_for_what_happened(stage, words, options, moments):
    seen = traced_calls(stage, words, **options)
    assert {"flock", "unlinkat"} <= seen
    assert seen - documented_calls(*moments, "free", "a sampled", "survey") == set()


def test_program_that_allows_only_the_allocators_calls_leaves_its_ledger(stage, ledger_dir):
    outcome = stage.play("sandbox", "allocator_calls_only")
    outcome.add_dead_ledger(ledger_dir).check(kept=100)


def test_strict_mode_leaves_the_figures_in_the_ledger(over_glibc, ledger_dir):
    over_glibc.play("sandbox", "strict_mode").add_dead_ledger(ledger_dir).check(kept=100)


def test_probing_for_seccomp_is_not_taken_for_a_filter(stage):
    stage.play("sandbox", "probes").check(kept=100)


def test_filter_that_allows_our_calls_costs_no_summary(stage):
    stage.play("sandbox", "fatal_calls", *numbers_of(["socket", "execve"])).check(kept=100)


# Those that the host or its allocator needs for itself.
NEEDED = {"mmap", "munmap", "mremap", "mprotect", "madvise", "futex", "write", "prctl",
          "clock_gettime"}


@pytest.mark.parametrize("scene", ["fatal_calls", "fatal_calls_by_handle", "trapped_calls"])
def test_program_survives_a_filter_against_all_our_calls(stage, ledger_dir, scene):
    # Later filters are noticed without getpid, but cannot be copied without rt_sigprocmask.
    others = sorted(documented_calls() - NEEDED - {"rt_sigprocmask"})
    outcome = stage.play("sandbox", scene, *numbers_of(["getpid", *others, "rt_sigprocmask"]))
    outcome.add_dead_ledger(ledger_dir).check(kept=100)


def test_family_survives_a_filter_against_any_one_of_our_calls(stage, tmp_path):
    # libc's pthread_create needs these two.
    for name in sorted(documented_calls() - NEEDED - {"rt_sigprocmask", "rt_sigaction"}):
        ledgers = tmp_path / name
        outcome = stage.play("sandbox", "fatal_calls_in_family", *numbers_of([name]), dir=ledgers,
                             complains=True)
        if not outcome.dumps:
            outcome.add_dead_ledger(ledgers)
        assert figures(outcome.own()) == (*outcome.tally, 100), name


def test_program_survives_an_inherited_filter_that_fails_any_one_of_our_calls(stage, tmp_path):
    for_the_loader = {"openat", "read", "pread64", "newfstatat", "close", "mmap", "mprotect"}
    for_jemalloc = {"futex", "munmap"} if stage.jemalloc else set()
    for name in sorted(documented_calls() - for_the_loader - for_jemalloc - {"write"}):
        ledgers = tmp_path / name
        outcome = stage.play("sandbox", "refused_calls_before_exec", *numbers_of([name]),
                             dir=ledgers, complains=True)
        if not outcome.dumps:
            outcome.add_dead_ledger(ledgers)
        assert figures(outcome.own()) == (*outcome.tally, 100), name


def test_filter_that_ends_in_a_missing_page_fails_as_before(stage):
    stage.play("sandbox", "filters_cut_by_a_gap").check(kept=100)


def test_filter_of_one_thread_costs_the_others_no_summary(stage):
    stage.play("sandbox", "one_confined_thread",
               *numbers_of(["write", "openat", "getpid"])).check(kept=100)


def test_new_thread_obeys_the_filter_of_its_creator(stage):
    outcome = stage.play("sandbox", "offspring_of_confined_thread",
                         *numbers_of(["getpid", "gettid"]))
    assert figures(outcome.own()) == (*outcome.tally, 100)


@pytest.mark.parametrize("delay", ["seccomp:delay_exit=200ms", "getpid:delay_enter=50ms"],
                         ids=["in the installer", "in the other thread"])
def test_filter_for_all_threads_kills_none_that_is_in_the_library(over_glibc, delay):
    strace = ["strace", "--follow-forks", "-o", "/dev/null", f"--inject={delay}"]
    outcome = over_glibc.play("sandbox", "filter_for_all_threads", wrapper=strace)
    assert figures(outcome.own()) == (*outcome.tally, 100)


def test_daemon_that_cannot_fork_gives_one_summary(stage):
    assert len(stage.play("sandbox", "failed_daemon").check(kept=100).dumps) == 1


def test_daemon_that_cannot_fork_keeps_its_ledger(stage, ledger_dir):
    outcome = stage.play("sandbox", "failed_daemon", "killed", status=-signal.SIGKILL)
    assert not outcome.dumps
    outcome.add_dead_ledger(ledger_dir).check(kept=100)
