"""run --max-leak and --suppress."""

import re
import shutil

import pytest

from gates import CASES, CXX_CASES, CXX_STATIC_RUNTIME, gate, marked_line, verdict
from subject import STATIC_SUBJECT, SUBJECT
from support import run

CLEAN = [*((CASES, name) for name in
           "stdio wide_stdio threads locales iconv users hosts dlopen time environment handlers "
           "patterns".split()),
         *((CXX_CASES, name) for name in "iostreams locales threads".split())]
LOST = [*((CASES, name) for name in
          "malloc strdup asprintf getline opendir realpath getaddrinfo newlocale iconv_open "
          "regcomp child plugin atexit thread".split()),
        *((CXX_CASES, name) for name in "new vector cycle stream".split())]
STILL_REACHABLE = [(CASES, "reachable"), (CASES, "fopen")]


def each(cases):
    return pytest.mark.parametrize("program, name", cases,
                                   ids=[f"{program.name}-{name}" for program, name in cases])


def blamed_stacks(*words):
    violation, = verdict("--max-leak=0", *words, status=1)["max-leak"]["violations"]
    return violation["stacks"]


def suppressing(tmp_path, content):
    (tmp_path / "leaks.txt").write_bytes(content if type(content) is bytes else content.encode())
    return "--max-leak=0", "--suppress", tmp_path / "leaks.txt"


@each(CLEAN + [(CXX_STATIC_RUNTIME, name) for name in ("iostreams", "locales", "threads")])
def test_what_the_runtimes_keep_is_no_leak(program, name):
    assert verdict("--max-leak=0", program, name)["max-leak"]["largest_bytes"] == 0


def test_a_clean_program_passes_over_jemalloc():
    gate("--max-leak=0", "--jemalloc", CXX_CASES, "iostreams", "locales", "threads")


@each([case for case in LOST + STILL_REACHABLE if case[1] != "thread"])
def test_a_leak_is_blamed_on_its_line(program, name):
    file = "plugin.c" if name == "plugin" else "cases.c" if program == CASES else "cxx_cases.cc"
    places = {f"{stack['file'].split('/')[-1]}:{stack['line']}"
              for stack in blamed_stacks(program, name)}
    assert places == {marked_line(file, "malloc" if name == "atexit" else name)}


def test_the_limit_is_exact_to_the_byte_beside_all_that_the_runtime_keeps():
    words = [CASES, "stdio", "threads", "locales", "users", "dlopen", "time", "strdup", "thread"]
    gate("--max-leak=80", *words)
    text = gate("--max-leak=79", *words, status=1)
    assert "left 80 B live at exit, which is 1 B over --max-leak 79 B" in text
    assert re.search(r"40 B in 1 block, pool main\n +leak_text +"
                     + marked_line("cases.c", "strdup"), text)


def test_the_buffer_of_a_lost_stream_counts_though_a_facet_made_it_grow():
    assert max(stack["bytes"] for stack in blamed_stacks(CXX_CASES, "stream")) >= 600


def test_what_an_exec_replaces_is_no_leak():
    gate("--max-leak=0", SUBJECT, "hold", 5, "exec", SUBJECT, "spike", 5)


@pytest.mark.parametrize("words, cause", [
    ([STATIC_SUBJECT], "is statically linked"),
    ([SUBJECT, "exec", STATIC_SUBJECT], "not counted to its end"),
    ([SUBJECT, "detach", "hold", 5, "raise", 9], "held 5 B when it was killed"),
    (["env", "HEAPLEDGER_STACKS=off", SUBJECT, "hold", 5], "another HEAPLEDGER_STACKS"),
])
def test_max_leak_never_passes_for_want_of_figures(words, cause):
    assert re.search(f"--max-leak cannot be checked: .*{cause}",
                     gate("--max-leak=0", *words, status=1))


def test_blocks_in_more_stacks_than_a_summary_holds_still_count(tmp_path):
    stacks = blamed_stacks(CASES, "forest")
    assert sum(stack["bytes"] for stack in stacks) == 1 << 13
    other, = [stack for stack in stacks if not stack["frames"]]
    text = gate(*suppressing(tmp_path, "leak:branch"), CASES, "forest", status=1)
    assert f"in {other['count']:,} blocks\n      (other)" in text


@pytest.mark.parametrize("words", [[CASES, "strdup", "fopen", "plugin"], [CASES, "thread"],
                                   [CXX_CASES, "vector", "cycle"]])
@pytest.mark.parametrize("is_stripped", [False, True])
def test_the_lines_that_a_failure_prints_suppress_it(words, is_stripped, tmp_path):
    if is_stripped:
        shutil.copy(CASES.with_name("libgates_plugin.so"), tmp_path)
        run("strip", "-o", tmp_path / "stripped", words[0])
        words = [tmp_path / "stripped", *words[1:]]
    lines = gate("--max-leak=0", *words, status=1).split("--suppress:\n")[1]
    gate(*suppressing(tmp_path, lines), *words)


@pytest.mark.parametrize("pattern, matches", [
    ("leak_cycle", True), ("^shop::leak_cycle$", True), ("shop::leak_cycle()", True),
    ("shop*cycle", True), ("^main$", True), ("gates/cxx_cases.cc", True),
    ("tests/gates/cxx_cases$", True), ("^cxx_cases$", True),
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
def test_valgrind_agrees_except_on_what_is_still_reachable(program, name):
    text = run("valgrind", "--leak-check=full", "--undef-value-errors=no",
               "--read-inline-info=no", program, name).stderr
    assert "HEAP SUMMARY" in text
    assert bool(re.search(r"definitely lost: [1-9]", text)) == ((program, name) in LOST)
    if (program, name) in STILL_REACHABLE:
        assert re.search(r"still reachable: [1-9]", text)
    gate("--max-leak=0", program, name, status=0 if (program, name) in CLEAN else 1)
