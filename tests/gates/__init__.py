"""The programs for the tests of run's gates."""

from support import BUILD, SOURCE

CASES = BUILD / "tests/gates/cases"
CXX_CASES = BUILD / "tests/gates/cxx_cases"
CXX_STATIC_RUNTIME = BUILD / "tests/gates/cxx_cases_static_runtime"


def marked_line(file, name):
    """Such as "cases.c:12", for the line that has the comment "line: NAME"."""
    lines = (SOURCE / "tests/gates" / file).read_text().splitlines()
    number, = [at for at, line in enumerate(lines, 1) if f"line: {name} " in line + " "]
    return f"{file}:{number}"
