"""heapledger run."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gates import CASES, marked_line
from page import page_data
from subject import STATIC_SUBJECT, SUBJECT, listed, live_and_peak, only_child, report, started
from support import BUILD, COMMAND, JEMALLOC, LIBRARY, SOURCE, heapledger, read_dumps, row, run

MIB = 1 << 20


def snapshots(*words, **arguments):
    """What run prints as JSON, the started process last."""
    lines = heapledger("run", "--format=json", *words, **arguments).stderr.splitlines()
    return [json.loads(line) for line in lines if line.startswith("{")]


def variable(snapshot, name):
    return row(snapshot, "variables", variable_name=name)["value"]


def titles(text):
    return re.findall(r"^heapledger: (\S+) \[\d+\] (?:at )?(\w+)", text, re.MULTILINE)


def test_prints_one_summary_and_leaves_nothing_behind(ledger_dir, tmp_path):
    done = heapledger("run", "--", SUBJECT, "hold", 2 * MIB, "spike", MIB,
                      env={**os.environ, "TMPDIR": str(tmp_path)})
    assert titles(done.stderr) == [("subject", "exit")]
    assert re.search(r"live +2.00 MiB in 1 block\npeak +3.00 MiB", done.stderr)
    assert done.stdout == "" and "\033" not in done.stderr
    assert not list(ledger_dir.iterdir()) and not list(tmp_path.iterdir())


def test_passes_on_input_output_and_exit_status():
    done = heapledger("run", "sh", "-c", "cat; echo oops >&2; exit 7", input="hello\n", status=7)
    assert done.stdout == "hello\n" and done.stderr.startswith("oops\n")


def test_the_program_inherits_no_descriptor_and_no_signal_state_of_ours():
    ignoring = ["env", "--ignore-signal=CHLD,HUP", "--block-signal=USR1"]
    for words in (["ls", "/proc/self/fd"], ["grep", "^Sig[BI]", "/proc/self/status"]):
        assert run(*ignoring, COMMAND, "run", *words).stdout == run(*ignoring, *words).stdout


def test_a_reader_sees_the_program_close_its_output():
    with started(COMMAND, "run", "--output=none", "sh", "-c", "echo; exec >&-; read x") as process:
        assert process.stdout.read() == ""
        assert process.poll() is None


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV, signal.SIGABRT])
def test_a_killed_program_still_gets_its_summary(number, tmp_path):
    done = heapledger("run", SUBJECT, "hold", 5 * MIB, "raise", int(number), status=128 + number,
                      cwd=tmp_path)
    assert titles(done.stderr) == [("subject", "dead")]
    assert "5.00 MiB in 1 block" in done.stderr
    pid = re.search(rf"killed by {number.name}; 'heapledger report (\d+)'", done.stderr)[1]
    assert live_and_peak(report(pid)) == (5 * MIB, 5 * MIB)


def test_a_killed_programs_summary_goes_to_the_output_file(tmp_path):
    heapledger("run", "--output", tmp_path / "%e.json", SUBJECT, "hold", 77, "raise", 9,
               status=137)
    dump, = read_dumps(tmp_path / "subject.json")
    assert dump["reason"] == "dead" and live_and_peak(dump) == (77, 77)


def test_says_why_a_killed_program_left_no_figures():
    done = heapledger("run", "--dir=none", SUBJECT, "hold", 1, "raise", 9, status=137)
    assert "killed by SIGKILL and left no figures" in done.stderr and "--dir none" in done.stderr


@pytest.mark.parametrize("in_default_directory", [False, True])
@pytest.mark.parametrize("length", [0, 4096])
def test_names_a_truncated_ledger_as_the_cause_of_sigbus(length, in_default_directory, ledger_dir,
                                                         monkeypatch, tmp_path):
    if in_default_directory:
        monkeypatch.delenv("HEAPLEDGER_DIR")
        ledger_dir = Path(f"/dev/shm/heapledger-{os.geteuid()}")
    with started(COMMAND, "run", SUBJECT, "hold", 1, "pause", "hold", MIB, cwd=tmp_path,
                 stderr=subprocess.PIPE) as process:
        ledger = ledger_dir / f"{only_child(process.pid)}.ledger"
        os.truncate(ledger, length)
        text = process.communicate()[1]
    ledger.unlink(missing_ok=True)
    assert process.returncode == 128 + signal.SIGBUS
    assert f"SIGBUS because its ledger {ledger} was truncated" in text


def test_does_not_blame_the_ledger_for_any_other_sigbus(tmp_path):
    for flags in [], ["--dir=none"]:
        done = heapledger("run", *flags, SUBJECT, "raise", int(signal.SIGBUS), cwd=tmp_path,
                          status=128 + signal.SIGBUS)
        assert "killed by SIGBUS" in done.stderr and "truncated" not in done.stderr


@pytest.mark.parametrize("ending", [[], ["die"]])
def test_summaries_have_the_file_and_line_of_each_stack(ending):
    words, place = ["--stacks=all", CASES, "strdup", *ending], marked_line("cases.c", "strdup")
    assert f"leak_text {place}" in heapledger("run", *words, status=None).stderr
    dump, = snapshots(*words, status=None)
    stack = row(dump, "memory_stacks", function="leak_text")
    assert f"{Path(stack['file']).name}:{stack['line']}" == place


ECHO_SIGNALS = """
import signal, sys
wanted = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN + 2}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while True:
    info = signal.sigwaitinfo(wanted)
    print(info.si_signo, "kernel" if info.si_pid == 0 else "process", flush=True)
    if info.si_signo == signal.SIGTERM:
        sys.exit(3)
