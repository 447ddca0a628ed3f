"""The unwinder gives the same frames as another one, and no stack makes it fault."""

import json
import os
import platform

import pytest

from stacks import PLUGINS, PROGRAMS, REAL_PROGRAMS
from support import SOURCE, run

# For each scene: how many stacks it compares, and how many of them cross a signal frame.
SHAPES = {"deep": (1, 0), "thread": (1, 0), "large_frame": (1, 0), "realigned": (1, 0),
          "nested_signals": (2, 2), "alternate_stacks": (6, 6), "signal_in_leaf": (1, 1),
          "fiber": (1, 0), "replaced_module": (1, 0), "code_without_table": (1, 0)}
GARBAGE = ["random_stacks", "stack_without_guard", "beside_dlclose"]
STACK_BYTES = 1280  # about 1 KiB, whichever compiler made it

QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
UNWINDER = ["base/os.c", "preload/hooks/dlclose.c", "preload/sys/arch.c", "preload/sys/image.c",
            "preload/sys/loader.c", "preload/unwind/*.c"]


def check_shape(scene, output):
    result = json.loads(output.stdout)
    assert (result["wrong"], output.stderr) == (0, "")
    assert (result["stacks"], result["signals"]) == SHAPES[scene]
    if scene in ("deep", "thread", "fiber"):
        assert result["deepest"] > 600
    # Whether libc marks the first frame of a fiber depends on its version.
    if scene != "fiber":
        assert result["complete"] == result["stacks"]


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


@pytest.fixture(scope="module")
def cross_built(tmp_path_factory):
    """The same programs for AArch64, with signed return addresses."""
    directory = tmp_path_factory.mktemp("aarch64")
    here = SOURCE / "tests/stacks"

    def compile_(*words):
        run("aarch64-linux-gnu-gcc", "-O2", "-D_GNU_SOURCE", "-DWITH_LIBGCC", "-fwrapv", "-Wall",
            "-Werror", "-mbranch-protection=standard", f"-I{SOURCE / 'src'}", *words,
            cwd=directory, timeout=600)

    compile_("-c", *(path for pattern in UNWINDER for path in (SOURCE / "src").glob(pattern)))
    objects = list(directory.glob("*.o"))
    compile_(here / "shapes.c", here / "compare.c", *objects, "-o", "shapes")
    compile_(here / "garbage.c", *objects, "-DROUNDS=1", "-Wl,-z,now", "-o", "garbage")
    return directory


# The emulator does not load a module at the address of an earlier one.
@pytest.mark.slow
@pytest.mark.parametrize("scene", [scene for scene in SHAPES if scene != "replaced_module"])
def test_unusual_stacks_agree_with_libgcc_on_aarch64(cross_built, scene):
    check_shape(scene, run(*QEMU, cross_built / "shapes", scene))


@pytest.mark.slow
@pytest.mark.parametrize("scene", GARBAGE[:2])
def test_no_stack_makes_a_walk_fault_on_aarch64(cross_built, scene):
    run(*QEMU, cross_built / "garbage", scene)


@pytest.mark.slow
def test_a_walk_takes_little_stack_on_aarch64(cross_built):
    assert 200 < int(run(*QEMU, cross_built / "garbage", "stack_use").stdout) <= STACK_BYTES
