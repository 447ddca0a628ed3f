"""A running process whose ledger has format 1 is served by every view."""

import fcntl
import gzip
import json
import mmap
import os

import pytest

from subject import PID_AT, VERSION_AT, listed, patched, report, used_part
from support import SOURCE, heapledger, row, total

LEDGER = gzip.decompress((SOURCE / "tests/fixtures/version1.ledger.gz").read_bytes())
HEADER_BYTES, ADDITIONS_AT = 896, 792


@pytest.fixture
def ledger(ledger_dir):
    """This process maps and locks the released ledger, as the first release's library does."""
    path = ledger_dir / f"{os.getpid()}.ledger"
    path.touch(0o600)
    path.write_bytes(patched(LEDGER, PID_AT, "=q", os.getpid()))
    os.truncate(path, 256 << 20)
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 1 << 20):
        fcntl.flock(file, fcntl.LOCK_EX)
        yield path


def test_its_figures_are_there_and_the_new_tables_are_empty(ledger):
    snapshot = report(os.getpid())
    assert snapshot["reason"] == "live" and [one["pid"] for one in listed()] == [os.getpid()]
    reader = row(snapshot, "memory_summary_by_pool", pool="reader")
    assert reader["current_number_of_bytes_used"] == 7000
    assert total(snapshot)["last_active_time"] is None
    for table in "stacks", "stack_frames", "history", "trends":
        query = f"select count(*) as n from memory_{table}"
        answer = heapledger("sql", "--no-sample", "--format=json", os.getpid(), query)
        assert json.loads(answer.stdout) == [{"n": 0}]
    assert 'pool="reader"' in heapledger("metrics").stdout


def test_a_profile_says_why_there_are_no_stacks(ledger):
    done = heapledger("profile", "top", "--source=ledger", os.getpid(), status=1)
    assert "older library" in done.stderr


def test_a_reset_works_and_leaves_the_format_alone(ledger):
    heapledger("reset", os.getpid())
    reader = row(report(os.getpid()), "memory_summary_by_pool", pool="reader")
    assert reader["high_number_of_bytes_used"] == 7000
    after = used_part(ledger)
    assert after[VERSION_AT] == 1 and not any(after[ADDITIONS_AT:HEADER_BYTES])