"""


def test_passes_on_signals():
    with started(COMMAND, "run", "--output=none", sys.executable, "-c", ECHO_SIGNALS) as process:
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGRTMIN + 2,
                       signal.SIGTERM):
            process.send_signal(number)
            assert process.stdout.readline() == f"{int(number)} process\n"
        assert process.wait() == 3


def test_ctrl_c_reaches_the_program_once():
    terminal, inside = pty.openpty()
    with subprocess.Popen(["setsid", "--ctty", COMMAND, "run", "--output=none", sys.executable,
                           "-c", ECHO_SIGNALS], stdin=inside, stdout=subprocess.PIPE,
                          text=True) as process:
        assert process.stdout.readline() == "ready\n"
        # Held back, so that a second interrupt could not merge with the first.
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        os.write(terminal, b"\x03")
        first = process.stdout.readline()
        process.send_signal(signal.SIGCONT)
        process.terminate()
        assert first + process.stdout.read() == "2 kernel\n15 process\n"
    os.close(terminal)
    os.close(inside)


def test_dies_of_an_interrupt_as_the_program_did():
    done = run("env", "--default-signal=INT", COMMAND, "run", SUBJECT, "hold", 1, "raise", 2,
               status=-signal.SIGINT)
    assert titles(done.stderr) == [("subject", "dead")]


def test_the_dump_signal_prints_at_once():
    with started(COMMAND, "run", SUBJECT, "hold", 9, "pause", stderr=subprocess.PIPE) as process:
        process.send_signal(signal.SIGUSR2)
        assert "on signal" in process.stderr.readline()


SCRIPT = f"{SUBJECT} hold 1024; {SUBJECT} hold 4096 hold 1024; cat /dev/null; exit 0"


def test_a_script_gets_one_summary_and_a_line_for_each_program():
    text = heapledger("run", "sh", "-c", SCRIPT).stderr
    assert [reason for _, reason in titles(text)] == ["exit"]
    assert re.search(r"^subject +2 +3 +5.00 KiB$", text, re.MULTILINE)
    assert re.search(r"^cat +1 ", text, re.MULTILINE)
    assert max(len(line) for line in text.splitlines()) <= 80


def test_children_can_be_seen_in_full():
    names = [name for name, _ in titles(heapledger("run", "--children", "sh", "-c", SCRIPT).stderr)]
    assert names[:3] == ["subject", "subject", "cat"] and len(names) == 4


def test_a_killed_child_is_named_but_a_stranger_is_not():
    heapledger("run", SUBJECT, "hold", 7 * MIB, "raise", 9, status=137)
    text = heapledger("run", "sh", "-c", f"{SUBJECT} hold {3 * MIB} raise 9; exit 0").stderr
    pid = re.search(r"^subject +1 +1 +3.00 MiB +dead, pid (\d+)$", text, re.MULTILINE)[1]
    assert live_and_peak(report(pid)) == (3 * MIB, 3 * MIB)


def test_a_process_that_outlives_the_run_prints_its_own_summary(tmp_path):
    os.mkfifo(tmp_path / "ready")
    script = f"exec 3<&0; {SUBJECT} hold 5 pause <&3 >ready & read x <ready; echo"
    with started(COMMAND, "run", "sh", "-c", script, cwd=tmp_path,
                 stderr=subprocess.PIPE) as process:
        assert process.wait() == 0
        process.stdin.close()
        text = process.stderr.read()
    assert re.search(r"^subject .* running, pid \d+$", text, re.MULTILINE)
    assert titles(text)[-1] == ("subject", "exit")


def test_the_program_prints_its_own_summary_if_the_run_was_killed():
    with started(COMMAND, "run", SUBJECT, "hold", 5, "pause", stderr=subprocess.PIPE) as process:
        process.kill()
        process.wait()
        process.stdin.close()
        assert titles(process.stderr.read()) == [("subject", "exit")]


def test_a_relative_output_is_one_file_for_all_processes(tmp_path):
    done = heapledger("run", "--output=all.json", "sh", "-c", f"cd /; {SCRIPT}", cwd=tmp_path)
    assert len(read_dumps(tmp_path / "all.json")) == 4 and done.stderr == ""


def test_flags_become_options_and_beat_the_environment(tmp_path):
    dump, = snapshots("--precision", " 1KiB", "--signal=rtmin+3", "--dump-above=1G", SUBJECT,
                      "hold", 1, env={**os.environ, "HEAPLEDGER_PRECISION": "bad"})
    assert variable(dump, "heapledger_precision") == "1024"
    assert variable(dump, "heapledger_signal") == "RTMIN+3"
    assert variable(dump, "heapledger_dump_above") == str(1 << 30)


@pytest.mark.parametrize("flags, variables, complaint", [
    (["--precision=lots"], {}, "--precision 'lots' is not valid: expected a size"),
    (["--max-peak=big"], {}, "--max-peak 'big' is not valid"),
    (["--max-rss=-1"], {}, "--max-rss '-1' is not valid"),
    (["--max-leak=0", "--stacks=4k"], {}, "leave out --stacks"),
    (["--suppress=/dev/null"], {}, "serves only --max-leak"),
    (["--max-leak=0", "--suppress=/"], {}, "cannot read the suppressions in /: Is a directory"),
    (["--jemaloc"], {}, "no option --jemaloc"),
    ([], {"HEAPLEDGER_SIGNAL": "KILL"}, "HEAPLEDGER_SIGNAL=KILL is not valid"),
    ([], {"HEAPLEDGER_OUTPT": "x"}, "HEAPLEDGER_OUTPT"),
])
def test_refuses_to_start_on_a_bad_option(flags, variables, complaint):
    done = heapledger("run", *flags, "echo", "ran", env={**os.environ, **variables}, status=2)
    assert complaint in done.stderr and done.stdout == ""


def test_a_program_that_cannot_run_has_a_shells_status(tmp_path):
    assert "not in PATH" in heapledger("run", "no-such-program", status=127).stderr
    (tmp_path / "data").touch()
    assert "Permission denied" in heapledger("run", tmp_path / "data", status=126).stderr


def test_keeps_an_existing_preload_behind_the_library():
    done = heapledger("run", "--output=none", "--jemalloc", "printenv", "LD_PRELOAD",
                      env={**os.environ, "LD_PRELOAD": f"libm.so.6 {JEMALLOC}:libz.so.1"})
    assert done.stdout == f"{LIBRARY.resolve()}:libm.so.6:{JEMALLOC}:libz.so.1\n"


def test_a_run_within_a_run_loads_the_library_once():
    done = heapledger("run", COMMAND, "run", "printenv", "LD_PRELOAD")
    assert done.stdout == f"{LIBRARY.resolve()}\n"
    assert titles(done.stderr) == [("printenv", "exit"), ("heapledger", "exit")]


@pytest.mark.parametrize("flags, conf, detected, profiling", [
    ([], "", "OFF", "OFF"), (["--jemalloc"], "", "ON", "OFF"), (["--profile"], "", "ON", "ON"),
    (["--profile"], "prof_active:false", "ON", "OFF")])
def test_sets_up_jemalloc(flags, conf, detected, profiling, tmp_path):
    dump, = snapshots(*flags, "--profile-dir", tmp_path, SUBJECT, "hold", 1,
                      env={**os.environ, "MALLOC_CONF": conf})
    assert variable(dump, "jemalloc_detected") == detected
    assert variable(dump, "jemalloc_profiling") == profiling


def test_max_peak_is_exact_to_the_byte():
    steps = [SUBJECT, "hold", 1000, "spike", 24]
    dump, = snapshots("--max-peak=1k", *steps)
    assert variable(dump, "heapledger_precision") == "peak"
    done = heapledger("run", "--max-peak=1023", *steps, status=1)
    assert "peaked at 1.00 KiB, which is 1 B over --max-peak" in done.stderr


@pytest.mark.parametrize("output", ["stderr", "none", "/dev/null"])
@pytest.mark.parametrize("ending", ["", "raise 9"])
def test_max_peak_covers_children_whatever_the_output(output, ending):
    script = f"{SUBJECT} spike {9 * MIB} {ending}; exit 0"
    heapledger("run", "--output", output, "--max-peak=9M", "sh", "-c", script)
    done = heapledger("run", "--output", output, "--max-peak=8M", "sh", "-c", script, status=1)
    assert re.search(r"subject \[\d+\] peaked at 9.00 MiB", done.stderr)


def test_the_programs_own_failure_comes_before_the_budgets():
    heapledger("run", "--max-peak=1", SUBJECT, "hold", 2, "exit", 5, status=5)


@pytest.mark.parametrize("words", [[STATIC_SUBJECT], [SUBJECT, "hold", 1, "exec", STATIC_SUBJECT]])
def test_max_peak_never_passes_for_want_of_figures(words):
    assert "cannot be checked" in heapledger("run", "--max-peak=1G", *words, status=1).stderr


def test_max_peak_does_not_pass_after_a_reset():
    script = f"{COMMAND} reset $$; exit 0"
    assert "a reset" in heapledger("run", "--max-peak=1G", "sh", "-c", script, status=1).stderr


def test_warns_of_a_static_program_and_runs_it(tmp_path):
    script = tmp_path / "script"
    script.write_text(f"#!{STATIC_SUBJECT} pause\n")
    script.chmod(0o755)
    done = heapledger("run", "subject-static", "exit", 4, status=4,
                      env={**os.environ, "PATH": f"/nowhere:{STATIC_SUBJECT.parent}"})
    assert "subject-static is statically linked" in done.stderr.splitlines()[0]
    assert "statically linked" in heapledger("run", script, status=None).stderr


@pytest.mark.parametrize("flags, cause", [
    (["-l:libjemalloc_pic.a", "-lm"], "has an allocator built in"),
    (["-fsanitize=address"], "has a sanitizer")])
def test_warns_of_a_program_with_a_heap_of_its_own(flags, cause, tmp_path):
    run("gcc", "-o", tmp_path / "own", SOURCE / "tests/subject/subject.c", "-D_GNU_SOURCE",
        "-pthread", *flags)
    assert cause in heapledger("run", tmp_path / "own", status=None).stderr.splitlines()[0]


def test_the_loader_is_not_taken_for_a_static_program():
    loader = re.search(r"/\S*/ld-linux\S*", run("ldd", SUBJECT).stdout)[0]
    text = heapledger("run", loader, SUBJECT, "hold", 12).stderr
    assert "will not be counted" not in text and "12 B in 1 block" in text


@pytest.mark.parametrize("folder", ["moved", "my apps: $LIB"])
def test_finds_the_library_in_an_install_that_was_moved(folder, tmp_path):
    places = json.loads(run("meson", "introspect", "--installed", BUILD).stdout)
    for built in (COMMAND, LIBRARY):
        copy = tmp_path / folder / Path(places[str(built)]).relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(built, copy)
    (tmp_path / "link").symlink_to(next(tmp_path.glob("*/**/bin/heapledger")))
    done = run(tmp_path / "link", "run", "sh", "-c", 'echo "$LD_PRELOAD"; cat /proc/self/maps')
    preload = Path(done.stdout.splitlines()[0])
    if preload.is_symlink():
        preload.unlink()
    assert str(copy) in done.stdout and len(titles(done.stderr)) == 1


def test_the_program_is_listed_while_it_runs():
    with started(COMMAND, "run", "--output=none", SUBJECT, "hold", 3, "pause") as process:
        assert [one["pid"] for one in listed()] == [only_child(process.pid)]


@pytest.mark.parametrize("ending, status", [([], 0), (["raise", 9], 137)])
def test_html_is_of_the_last_program_however_it_ends(ending, status, tmp_path):
    heapledger("run", "--html", tmp_path / "page.html", "env", SUBJECT, "hold", 123456, *ending,
               status=status)
    last = page_data(tmp_path / "page.html")["last"]
    assert last["command"] == "subject" and "123456" in json.dumps(last)


def test_a_page_that_cannot_be_written_stops_the_run_before_it_starts(tmp_path):
    assert heapledger("run", "--html", tmp_path / "no/page.html", "echo", status=1).stdout == ""
