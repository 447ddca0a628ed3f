"""Readings of a very busy process, and summaries of a very large ledger."""

import pytest

from hosts import HOSTS, live
from subject import report, started
from support import check_relations, preloaded, total

pytestmark = pytest.mark.slow


def test_reading_of_a_busy_process_is_near_the_truth_or_says_how_far_off():
    threads, block_bytes = 64, 100_000
    least, most = 1000 * block_bytes, (1000 + threads + 1) * block_bytes
    with started(HOSTS / "load", "shared_cache", threads, env=preloaded(output="none")) as process:
        for _ in range(10):
            snapshot = report(process.pid)
            check_relations(snapshot)
            reading, error = live(total(snapshot)), total(snapshot)["current_bytes_error"]
            assert reading > 0.8 * least
            # Less than 1% is not worth an error.
            assert 0.99 * least <= reading + error and reading - error <= 1.01 * most


@pytest.mark.parametrize("output_format", ["text", "json"])
def test_summary_of_a_full_ledger_takes_little_memory(over_glibc, output_format):
    outcome = over_glibc.play("load", "dump_of_full_ledger", output="stderr", dir="none",
                              format=output_format, signal="URG", complains=True)
    if output_format == "text":
        assert "on signal" in outcome.stderr
    else:
        assert outcome.dumps[0]["reason"] == "signal"
        assert any("are left out" in warning for warning in outcome.dumps[0]["warnings"])
        assert total(outcome.dumps[0])["count_alloc"] >= outcome.tally[0]
