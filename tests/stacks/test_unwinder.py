"""The unwinder gives the same frames as another one, and no stack makes it fault."""

import json
import os
import platform

import pytest

from stacks import PLUGINS, PROGRAMS, REAL_PROGRAMS, SHAPES, STACK_BYTES, check_shape
from support import run

GARBAGE = ["random_stacks", "stack_without_guard", "beside_dlclose"]


@pytest.mark.parametrize("scene", SHAPES)
def test_unusual_stacks_agree_with_libunwind(scene):
    check_shape(scene, run(PROGRAMS / "shapes", scene, *PLUGINS))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs the trap flag")
def test_a_walk_from_every_instruction_of_a_call_through_the_plt_agrees_with_libunwind():
    result = json.loads(run(PROGRAMS / "shapes", "every_instruction").stdout)
    assert result["wrong"] == 0 and result["complete"] == result["stacks"] == result["signals"]


@pytest.mark.parametrize("name", ["sqlite3", "jq", "perl", "python3",
                                  pytest.param("clang++", marks=pytest.mark.slow)])
def test_each_allocation_of_a_real_program_agrees_with_libunwind(name):
    words, text = REAL_PROGRAMS[name]
    done = run(*words, input=text, env={**os.environ, "PYTHONMALLOC": "malloc",
                                        "LD_PRELOAD": str(PROGRAMS / "shim.so")})
    result = json.loads(done.stderr.splitlines()[-1])
    assert result["stacks"] > 10000 and result["frames"] > 5 * result["stacks"]
    assert (result["wrong"], result["cut"]) == (0, 0), done.stderr
    assert result["complete"] >= 0.99 * result["stacks"]


@pytest.mark.parametrize("scene", GARBAGE)
def test_no_stack_makes_a_walk_fault(scene):
    run(PROGRAMS / "garbage", scene, *PLUGINS)


def test_a_walk_takes_little_stack():
    assert 200 < int(run(PROGRAMS / "garbage", "stack_use").stdout) <= STACK_BYTES
