"""No bytes make the parser of heap profiles crash, leak or break its promises."""

import pytest

from fuzz import build_fuzzer, run_fuzzer
from hoard import build, take_profile

SOURCES = ["src/cli/profile/jemalloc_format.c", "src/cli/common/cli.c", "src/base/*.c"]
SMALL = (b"heap_v2/512\n@ 0x1100 0x3001\n  t*: 2: 96 [3: 128]\n\nMAPPED_LIBRARIES:\n"
         b"1000-2000 r-xp 00001000 fe:00 7 /a\n3000-4000 r-xp 00000000 fe:00 8 /b (deleted)\n")


@pytest.mark.slow
def test_the_parser_survives_mutated_profiles(tmp_path):
    real = take_profile(build(tmp_path / "hoard"), "lg_prof_sample:15,prof_accum:true")
    fuzzer = build_fuzzer(tmp_path, "profile", SOURCES)
    assert run_fuzzer(fuzzer, [real.read_bytes(), SMALL], runs=30000) > 60
