"""run --max-leak, --max-live and --suppress."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from gates import CASES, CXX_CASES, CXX_STATIC_RUNTIME, gate, marked_line, verdict
from subject import STATIC_SUBJECT, SUBJECT
from support import COMMAND, SOURCE, run, wait_for

CLEAN = [*((CASES, name) for name in
           "stdio wide_stdio threads locales iconv users hosts dlopen time environment handlers "
           "patterns".split()),
         *((CXX_CASES, name) for name in "iostreams locales threads".split())]
LOST = [*((CASES, name) for name in
          "malloc strdup asprintf getline opendir realpath getaddrinfo newlocale iconv_open "
          "regcomp child plugin atexit thread".split()),
        *((CXX_CASES, name) for name in "new vector cycle stream".split())]
STILL_REACHABLE = [(CASES, "reachable"), (CASES, "fopen"), (CASES, "exit")]


def each(cases):
    return pytest.mark.parametrize("program, name", cases,
                                   ids=[f"{program.name}-{name}" for program, name in cases])


def blamed_stacks(*words, flag="max-leak"):
    violation, = verdict(f"--{flag}=0", *words, status=1)[flag]["violations"]
    return violation["stacks"]


def suppressing(tmp_path, content):
    (tmp_path / "leaks.txt").write_bytes(content if type(content) is bytes else content.encode())
    return "--max-leak=0", "--suppress", tmp_path / "leaks.txt"


@each(CLEAN + [(CXX_STATIC_RUNTIME, name) for name in ("iostreams", "locales", "threads")])
def test_what_the_runtimes_keep_is_no_leak(program, name):
    found = verdict("--max-leak=0", "--max-live=0", program, name)
    assert found["max-leak"]["largest_bytes"] == found["max-live"]["largest_bytes"] == 0
    assert found["max-leak"]["held_bytes"] == found["max-live"]["held_bytes"] > 0


@each(STILL_REACHABLE)
def test_a_block_that_is_held_is_live_but_not_lost(program, name):
    found = verdict("--max-leak=0", "--max-live=0", program, name, status=1)
    assert (found["max-leak"]["result"], found["max-live"]["result"]) == ("passed", "failed")
    assert found["max-leak"]["held_bytes"] == found["max-live"]["largest_bytes"]


def test_a_clean_program_passes_over_jemalloc():
    gate("--max-leak=0", "--max-live=0", "--jemalloc", CXX_CASES, "iostreams", "locales", "threads")


@each([case for case in LOST + STILL_REACHABLE if case[1] not in ("thread", "exit")])
def test_a_leak_is_blamed_on_its_line(program, name):
    file = "plugin.c" if name == "plugin" else "cases.c" if program == CASES else "cxx_cases.cc"
    for flag in ["max-live", "max-leak"] if (program, name) in LOST else ["max-live"]:
        places = {f"{stack['file'].split('/')[-1]}:{stack['line']}"
                  for stack in blamed_stacks(program, name, flag=flag)}
        assert places == {marked_line(file, "malloc" if name == "atexit" else name)}


def test_the_limit_is_exact_to_the_byte_beside_all_that_the_runtime_keeps():
    words = [CASES, "stdio", "threads", "locales", "users", "dlopen", "time", "strdup", "thread"]
    gate("--max-leak=80", "--max-live=80", *words)
    text = gate("--max-leak=79", "--max-live=79", *words, status=1)
    assert "left 80 B live at exit, which is 1 B over --max-live 79 B" in text
    assert "lost 80 B, which is 1 B over --max-leak 79 B" in text
    assert re.search(r"40 B in 1 block, pool main\n +leak_text +"
                     + marked_line("cases.c", "strdup"), text)


def test_the_buffer_of_a_lost_stream_counts_though_a_facet_made_it_grow():
    assert max(stack["bytes"] for stack in blamed_stacks(CXX_CASES, "stream")) >= 600


def test_what_an_exec_replaces_is_no_leak():
    gate("--max-leak=0", SUBJECT, "hold", 5, "exec", SUBJECT, "spike", 5)


@pytest.mark.parametrize("words, cause", [
    ([STATIC_SUBJECT], "is statically linked"),
    ([SUBJECT, "exec", STATIC_SUBJECT], "not counted to its end"),
    (["env", "HEAPLEDGER_MODE=light", "HEAPLEDGER_STACKS=auto", CASES, "malloc"], "light mode"),
    (["strace", "-o", "/dev/null", CASES, "malloc"], "not scanned: .*trac"),
])
def test_max_leak_never_passes_for_want_of_figures(words, cause):
    assert re.search(f"--max-leak cannot be checked: .*{cause}",
                     gate("--max-leak=0", *words, status=1))


@pytest.mark.parametrize("flag", ["max-leak", "max-live"])
def test_a_child_that_is_killed_is_named_and_fails_nothing(flag):
    gates = verdict(f"--{flag}=0", SUBJECT, "detach", "hold", 5, "raise", 9)
    assert gates["passed"] and gates[flag]["largest_bytes"] == 0
    assert re.match(r"the leak gates do not cover subject \[\d+\], which was killed",
                    *gates["warnings"])


def test_a_pipe_that_kills_its_writer_fails_nothing():
    assert "do not cover yes" in gate("--max-leak=0", "sh", "-c", "yes | head -1")


def test_a_started_program_that_is_killed_has_not_passed():
    assert "cannot be checked" in gate("--max-leak=0", SUBJECT, "hold", 5, "raise", 9, status=None)


def test_a_process_without_stacks_is_scanned_too():
    assert "lost 40 B" in gate("--max-leak=0", "env", "HEAPLEDGER_STACKS=off", CASES, "malloc",
                               status=1)


@pytest.mark.parametrize("flags", [[], ["--dir=none"], ["--jemalloc"]])
def test_a_process_is_scanned_while_another_thread_allocates(flags):
    gate("--max-leak=0", *flags, CASES, "busy", "reachable")
    assert "lost 40 B" in gate("--max-leak=0", *flags, CASES, "strdup", "busy", status=1)


@pytest.mark.parametrize("words", [["end_main"], ["malloc", "exit_in_handler"]])
def test_a_process_is_scanned_however_it_exits(words):
    assert "lost 40 B" in gate("--max-leak=0", CASES, *words, status=1)


def test_each_of_many_processes_that_exit_at_once_is_scanned():
    script = f"for i in $(seq 30); do '{CASES}' malloc & done; wait"
    violations = verdict("--max-leak=0", "sh", "-c", script, status=1)["max-leak"]["violations"]
    assert {one["command"]: one["processes"] for one in violations}["cases"] == 30


def test_a_child_does_not_answer_for_what_its_parent_lost():
    violation, = verdict("--max-leak=0", CASES, "malloc", "fork",
                         status=1)["max-leak"]["violations"]
    assert (violation["processes"], violation["bytes"]) == (1, 40)


def test_children_that_inherit_many_stacks_and_call_exec_pass():
    assert verdict("--max-leak=0", CASES, "many_stacks_then_exec")["max-leak"]["held_bytes"] \
        >= 40000 * 5000


def test_each_of_very_many_stacks_can_be_suppressed(tmp_path):
    assert "8.00 KiB in 8,192 blocks, from 8,192 stacks" in gate("--max-leak=0", CASES, "forest",
                                                                 status=1)
    assert verdict(*suppressing(tmp_path, "leak:branch"), CASES,
                   "forest")["suppressed_bytes"] == 1 << 13


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_process_exits_though_run_is_gone_or_stopped(number, tmp_path):
    def has_exited():
        try:
            return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
        except (FileNotFoundError, ProcessLookupError):
            return True

    with subprocess.Popen([COMMAND, "run", "--max-leak=0", CASES, "malloc", "wait"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as command:
        pid = int(command.stdout.readline())
        inbox = re.search(r"HEAPLEDGER_COLLECT=([^\0]*)", Path(f"/proc/{pid}/environ").read_text())
        command.send_signal(number)
        command.stdin.close()
        try:
            wait_for(has_exited)
        finally:
            command.send_signal(signal.SIGCONT)
        text = command.stderr.read()
    shutil.rmtree(Path(inbox[1]).parent, ignore_errors=True)
    if number == signal.SIGSTOP:
        assert command.returncode == 1 and "not scanned: this command was stopped" in text


@pytest.mark.parametrize("flag, cause", [
    ("--max-leak=0", "needs every block"), ("--max-live=0", "needs every block"),
    ("--max-peak=1G", "needs every block"), ("--stacks=all", "light"), ("--precision=0", "light")])
def test_light_mode_refuses_what_needs_every_block(flag, cause):
    assert cause in gate("--mode=light", flag, "true", status=2)


def test_max_rss_works_in_light_mode():
    gate("--mode=light", "--max-rss=1G", CASES, "mapping")
    assert "touch_mapping" in gate("--mode=light", "--max-rss=30M", CASES, "mapping", status=1)


@pytest.mark.parametrize("words", [[CASES, "strdup", "registry", "plugin"],
                                   [CXX_CASES, "vector", "cycle"]])
def test_the_lines_that_a_failure_prints_suppress_it_and_no_more(words, tmp_path):
    lines = gate("--max-leak=0", *words, status=1).split("--suppress:\n")[1]
    gate(*suppressing(tmp_path, lines), *words)
    gate(*suppressing(tmp_path, lines), *words, "malloc" if words[0] == CASES else "new", status=1)


def test_no_suppression_is_suggested_that_turns_the_gate_off(tmp_path):
    (tmp_path / "a.c").write_text("#include <stdlib.h>\nint main(void) { return !malloc(40); }")
    run("gcc", "-g", "-o", tmp_path / "in_main", tmp_path / "a.c")
    run("strip", "-o", tmp_path / "stripped", CASES)
    for words in [tmp_path / "in_main"], [tmp_path / "stripped", "malloc"], [CASES, "thread"]:
        text = gate("--max-leak=0", *words, status=1)
        assert "would hide every other leak" in text and "leak:" not in text
        assert [stack["suppression"] for stack in blamed_stacks(*words)] == [None]


@pytest.mark.parametrize("pattern", ["^make_registry$", "^calloc$"])
def test_a_suppressed_block_takes_what_it_holds_with_it(pattern, tmp_path):
    assert verdict(*suppressing(tmp_path, f"leak:{pattern}"), CASES,
                   "registry")["suppressed_bytes"] == 108


def test_a_program_can_accept_its_own_leaks():
    knowing = {**os.environ, "KNOWS_LEAKS": "1"}
    found = verdict("--max-leak=0", CASES, "strdup", "ignored", env=knowing)["max-leak"]
    assert (found["suppressed_bytes"], found["held_bytes"]) == (40, 9)
    assert "lost 40 B" in gate("--max-leak=0", CASES, "strdup", "ignored", "malloc", env=knowing,
                               status=1)


def test_a_leak_at_the_address_of_an_accepted_block_counts():
    assert "lost 9 B" in gate("--max-leak=0", CASES, "after_ignored", status=1)


def test_a_stack_that_was_cut_short_is_given_as_a_cause(tmp_path):
    assert "cut short after" in gate(*suppressing(tmp_path, "leak:^main$"), CASES, "deep", status=1)


def test_a_plugin_is_suppressed_after_a_chdir(tmp_path):
    shutil.copy(CASES.with_name("libgates_plugin.so"), tmp_path / "local.so")
    assert verdict(*suppressing(tmp_path, "leak:^start_plugin$"), CASES, "local_plugin",
                   cwd=tmp_path)["suppressed_bytes"] == 40


def test_a_name_that_cannot_be_found_is_given_as_a_cause(tmp_path):
    run("gcc", "-shared", "-fPIC", "-g", "-o", tmp_path / "local.so",
        SOURCE / "tests/gates/plugin.c")
    text = gate(*suppressing(tmp_path, "leak:^start_plugin$"), CASES, "local_plugin",
                cwd=tmp_path, env={**os.environ, "UNLINK": "1"}, status=1)
    assert re.search(r"a suppression may have missed .*: no names from .*local\.so", text)


@pytest.mark.parametrize("pattern, matches", [
    ("leak_cycle", True), ("^shop::leak_cycle$", True), ("shop::leak_cycle()", True),
    ("shop*cycle", True), ("^main$", True), ("gates/cxx_cases.cc", True),
    ("tests/gates/cxx_cases$", True), ("^cxx_cases$", True),
    (f"^{SOURCE}/tests/gates/cxx_cases.cc$", True), ("operator new", True), ("calloc", False),
    ("^leak_cycle", False), ("shop::leak$", False), ("leak_cycl?", False), ("[l]eak_cycle", False),
    ("leak_cycle#1", False), ("LEAK_CYCLE", False),
])
def test_patterns_mean_what_they_mean_to_leak_sanitizer(pattern, matches, tmp_path):
    found = verdict(*suppressing(tmp_path, f"leak:{pattern}\n"), CXX_CASES, "cycle",
                    status=0 if matches else 1)
    assert (found["suppressed_bytes"] > 0) == matches


def test_a_second_suppression_file_does_not_silently_replace_the_first(tmp_path):
    flags = suppressing(tmp_path, "leak:a")
    assert "takes one file" in gate(*flags, *flags[1:], "true", status=2)


def test_a_suppression_file_opens_as_people_save_it(tmp_path):
    content = "\ufeffleak:^leak_text$ \r\n\r\n  # caf\u00e9\r\n\tleak: leak_block$\t# until 2.0"
    stacks = blamed_stacks(*suppressing(tmp_path, content), CASES, "strdup", "malloc", "asprintf")
    assert [stack["function"] for stack in stacks] == ["leak_formatted"]


@pytest.mark.parametrize("content, complaint", [
    ("# fine\nleak:a\n\nrace:b\n", "line 4: expected leak:PATTERN"),
    ("leak:a\r\nleak: # none\r\n", "line 2: there is no pattern"),
    ("{\n  name\n  Memcheck:Leak\n}\n", "line 1: it is in valgrind's format"),
    ("leak:a\n".encode("utf-16"), "line 1: it has zero bytes, as UTF-16 has"),
    ("# old Mac\rleak:a\r", "line 1: it has a CR in the middle"),
])
def test_a_bad_line_is_refused_with_its_number(content, complaint, tmp_path):
    assert complaint in gate(*suppressing(tmp_path, content), "true", status=2)


@pytest.mark.slow
@each(CLEAN + LOST + STILL_REACHABLE)
def test_valgrind_agrees(program, name):
    assert (agreed_lost_bytes(program, name) > 0) == ((program, name) in LOST)


def agreed_lost_bytes(*words):
    text = run("valgrind", "--leak-check=full", "--undef-value-errors=no",
               "--read-inline-info=no", *words).stderr
    assert "HEAP SUMMARY" in text
    lost = sum(int(figure.replace(",", ""))
               for figure in re.findall(r"(?:definitely|indirectly) lost: ([\d,]+)", text))
    found = verdict("--max-leak=0", *words, status=1 if lost else 0)["max-leak"]
    assert (found["largest_bytes"], found["unchecked_because"]) == (lost, None)
    return lost


@pytest.mark.slow
@pytest.mark.parametrize("words", ["git --version", "/usr/bin/python3 -S -c pass", "ls -l /",
                                   "curl -s file:///etc/passwd", "jq -n [1]", "sort /etc/passwd"])
def test_valgrind_agrees_on_real_commands(words):
    agreed_lost_bytes(*words.split())


@pytest.mark.slow
@pytest.mark.parametrize("file, text, compiler", [
    ("a.rs", 'fn main() { println!("a"); if std::env::args().len() > 1 { lose() } }'
     "#[inline(never)] fn lose() { std::mem::forget(vec![1u8; 40]) }", ["rustc"]),
    ("a.cc", "#include <gtest/gtest.h>\nTEST(A, Clean) { EXPECT_EQ(1, 1); }\n"
     "TEST(A, DISABLED_Loses) { new char[40]; }", ["g++", "-lgtest_main", "-lgtest"]),
], ids=["rust", "googletest"])
def test_valgrind_agrees_on_test_binaries(file, text, compiler, tmp_path):
    (tmp_path / file).write_text(text)
    run(compiler[0], file, "-o", "a", *compiler[1:], cwd=tmp_path)
    assert agreed_lost_bytes(tmp_path / "a") == 0
    assert agreed_lost_bytes(tmp_path / "a", "--gtest_also_run_disabled_tests") == 40


def test_blocks_lost_through_ctypes_are_shown_first():
    script = "import ctypes\ndef lose(): ctypes.CDLL(None).malloc(4000)\nfor _ in range(10): lose()"
    text = gate("--max-leak=0", "/usr/bin/python3", "-c", script, status=1)
    # Its heap has low addresses, so once in some hundred runs a number points into a given block.
    assert re.match(r".* lost (3\d.\d) KiB.*\n\n  \1 KiB in (8|9|10) blocks", text), text
    assert "leak:^lose$" in text


@pytest.mark.slow
def test_a_go_program_that_exits_is_not_called_killed(tmp_path):
    (tmp_path / "a.go").write_text(
        'package main\n// #include <stdlib.h>\nimport "C"\nimport "os"\nfunc main() {\n'
        "if len(os.Args) > 1 { C.malloc(40) }\nif len(os.Args) > 2 { C.exit(0) }\n}\n")
    run("go", "build", "-o", "a", "a.go", cwd=tmp_path, timeout=600,
        env={**os.environ, "GOCACHE": str(tmp_path / "cache")})
    text = run(COMMAND, "run", "--max-leak=0", tmp_path / "a").stderr
    assert "at exit" in text and not re.search("killed|dead", text)
    text = gate("--max-leak=0", tmp_path / "a", 1, status=1)
    assert "held 40 B at exit, and was not scanned: Go" in text and "killed" not in text
    gate("--max-leak=1k", tmp_path / "a", 1, 2)
