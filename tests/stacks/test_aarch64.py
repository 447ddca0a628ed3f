"""The unwinder and the whole library, built for AArch64 and run under qemu-user."""

import os

import pytest

from stacks import SHAPES, STACK_BYTES, check_shape
from support import SOURCE, read_dumps, row, run, total

pytestmark = pytest.mark.slow

# The standard algorithm for signing addresses is very slow to emulate.
QEMU = ["qemu-aarch64", "-cpu", "max,pauth-impdef=on", "-L", "/usr/aarch64-linux-gnu"]
# Return addresses are signed, as in many distributions.
FLAGS = ["-O2", "-g1", "-D_GNU_SOURCE", '-DHEAPLEDGER_VERSION="cross"', "-fwrapv", "-fno-builtin",
         "-fno-math-errno", "-Wall", "-Werror", "-mbranch-protection=standard",
         f"-I{SOURCE / 'src'}", f"-I{SOURCE / 'include'}"]
LIBRARY_FLAGS = ["-shared", "-fPIC", "-fvisibility=hidden", "-fno-plt", "-fexceptions",
                 "-Wl,-z,now,-z,nodelete,-Bsymbolic-functions",
                 f"-Wl,--version-script={SOURCE}/src/preload/hooks/versions.map"]
UNWINDER = ["src/base/os.c", "src/base/signal_deferral.c", "src/preload/sys/arch.c",
            "src/preload/sys/image.c", "src/preload/sys/loader.c", "src/preload/unwind/*.c"]
LIBRARY = [f"src/{folder}/*.c"
           for folder in ("base", "ledger", "count", "recorder", "store", "report", "preload/*")]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    directory = tmp_path_factory.mktemp("aarch64")

    def build(name, patterns, *flags):
        sources = [path for pattern in patterns for path in SOURCE.glob(pattern)]
        run("aarch64-linux-gnu-gcc", *FLAGS, *flags, *sources, "-o", directory / name, timeout=900)

    build("shapes", ["tests/stacks/shapes.c", "tests/stacks/compare.c", *UNWINDER], "-DWITH_LIBGCC")
    build("garbage", ["tests/stacks/garbage.c", *UNWINDER], "-DROUNDS=1", "-Wl,-z,now")
    build("callers", ["tests/stacks/callers.c"])
    build("heaps", ["tests/stacks/heaps.c"])
    build("libheapledger.so", LIBRARY, *LIBRARY_FLAGS)
    return directory


# The emulator does not load a module at the address of an earlier one.
@pytest.mark.parametrize("scene", [scene for scene in SHAPES if scene != "replaced_module"])
def test_unusual_stacks_agree_with_libgcc(built, scene):
    check_shape(scene, run(*QEMU, built / "shapes", scene))


@pytest.mark.parametrize("scene", ["random_stacks", "stack_without_guard"])
def test_no_stack_makes_a_walk_fault(built, scene):
    run(*QEMU, built / "garbage", scene)


def test_a_walk_takes_little_stack(built):
    assert 200 < int(run(*QEMU, built / "garbage", "stack_use").stdout) <= STACK_BYTES


def play(built, program, scene):
    dump = built / f"{scene}.json"
    run(*QEMU, "-E", f"LD_PRELOAD={built / 'libheapledger.so'}", built / program, scene,
        env={**os.environ, "HEAPLEDGER_STACKS": "all", "HEAPLEDGER_OUTPUT": str(dump)})
    [snapshot] = read_dumps(dump)
    return snapshot


@pytest.mark.parametrize("scene, expected", [
    ("deep", ["keep_block", *["descend"] * 129, "deep", "main", "_start"]),
    ("in_handler", ["keep_block", "keep_in_handler", "in_handler", "main", "_start"])])
def test_the_library_records_whole_stacks(built, scene, expected):
    snapshot = play(built, "callers", scene)
    stack = row(snapshot, "memory_stacks", current_number_of_bytes_used=77001)
    frames = [one for one in snapshot["tables"]["memory_stack_frames"]
              if one["stack_id"] == stack["stack_id"]]
    offsets = [hex(one["offset"]) for one in frames if one["module"] == frames[0]["module"]]
    lines = run("aarch64-linux-gnu-addr2line", "-fie", built / "callers", *offsets).stdout
    assert stack["complete"]
    assert [name for name in lines.splitlines()[::2] if name != "scene_play"] == expected


@pytest.mark.parametrize("scene", ["every_function", "freed_by_others"])
def test_the_stacks_add_up_to_the_totals(built, scene):
    snapshot = play(built, "heaps", scene)
    stacks = snapshot["tables"]["memory_stacks"]
    for column in "count_alloc", "current_number_of_bytes_used":
        assert sum(one[column] for one in stacks) == total(snapshot)[column] > 1000
