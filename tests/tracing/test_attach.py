"""`attach` and `detach`, on programs that never had the library."""

import os
import platform
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from scan import ALLOCATORS
from subject import STATIC_SUBJECT, report, started
from support import (BUILD, COMMAND, JEMALLOC, LIBRARY, SOURCE, heapledger, preloaded, row, run,
                     total, wait_for)
from tracing import (CALLS, IN_PID_NAMESPACE, SERVER, WAITS, Host, Server, is_left_alone, read,
                     threads)

PLUGIN = BUILD / "tests/tracing/libplugin.so"
LEAK_BYTES = 20_000_000
LEAK_LINE = 1 + [line.endswith("// the leak") for line in
                 (SOURCE / "tests/tracing/server.cc").read_text().splitlines()].index(True)
OVER_JEMALLOC = {"LD_PRELOAD": JEMALLOC}


def attach(pid, *flags, **arguments):
    return heapledger("attach", *flags, pid, **arguments)


def refusal(pid, verb="attach"):
    return heapledger(verb, pid, status=1).stderr


def live_bytes(pid):
    return total(report(pid))["current_number_of_bytes_used"]


def check_leak(pid, function="leak"):
    assert live_bytes(pid) == pytest.approx(LEAK_BYTES, rel=0.5)
    assert function in heapledger("report", pid).stdout


@pytest.mark.slow
def test_ten_seconds_after_attach_explain_names_the_line():
    with Server() as server:
        server.ask("drip")
        assert f"heapledger attach {server.pid}" in refusal(server.pid, "explain").splitlines()[-1]
        attach(server.pid)
        time.sleep(10)
        text = heapledger("explain", server.pid).stdout
        assert f"server.cc:{LEAK_LINE}" in text and "since attach" in text
        assert row(report(server.pid), "variables", variable_name="attach_time")


def test_a_profile_and_the_metrics_say_since_attach():
    with Server() as server:
        attach(server.pid)
        server.ask("leak")
        assert "since attach" in heapledger("profile", "top", server.pid).stdout
        series = f'heapledger_attached{{program="server",pid="{server.pid}"}} 1'
        assert series in heapledger("metrics").stdout.splitlines()


@pytest.mark.parametrize("variables", [{}, OVER_JEMALLOC], ids=["glibc", "jemalloc"])
@pytest.mark.parametrize("program", ["server", "server-lazy"])
def test_it_counts_what_is_allocated_and_sees_every_free(program, variables):
    with Server(SERVER.with_name(program), env={**os.environ, **variables}) as server:
        server.ask("leak")
        attach(server.pid)
        for _ in range(20):
            assert server.ask("work") == "ok"
        assert total(report(server.pid))["sum_number_of_bytes_alloc"] > 100_000_000
        assert live_bytes(server.pid) < LEAK_BYTES / 10
        server.ask("leak")
        check_leak(server.pid)


@pytest.mark.parametrize("variables", [{}, OVER_JEMALLOC], ids=["glibc", "jemalloc"])
def test_it_sees_calls_through_addresses_that_were_copied_before(variables):
    with Server(env={**os.environ, **variables}) as server:
        attach(server.pid)
        server.ask("copied")
        assert live_bytes(server.pid) < LEAK_BYTES / 10
        server.ask("copied leak")
        check_leak(server.pid, "answer")


@pytest.mark.parametrize("program", ["server", "server-lazy"])
def test_no_function_changes_its_address(program):
    with Server(SERVER.with_name(program)) as server:
        for verb in "attach", "detach":
            heapledger(verb, server.pid)
            assert server.ask("addresses") == "ok"


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_each_way_to_allocate_counts_once(allocator):
    ways = re.findall(r'^\t{ "(\w+)",', (SOURCE / "tests/tracing/server.cc").read_text(), re.M)
    assert len(ways) == 10
    with Server(env={**os.environ, "LD_PRELOAD": ALLOCATORS[allocator]}) as server:
        attach(server.pid, "--stacks=64K")
        for count, way in enumerate(ways, 1):
            server.ask(f"keep {way}")
            assert live_bytes(server.pid) == pytest.approx(200e6, rel=0.15), way
            server.ask("release")
            sums = total(report(server.pid))
            assert sums["current_number_of_bytes_used"] < 2e6, way
            assert sums["sum_number_of_bytes_alloc"] == pytest.approx(count * 200e6, abs=80e6), way
        # This mimalloc is built as C, and aborts when its operator new fails.
        assert allocator == "mimalloc" or server.ask("fail") == "ok"


