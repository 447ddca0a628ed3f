"""In real programs, little of the resident memory is left to the part "other"."""

import os

import pytest

from mappings import MIB, PARTS, Reading, started
from programs import servers
from support import preloaded

pytestmark = pytest.mark.slow

PYTHON = """
kept = [str(i) for i in range(2_500_000)]
print("ready", flush=True)
input()
"""
NODE = """
const kept = Array.from({ length: 2e6 }, (_, i) => ({ i, text: "a" + i }));
const buffer = Buffer.alloc(32 << 20, 1);
console.log("ready");
process.stdin.on("data", () => console.log(kept.length, buffer.length));
"""
JAVA = """
public class Hold {
    public static void main(String[] words) throws java.io.IOException {
        byte[][] kept = new byte[150_000][1000];
        System.out.println("ready");
        System.out.println(System.in.read() + kept.length);
    }
}
"""


def check(reading):
    print({part: round(size / MIB, 1) for part, size in reading.parts.items()})
    assert list(reading.parts) == PARTS and not reading.snapshot["warnings"]
    assert sum(reading.parts.values()) == reading.total["resident_bytes"]
    assert reading.parts["other"] < reading.total["resident_bytes"] / 10
    return reading.parts


def parts_of(*words):
    with started(*words, env=preloaded()) as program:
        program.until_ready()
        return check(Reading(program.pid))


def test_pythons_small_objects_are_in_mappings(monkeypatch):
    monkeypatch.delenv("PYTHONMALLOC", raising=False)
    parts = parts_of("python3", "-c", PYTHON)
    assert parts["mappings"] > 140 * MIB and 19 * MIB < parts["heap blocks"] < 30 * MIB


def test_nodes_objects_are_in_mappings_and_its_buffers_in_the_heap():
    parts = parts_of("node", "-e", NODE)
    assert parts["mappings"] > 100 * MIB and parts["heap blocks"] > 32 * MIB


def test_a_jvms_heap_is_in_mappings(tmp_path):
    (tmp_path / "Hold.java").write_text(JAVA)
    parts = parts_of("java", "-Xmx512m", "-XX:-UsePerfData", tmp_path / "Hold.java")
    assert parts["mappings"] > 145 * MIB


def test_mariadbs_buffer_pool_is_in_mappings():
    with servers.mariadb() as server:
        server.ask("CREATE TABLE test.t SELECT seq, REPEAT('x', 200) FROM test.seq_1_to_200000")
        parts = check(Reading(server.pid, env={
            **os.environ, "HEAPLEDGER_DIR": str(server.variables["HEAPLEDGER_DIR"])}))
    assert parts["mappings"] > 40 * MIB
