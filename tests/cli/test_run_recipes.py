"""The recipes of docs/gates.md, run as they are printed there."""

import os
import re

import pytest

from support import COMMAND, SOURCE, run

PROGRAM = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(void) { return puts(getenv("LEAK") ? strdup(getenv("LEAK")) : "fine") < 0; }
"""
PROJECTS = {
    "Meson": ("meson.build", "project('p', 'c')\ntest('unit', executable('unit', 'unit.c'))\n"),
    "CTest": ("CMakeLists.txt", "cmake_minimum_required(VERSION 3.13)\nproject(p C)\n"
                                "enable_testing()\nadd_executable(unit unit.c)\n"),
    "make check": ("Makefile", "all: unit\nCFLAGS = -g\ncheck: unit\n\trm -f log; mkdir -p logs\n"
                               "\t./unit | sed s/a/b/ >log && grep -q . log\n"),
}


@pytest.mark.slow
@pytest.mark.parametrize("heading", PROJECTS)
def test_a_recipe_passes_a_clean_test_and_names_the_line_of_a_leak(heading, tmp_path):
    section = (SOURCE / "docs/gates.md").read_text().split(f"### {heading}\n")[1].split("\n##")[0]
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))
    name, start = PROJECTS[heading]
    (tmp_path / "unit.c").write_text(PROGRAM)
    (tmp_path / name).write_text(start + blocks.get("meson", "") + blocks.get("cmake", ""))
    (tmp_path / "leaks.txt").write_text(blocks.get("text", ""))
    environment = {**os.environ, "PATH": f"{COMMAND.parent}:{os.environ['PATH']}"}
    run("sh", "-ec", blocks["sh"], cwd=tmp_path, env=environment)
    done = run("sh", "-c", blocks["sh"].splitlines()[-1], cwd=tmp_path, status=None,
               env={**environment, "LEAK": "lost"})
    assert done.returncode and re.search(r"5 B in 1 block.*\n +main +unit.c:4",
                                         done.stdout + done.stderr)
