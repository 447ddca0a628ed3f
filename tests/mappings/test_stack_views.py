"""Mappings and inherited blocks have names in dumps, in `diff` and in `profile`."""

import gzip
import json
import re
import subprocess

import pytest

from mappings import MIB, Reading, mapper
from support import COMMAND, heapledger


def folded(target, figure, *flags):
    """The figure by the function that is charged."""
    lines = heapledger("profile", "folded", target, "--figure", figure, *flags).stdout.splitlines()
    return {line.split(";")[-1].split()[0]: int(line.split()[-1]) for line in lines}


def save(program, path):
    path.write_text(Reading(program.pid).text + "\n")
    return path


@pytest.fixture
def program():
    with mapper(stacks="all") as program:
        program.do("private", 64 * MIB, 4 * MIB)
        program.do("shared", 16 * MIB, 12 * MIB)
        program.do("blocks", 3, MIB)
        yield program


def test_a_dump_without_names_gets_them_for_its_mappings_and_their_series(program, tmp_path):
    program.process.kill()
    program.process.wait()
    for target in program.pid, save(program, tmp_path / "dump.json"):
        tables = json.loads(heapledger("report", "--format=json", target).stdout)["tables"]
        names = {one["stack_id"]: one["function"] for one in tables["memory_mappings"]}
        assert [(one["function"], one["file"].split("/")[-1])
                for one in tables["memory_mappings"]] == [("map_private", "mapper.c"),
                                                          ("map_shared", "mapper.c")]
        frames = tables["memory_stack_frames"]
        assert frames == sorted(frames, key=lambda one: (one["stack_id"], one["depth"]))
        assert names.items() <= {(one["stack_id"], one["function"]) for one in frames}
        for table in "memory_history", "memory_trends":
            assert names == {one["stack_id"]: one["name"] for one in tables[table]
                             if one["scope"] == "mapping"}


def test_profiles_have_mapped_and_resident_bytes(program, tmp_path):
    for target in program.pid, save(program, tmp_path / "dump.json"):
        assert folded(target, "mapped-bytes") == {"map_private": 64 * MIB, "map_shared": 16 * MIB}
        assert folded(target, "resident-bytes") == {"map_private": 4 * MIB, "map_shared": 12 * MIB}
        assert "map_private" not in folded(target, "live-bytes")
    with open(tmp_path / "heap.pb.gz", "wb") as file:
        subprocess.run([COMMAND, "profile", "pprof", str(program.pid)], stdout=file, check=True)
    encoded = gzip.decompress((tmp_path / "heap.pb.gz").read_bytes())
    assert all(word in encoded for word in (b"mapped_space", b"resident_space", b"map_shared"))


def test_top_ranks_mappings_by_what_is_resident_while_that_is_known(program):
    def ranking():
        text = heapledger("profile", "top", program.pid).stdout
        return re.findall(r"ranked by (\w+)", text) + re.findall(r"map_\w+", text)

    assert ranking() == ["resident", "map_shared", "map_private"]
    program.process.kill()
    program.process.wait()
    assert ranking() == ["mapped", "map_private", "map_shared"]
    assert "only while the process runs" in heapledger(
        "profile", "top", program.pid, "--figure", "resident-bytes", status=1).stderr


def test_each_setting_leaves_the_other_kind_of_stack():
    with mapper(stacks="off") as program:
        program.do("private", 8 * MIB, 0)
        assert folded(program.pid, "mapped-bytes") == {"map_private": 8 * MIB}
    with mapper(mappings="off") as program:
        assert "HEAPLEDGER_MAPPINGS is off" in heapledger(
            "profile", "top", program.pid, "--figure", "mapped-bytes", status=1).stderr


def test_a_childs_profile_has_what_it_inherited(program):
    program.do("fork")
    program.do("calloc", 2 * MIB, 0)
    assert folded(program.pid, "inherited-bytes")["allocate_blocks"] == 3 * MIB
    assert folded(program.pid, "live-bytes") == {"allocate_zeros": 2 * MIB}
    assert re.search(r"Inherited: 3.0\d MiB(.*\n)+.*allocate_blocks",
                     heapledger("profile", "top", program.pid).stdout)


def test_diff_shows_mappings_that_grew_or_were_filled(program, tmp_path):
    before = save(program, tmp_path / "before.json")
    program.do("write", 40 * MIB)
    program.do("shared", 8 * MIB, 0)
    changes = json.loads(heapledger("diff", "--format=json", before, program.pid).stdout)
    assert [(one["function"], one["growth_bytes"], one["growth_resident_bytes"])
            for one in changes["tables"]["memory_mappings"]] == [
        ("map_private", 0, 36 * MIB), ("map_shared", 8 * MIB, 0)]
    assert re.search(r"map_shared mapper.c:\d+ +16.0 MiB +24.0 MiB +\+8.00 MiB",
                     heapledger("diff", before, program.pid).stdout)
    assert folded(program.pid, "resident-bytes", "--base", before) == {"map_private": 36 * MIB}


@pytest.mark.parametrize("column, value, complaint", [
    ("stack_id", "repeat", "which another row has too"), ("mapped_bytes", None, "is missing"),
    ("kind", 5, "is not text")])
def test_a_dump_with_a_bad_mapping_is_refused(program, tmp_path, column, value, complaint):
    snapshot = Reading(program.pid).snapshot
    first, second = snapshot["tables"]["memory_mappings"]
    second[column] = first[column] if value == "repeat" else value
    (tmp_path / "bad.json").write_text(json.dumps(snapshot))
    assert complaint in heapledger("report", tmp_path / "bad.json", status=1).stderr
