"""The programs for the tests of run's gates, and ways to run them."""

import json

from support import BUILD, SOURCE, heapledger

CASES = BUILD / "tests/gates/cases"
CXX_CASES = BUILD / "tests/gates/cxx_cases"
CXX_STATIC_RUNTIME = BUILD / "tests/gates/cxx_cases_static_runtime"


def gate(*words, **arguments):
    """What the gates print, without the summary."""
    return heapledger("run", "--output=none", *words, **arguments).stderr


def verdict(*words, **arguments):
    lines = gate("--format=json", *words, **arguments).splitlines()
    found, = [json.loads(line) for line in lines if line.startswith("{")]
    return found["gates"]


def marked_line(file, name):
    """Such as "cases.c:12", for the line that has the comment "line: NAME"."""
    lines = (SOURCE / "tests/gates" / file).read_text().splitlines()
    number, = [at for at, line in enumerate(lines, 1) if f"line: {name} " in line + " "]
    return f"{file}:{number}"