def beside(shim, allocator=""):
    preload = f"{BUILD}/tests/tracing/lib{shim}.so {allocator}"
    return Server(env={**os.environ, "LD_PRELOAD": preload})


def check_counts_once(server, way):
    attach(server.pid, "--stacks=64K")
    assert server.ask(f"keep {way}") == server.ask("release") == "ok"
    tables = report(server.pid)
    assert total(tables)["sum_number_of_bytes_alloc"] == pytest.approx(200e6, rel=0.15)
    assert total(tables)["current_number_of_bytes_used"] < 2e6 and not tables["warnings"]


@pytest.mark.parametrize("shim", ["wraps_free", "wraps_exit", "wraps_malloc", "clears_blocks"])
def test_a_wrapper_of_one_function_is_no_obstacle(shim):
    with beside(shim) as server:
        check_counts_once(server, "strdup")
        server.ask("exit")


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_it_sees_the_frees_of_a_program_that_replaces_some_operators(allocator):
    with Server(SERVER.with_name("server-own"),
                env={**os.environ, "LD_PRELOAD": ALLOCATORS[allocator]}) as server:
        check_counts_once(server, "new")


def test_it_warns_of_operators_that_it_cannot_count():
    with beside("wraps_malloc", JEMALLOC) as server:
        attach(server.pid)
        assert "operator new of its own" in report(server.pid)["warnings"][0]


def test_a_function_that_only_shares_a_name_with_libcs_is_left_alone():
    with beside("own_daemon") as server:
        attach(server.pid)
        assert server.ask("daemon") == "7"


def test_the_heap_can_still_grow_beside_a_hooked_function_of_the_executable():
    with Server("setarch", "-R", SERVER.with_name("server-own")) as server:
        attach(server.pid)
        assert server.ask("sbrk") == "ok"


def test_it_sees_an_unmapping_that_returns_straight_to_libc():
    with Server() as server:
        attach(server.pid)
        server.ask("unmap")
        assert row(report(server.pid), "memory_mappings")["mapped_bytes"] == 0


def test_a_stack_may_lead_through_a_module_of_dlmopen():
    with Server() as server:
        attach(server.pid)
        assert server.ask(f"apart {PLUGIN}") == "ok"
        check_leak(server.pid)


def test_a_thread_that_cannot_stop_keeps_no_other_waiting():
    with Server() as server:
        server.ask("vfork")
        wait_for(lambda: any(thread["State"][0] == "D" for thread in threads(server.pid)))
        assert "a child of vfork" in refusal(server.pid)
        assert LIBRARY.name not in read(f"/proc/{server.pid}/maps")


def prologues(**variables):
    return Server(BUILD / "tests/tracing/prologues", env={**os.environ, **variables})


def test_functions_work_as_before_wherever_a_thread_is_in_their_first_instructions():
    with prologues() as server:
        for way in ["interrupt", "nest"] * 15:
            assert server.ask(way) == "ok"
            attach(server.pid)
            assert server.ask("resume") == server.ask("work") == "ok"
            heapledger("detach", server.pid)


@pytest.mark.parametrize("library", ["loop", "far", "short"])
def test_it_refuses_a_function_that_cannot_be_patched(library):
    with prologues(LD_PRELOAD=BUILD / f"tests/tracing/lib{library}.so") as server:
        assert "the first instructions of its seteuid cannot be moved" in refusal(server.pid)
        assert "no ledger file" in refusal(server.pid, "report")
        assert server.ask("work") == "ok"


FREEING_PYTHON = """
import ctypes, os, sys
free = ctypes.CDLL("libc.so.6").free
allocate = ctypes.pythonapi.PyMem_RawMalloc
allocate.restype, free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
swap = ctypes.CDLL(sys.argv[1], os.RTLD_DEEPBIND).plugin
swap = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(
    ctypes.cast(swap, ctypes.POINTER(ctypes.c_void_p))[0])
for line in sys.stdin:
    for block in [allocate(50000) for _ in range(400)]:
        (free if line == "ctypes\\n" else swap)(block)
    print("ok", flush=True)
"""


