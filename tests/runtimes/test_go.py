"""A stack that cgo began goes on to the Go code that called C."""

import os
from pathlib import Path

import pytest

from stacks.test_callers import functions, named
from support import preloaded, run


@pytest.mark.slow
def test_a_leak_through_cgo_names_its_go_callers(tmp_path):
    program, dump = tmp_path / "leak", tmp_path / "dump.json"
    run("go", "build", "-o", program, Path(__file__).with_name("leak.go"), timeout=600,
        env={"HOME": str(tmp_path), **os.environ, "CGO_ENABLED": "1"})
    run(program, env=preloaded(stacks="all", output=dump))
    for (stack, frames), caller in zip(named(dump), ["main.main", "main.serve"], strict=True):
        ours = [name for name in functions(frames) if name in ("keep", "main.openSession", caller)]
        assert stack["complete"] and ours == ["keep", "main.openSession", caller]
