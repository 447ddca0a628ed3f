"""No bytes make the unwinder's parser, or the reader of stacks and history, crash or hang."""

import re

import pytest

from fuzz import CORE, build_fuzzer, run_fuzzer
from stacks import PROGRAMS
from subject import report, used_part
from support import preloaded, run


def unwind_tables(module):
    sections = run("readelf", "--sections", "--wide", module).stdout
    places = {name: (int(offset, 16), int(size, 16)) for name, offset, size
              in re.findall(r"(\.eh_frame\w*) +\w+ +\w+ (\w+) (\w+)", sections)}
    return module.read_bytes()[places[".eh_frame_hdr"][0]:sum(places[".eh_frame"])]


@pytest.mark.slow
def test_the_parser_of_unwind_tables_survives_mutated_ones(tmp_path):
    fuzzer = build_fuzzer(tmp_path, "cfi", ["src/preload/unwind/cfi.c",
                                            "src/preload/unwind/eh_frame.c"])
    seeds = [unwind_tables(PROGRAMS / name) for name in ("small_plugin.so", "shapes")]
    assert run_fuzzer(fuzzer, seeds, runs=20000) > 200


@pytest.mark.slow
def test_the_reader_survives_mutated_stacks_and_history(tmp_path, ledger_dir):
    run(PROGRAMS / "callers", "grow_until_killed", env=preloaded(), status=-9)
    [ledger] = ledger_dir.glob("*.ledger")
    history = report(ledger)["tables"]["memory_history"]
    assert {"global", "pool", "event", "stack"} <= {one["scope"] for one in history}
    assert run_fuzzer(build_fuzzer(tmp_path, "ledger", CORE), [used_part(ledger)], runs=2000) > 900