@pytest.mark.parametrize("way", ["ctypes", "plugin"])
@pytest.mark.parametrize("is_preloaded", [False, True], ids=["attached", "preloaded"])
def test_light_mode_sees_frees_that_are_bound_straight_to_libc(way, is_preloaded):
    with Server("/usr/bin/python3", "-c", FREEING_PYTHON, BUILD / "tests/hosts/plugin.so",
                env=preloaded(mode="light") if is_preloaded else None) as server:
        if not is_preloaded:
            attach(server.pid)
        assert server.ask(way) == "ok"
        assert total(report(server.pid))["sum_number_of_bytes_alloc"] > LEAK_BYTES / 2
        assert live_bytes(server.pid) < LEAK_BYTES / 4


def test_a_library_that_is_loaded_later_is_counted_from_its_constructor_on():
    with Server() as server:
        attach(server.pid)
        assert server.ask(f"load {PLUGIN}") == "ok"
        check_leak(server.pid, "leak_in_plugin")


def test_a_tree_covers_its_children_and_those_that_are_forked_later():
    with Server() as server:
        early = int(server.ask("fork"))
        assert attach(server.pid, "--tree").stdout.count("Attached to") == 2
        assert live_bytes(early) == 0
        check_leak(int(server.ask("fork")))
        assert heapledger("detach", "--tree", server.pid).stdout.count("Detached from") == 3


def test_detach_restores_everything_and_a_second_attach_starts_afresh():
    def protections():
        return [line.split()[:2] for line in read(f"/proc/{server.pid}/maps").splitlines()
                if re.search(r"/(libc.so.6|libstdc|server$)", line)]

    with Server() as server:
        before = protections(), os.listdir(f"/proc/{server.pid}/fd")
        code = server.ask("code")
        assert "it is not attached" in refusal(server.pid, "detach")
        for _ in range(2):
            attach(server.pid)
            assert "it is attached already" in refusal(server.pid)
            assert not report(server.pid)["warnings"]
            assert server.ask("code") != code
            server.ask("leak")
            heapledger("detach", server.pid)
            assert server.ask("code") == code
            assert (protections(), os.listdir(f"/proc/{server.pid}/fd")) == before
            assert "it was detached" in heapledger("explain", server.pid).stdout
            frozen = live_bytes(server.pid)
            server.ask("leak")
            assert live_bytes(server.pid) == frozen
            check_leak(server.pid)


def test_there_is_no_handler_and_no_summary_unless_asked(ledger_dir):
    with Server(env={**os.environ, "HEAPLEDGER_OUTPUT": "stderr"}) as server:
        caught = threads(server.pid)[0]["SigCgt"]
        attach(server.pid)
        assert threads(server.pid)[0]["SigCgt"] == caught
    assert server.errors == "" and not list(ledger_dir.iterdir())
    with Server() as server:
        attach(server.pid, "--output=stderr", "--signal=USR1")
        assert int(threads(server.pid)[0]["SigCgt"], 16) >> signal.SIGUSR1 - 1 & 1
    assert "at exit" in server.errors


def test_root_attaches_to_another_user_in_a_container_without_our_files(monkeypatch):
    monkeypatch.delenv("HEAPLEDGER_DIR")
    script = (f"mount -t tmpfs none /dev/shm; cp {SERVER} /dev/shm; mount -t tmpfs none {BUILD}; "
              "exec setpriv --reuid=4242 --regid=4242 --clear-groups /dev/shm/server")
    with Server(*IN_PID_NAMESPACE, "sh", "-ec", script) as server:
        attach(server.pid)
        assert "/memfd:" in read(f"/proc/{server.pid}/maps")
        server.ask("leak")
        check_leak(server.pid)
        heapledger("detach", server.pid)


@pytest.mark.parametrize("steps, variables", [
    *(([role], {}) for role in [*WAITS, "compute", "allocate"]),
    *([(["harmless"], {})] if platform.machine() == "x86_64" else []),
    (["allocate"], OVER_JEMALLOC),
    (["catch_all", "epoll"], {}), (["write"], {}),
    (["epoll", "leave"], {}), ([f"fail={CALLS['mount']}", "sleep"], {})])
def test_the_borrowed_thread_goes_on_as_it_was(steps, variables):
    with Host(*steps, env={**os.environ, **variables}) as program:
        for verb in ["attach", "detach"] * 4:
            heapledger(verb, program.pid)
            assert is_left_alone(program.pid)


def test_the_search_for_a_safe_thread_finishes_a_write_that_it_has_cut_short():
    with Host("flood", env={**os.environ, "LD_PRELOAD": str(LIBRARY)}) as program:
        for _ in range(15):
            assert "started with the library" in heapledger("detach", program.pid, status=1).stderr


