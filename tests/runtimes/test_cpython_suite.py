"""CPython's own tests end as they do bare. SUITE names other modules of it, separated by spaces."""

import os
from xml.etree import ElementTree

import pytest

from runtimes import DEBIAN
from support import preloaded, run

# These come closest to the allocators and the frames, or make the most objects.
MODULES = """test_tracemalloc test_sys test_frame test_generators test_coroutines test_asyncgen
    test_code test_sys_settrace test_sys_setprofile test_exceptions test_gc test_finalization
    test_thread test_threading_local test_wait4 test__xxsubinterpreters test_dict test_list
    test_bytes test_memoryview test_mmap test_ctypes"""


def outcomes(path, env):
    run(DEBIAN.program, "-m", "test", "--junit-xml", path,
        *os.environ.get("SUITE", MODULES).split(), cwd=path.parent, env=env, status=None,
        timeout=3600)
    return {case.get("name"): {one.tag for one in case} & {"failure", "error", "skipped"}
            for case in ElementTree.parse(path).iter("testcase")}


@pytest.mark.slow
def test_each_test_ends_as_it_does_bare(tmp_path):
    env = preloaded(output=tmp_path / "%p.json")
    bare, ours = outcomes(tmp_path / "bare.xml", os.environ), outcomes(tmp_path / "ours.xml", env)
    assert ours == bare and sum(not one for one in bare.values()) > 1500
    assert any('"runtime":"python"' in one.read_text().replace(" ", "")
               for one in tmp_path.glob("*.json"))
