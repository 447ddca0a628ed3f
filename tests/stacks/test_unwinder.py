"""The unwinder gives the same frames as another one, and no stack makes it fault."""

import json
import os
import platform
from pathlib import Path

import pytest

from stacks import PLUGINS, PROGRAMS, REAL_PROGRAMS, SHAPES, STACK_BYTES, check_shape
from support import run

HERE = Path(__file__).parent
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
    assert min(result["complete"], result["short_walks"]) >= 0.99 * result["stacks"]


@pytest.mark.parametrize("scene", GARBAGE)
def test_no_stack_makes_a_walk_fault(scene):
    run(PROGRAMS / "garbage", scene, *PLUGINS)


def build_plugin(path, *flags):
    run("gcc", "-O2", "-shared", "-fPIC", "-fomit-frame-pointer", "-DFRAME_BYTES=256",
        HERE / "plugin.c", *flags, "-o", path)
    return path


def test_no_walk_faults_in_a_module_that_is_unloaded_along_with_another(tmp_path):
    outer = tmp_path / "outer.so"
    run("gcc", "-shared", "-Wl,--no-as-needed", PLUGINS[0], "-o", outer)
    run(PROGRAMS / "garbage", "beside_dlclose", outer)


def test_a_walk_crosses_a_plugin_while_another_is_unloaded():
    run(PROGRAMS / "garbage", "beside_dlclose_of_another", *PLUGINS)


def test_a_walk_crosses_a_library_with_a_cie_of_version_4(tmp_path):
    plugin = build_plugin(tmp_path / "plugin.so", "-Wa,--gdwarf-cie-version=4")
    assert "Version: 4" in " ".join(run("readelf", "-wf", plugin).stdout.split())
    run(PROGRAMS / "garbage", "through_plugin", plugin)


def test_a_walk_crosses_a_library_whose_tables_are_in_its_data(tmp_path):
    source = tmp_path / "writable.s"
    source.write_text('.section .eh_frame,"aw",%progbits\n.long 0\n'
                      '.section .note.GNU-stack,"",%progbits\n')
    plugin = build_plugin(tmp_path / "plugin.so", source)
    assert any({".eh_frame", ".data"} <= set(line.split())
               for line in run("readelf", "-lW", plugin).stdout.splitlines())
    run(PROGRAMS / "garbage", "through_plugin", plugin)


@pytest.mark.slow
def test_a_walk_crosses_a_library_that_bolt_has_rewritten(tmp_path):
    plugin = tmp_path / "bolted.so"
    run(max(Path("/usr/lib").glob("llvm-*/bin/llvm-bolt")),
        build_plugin(tmp_path / "plugin.so", "-Wl,--emit-relocs"), "-o", plugin)
    assert int.from_bytes(plugin.read_bytes()[32:40], "little") > 4096  # e_phoff
    run(PROGRAMS / "garbage", "through_plugin", plugin)


def test_a_walk_takes_little_stack():
    assert 200 < int(run(PROGRAMS / "garbage", "stack_use").stdout) <= STACK_BYTES
