"""Python's frames and objects, beside the tools that give the same answer."""

import subprocess
from pathlib import Path

from harness import Bench, Contender, cells, print_heading, print_row, run

SCRIPTS = {
    "records kept": """
import json
rows = [{"id": i, "name": f"name-{i}", "tags": [str(i % 7), str(i % 11)]} for i in range(200000)]
print(len(sorted(json.loads(json.dumps(rows)), key=lambda row: row["name"])))
""",
    "objects dropped at once": """
class Point:
    def __init__(self, x, name):
        self.x, self.name = x, name
def work():
    return sum(len(Point(i * 1000, f"point-{i}").name.split("-")) for i in range(2000000))
print(work())
""",
    "syntax trees": """
import argparse, ast
source = open(argparse.__file__).read()
print(sum(len(ast.unparse(ast.parse(source))) for _ in range(15)))
""",
}


def python_with_memray(bench: Bench) -> Path:
    """Debian 12 has no memray, so all contenders run the Python that conda-forge has for it."""
    prefix = bench.build / "memray"
    if not (prefix / "bin/memray").exists():
        try:
            subprocess.run(["micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge",
                            "python=3.12", "memray"], check=True, stdout=subprocess.DEVNULL)
        except FileNotFoundError:
            raise SystemExit("bench: the section 'python' needs micromamba, for memray") from None
    return prefix / "bin/python3"


def compare(bench: Bench, title: str, share: float, contenders: list[Contender]) -> None:
    columns = [contender.name for contender in contenders]
    print_heading(title, columns)
    for name, text in SCRIPTS.items():
        script = bench.scratch / "objects.py"
        script.write_text(text)
        figures = bench.alternate(contenders, lambda one: run(one, script).seconds, share)
        print_row(name, cells(figures, columns, " s"))


def time_python(bench: Bench) -> None:
    # Another section sets PYTHONMALLOC for this whole process.
    python, usual = str(python_with_memray(bench)), {"PYTHONMALLOC": ""}
    ours = {**usual, **bench.contenders(False)["heapledger"].environment}
    memray = (python, "-m", "memray", "run", "-qfo", str(bench.scratch / "memray"))
    bare = Contender("bare", usual, (python,))
    compare(bench, "time of Python", 1, [
        bare,
        Contender("heapledger", ours, (python,)),
        Contender("light", {**ours, "HEAPLEDGER_MODE": "light"}, (python,)),
        Contender("python off", {**ours, "HEAPLEDGER_PYTHON": "off"}, (python,)),
    ])
    compare(bench, "under its peers", 1 / 3, [
        bare,
        Contender("memray", usual, memray),
        Contender("with small objects", usual, (*memray, "--trace-python-allocators")),
        Contender("and native frames", usual, (*memray, "--trace-python-allocators", "--native")),
        Contender("tracemalloc", usual, (python, "-X", "tracemalloc")),
    ])