@pytest.mark.parametrize("role", ["flood", "large"])
def test_a_first_attach_cuts_no_call_short(role):
    for _ in range(10):
        with Host(role) as program:
            attach(program.pid)


def test_killing_the_command_at_any_moment_does_no_harm():
    chance = random.Random(2)
    for _ in range(15):
        with Host("recv", "allocate", "compute") as program:
            for verb in ["attach", "detach"] * 3:
                with subprocess.Popen([COMMAND, verb, str(program.pid)], start_new_session=True,
                                      stdout=subprocess.DEVNULL,
                                      stderr=subprocess.DEVNULL) as command:
                    time.sleep(chance.uniform(0, 0.02))
                    os.killpg(command.pid, signal.SIGKILL)
                wait_for(lambda: is_left_alone(program.pid))


@pytest.mark.parametrize("role", ["compute", "ppoll"])
def test_killing_the_tracer_too_does_no_harm(role):
    """strace kills it as it makes its first call of ptrace, then its third, and so on."""
    for step in range(1, 300, 2):
        with Host(role) as program:
            done = run("strace", "-fo/dev/null", "-eptrace",
                       f"-einject=ptrace:signal=9:when={step}", COMMAND, "attach", program.pid,
                       status=None)
            wait_for(lambda: int(threads(program.pid)[0]["SigBlk"], 16) == (role == "ppoll"), 10)
        if done.returncode == 0:
            break
        assert "cut short" in done.stderr
    assert 50 < step < 299


@pytest.mark.slow
def test_it_gives_up_with_the_reason_if_no_moment_is_safe():
    with Host("handler") as one, Host("fiber") as two, Host("loader", "sleep") as three:
        reasons = {one: "in a signal handler", two: "that of a fiber", three: "no thread was at"}
        wait_for(lambda: all(thread["State"][0] == "S" for program in reasons
                             for thread in threads(program.pid)))
        commands = [subprocess.Popen([COMMAND, "attach", str(program.pid)], text=True,
                                     stderr=subprocess.PIPE) for program in reasons]
        for command, (program, reason) in zip(commands, reasons.items()):
            assert reason in command.communicate()[1] and command.returncode == 1
            assert LIBRARY.name not in read(f"/proc/{program.pid}/maps")


def test_it_refuses_what_it_cannot_serve():
    with started(STATIC_SUBJECT, "pause") as static:
        assert "not linked dynamically" in refusal(static.pid)
    with Host(f"kill_for={CALLS['mount']}", "sleep") as program:
        assert "seccomp filter" in refusal(program.pid)
    with Host("sleep", env=preloaded(output="none", signal="none")) as program:
        assert "has a ledger already" in refusal(program.pid)
        assert "was started with the library" in refusal(program.pid, "detach")
    with Host("compute") as program:
        os.kill(program.pid, signal.SIGSTOP)
        wait_for(lambda: threads(program.pid)[0]["State"][0] == "T")
        assert "it is stopped" in refusal(program.pid)
        os.kill(program.pid, signal.SIGCONT)
    assert "there is no process" in refusal(program.pid)
    assert "is not a pid" in heapledger("attach", "nginx", status=2).stderr
    assert "needs exact mode" in attach(program.pid, "--stacks=all", status=2).stderr
    assert "--signal 'LOUD' is not valid" in attach(program.pid, "--signal=LOUD", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("compiler, reason", [
    (["musl-gcc"], "it uses musl"),
    (["gcc", "-umalloc", "-Wl,--whole-archive", "-l:libjemalloc_pic.a", "-Wl,--no-whole-archive",
      "-lm", "-lstdc++"], "its allocator is linked into the program")])
def test_it_refuses_other_libcs_and_allocators_in_the_executable(compiler, reason, tmp_path):
    source = "#include <unistd.h>\nint main() { char c = 10; write(1, &c, 1); read(0, &c, 1); }"
    run(compiler[0], "-xc", "-", "-xnone", *compiler[1:], "-o", tmp_path / "program", input=source)
    with started(tmp_path / "program") as program:
        assert reason in refusal(program.pid)


def test_it_refuses_a_glibc_from_before_dlopen_moved_into_it(tmp_path):
    libc = Path(run("cc", "-print-file-name=libc.so.6").stdout.strip()).read_bytes()
    (tmp_path / "libc.so.6").write_bytes(libc.replace(b"dlopen\0", b"absent\0"))
    with Host("sleep", env={**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}) as program:
        assert "its glibc is older than 2.34" in refusal(program.pid)
