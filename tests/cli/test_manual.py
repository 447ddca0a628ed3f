"""The man pages and the bash completion keep up with the command, the options and the header."""

import os
import re
import shlex
import shutil

import pytest
from puppet import Puppet
from subject import SUBJECT, only_child, paused, started
from support import COMMAND, SOURCE, heapledger, preloaded, run

PAGES = SOURCE / "docs/man"


def commands():
    listing = heapledger("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    names = re.findall(r"^  (\w+)", listing, re.M)
    assert {"run", "sql", "metrics"} <= set(names)
    return names


def flags_of(command):
    return set(re.findall(r"^  (--[\w-]+)", heapledger(command, "--help").stdout, re.M))


def page(name):
    return (PAGES / name).read_text().replace("\\-", "-")


def complete(line, **arguments):
    """What Tab offers at the end of a line. Bash would split words at = as well."""
    words = [str(COMMAND), *re.split(r" |(?==)|(?<==)", line)]
    if line.endswith("="):
        words.pop()
    current = "" if words[-1] == "=" else words[-1]
    script = f"""
        source {shlex.quote(str(SOURCE / "tools/completion.bash"))}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        _heapledger {shlex.join([words[0], current, words[-2]])}
        for word in "${{COMPREPLY[@]}}"; do echo "$word"; done"""
    done = run("bash", "--norc", "-c", script, **arguments)
    assert done.stderr == ""
    return set(done.stdout.splitlines())


def test_the_man_page_has_each_command_with_exactly_its_flags():
    body = page("heapledger.1").split(".SH COMMANDS\n")[1].split(".SH ")[0]
    sections = dict(section.split("\n", 1) for section in body.split(".SS ")[1:])
    described = {name: {"--help", *re.findall(r"^\.T[PQ]\n\.B[IR]? (--[\w-]+)", text, re.M)}
                 for name, text in sections.items()}
    assert described == {name: flags_of(name) for name in commands()}


def test_the_librarys_page_has_exactly_its_variables():
    declared = re.findall(r'OPTION_PREFIX "(\w+)",', (SOURCE / "src/base/options.c").read_text())
    assert "PRECISION" in declared
    assert re.findall(r"^\.TP\n\.B HEAPLEDGER_(\w+)", page("libheapledger.7"), re.M) == declared


def test_the_apis_page_has_exactly_the_headers_functions_and_figures():
    header, text = (SOURCE / "include/heapledger.h").read_text(), page("heapledger.3")
    declared = set(re.findall(r"^static inline (.*)", header, re.M))
    declared = {one for one in declared if not re.search("_find_api|_report_absence", one)}
    synopsis = re.findall(r"^\.BI? (.*);$", text, re.M)
    assert {one.replace(" ", "") for one in declared} == {
        re.sub('[ "]', "", one) for one in synopsis}
    assert re.findall(r"int64_t \w+;", text) == re.findall(r"int64_t \w+;", header)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["heapledger.1", "heapledger.3", "libheapledger.7"])
def test_a_man_page_renders_without_a_warning(name):
    done = run("man", "--warnings=w", "-l", PAGES / name, env={**os.environ, "MANWIDTH": "80"})
    assert done.stderr == "" and "SEE ALSO" in done.stdout


def test_completion_offers_each_command_and_exactly_its_flags():
    assert complete("") == complete("help ") == set(commands())
    assert complete("--") == {"--help", "--version"}
    for name in commands():
        assert complete(f"{name} --") == flags_of(name)


@pytest.mark.parametrize("line, offered", [
    ("sql --format ", {"box", "vertical", "csv", "json"}),
    ("sql --format=", {"box", "vertical", "csv", "json"}),
    ("top --view=a", {"allocator", "accounts"}),
    ("top --interval ", set()),
    ("run --output ", {"a dump.json"}),
    ("run --precision 0 --max", {"--max-peak", "--max-leak", "--max-live", "--max-rss"}),
    ("run --jemalloc -- mkfif", {"mkfifo"}),
    ("run --format=json mkfif", {"mkfifo"}),
    ("run ls --", set()),
    ("report --format json a", {"a dump.json"}),
    ("profile 4121 ", {"on", "off", "flush"}),
    ("profile p", {"pprof"}),
    ("profile top ", {"a dump.json"}),
    ("nonsense ", set()),
])
def test_completion_knows_what_belongs_at_each_place(line, offered, tmp_path):
    (tmp_path / "a dump.json").touch()
    assert complete(line, cwd=tmp_path) == offered


def test_completion_offers_a_dead_process_only_where_it_is_of_use():
    with Puppet() as running, Puppet() as dead:
        dead.kill()
        assert complete("report ") == {str(running.pid), str(dead.pid)}
        assert complete("reset ") == {str(running.pid)}
        assert complete(f"top {running.pid} ") == set()


def test_completion_offers_pids_also_when_list_shows_parents():
    with paused("hold", 1, "detach", "hold", 1) as parent:
        assert complete("reset ") == {str(parent.pid), str(only_child(parent.pid))}


def test_completion_offers_plain_names_of_programs_and_runs_no_other(tmp_path):
    program = shutil.copy(SUBJECT, tmp_path / "p$(>made)")
    with Puppet(), started(program, "pause", env=preloaded(output="none")):
        (tmp_path / "empty").mkdir()
        assert complete("explain p", cwd=tmp_path / "empty") == {"puppet"}
    assert not list((tmp_path / "empty").iterdir())
