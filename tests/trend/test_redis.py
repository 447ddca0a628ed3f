"""Redis under a steady stream of new keys: it grows without a limit, and not with one."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from programs.servers import redis
from pytest import approx
from support import heapledger
from trend import assert_accuses_nobody

KEYS_PER_SECOND, VALUE = 4000, b"v" * 1000


def explain_after_load(*flags, seconds=8, **variables):
    """Returns the explanation, and by how much a second Redis says that it grew."""
    with redis(*flags, **variables) as server, server.connect() as client:
        before, start, sent = int(server.info("memory")["used_memory"]), time.monotonic(), 0
        while (passed := time.monotonic() - start) < seconds:
            keys = range(sent, sent := int(passed * KEYS_PER_SECOND))
            for first in range(0, len(keys), 200):
                batch = keys[first:first + 200]
                client.write(b"".join(b"SET key%d %s\r\n" % (key, VALUE) for key in batch))
                client.flush()
                assert [client.readline() for _ in batch] == [b"+OK\r\n"] * len(batch)
            time.sleep(0.01)
        rate = (int(server.info("memory")["used_memory"]) - before) / passed
        server.process.kill()
        server.process.wait()
        [ledger] = (server.directory / "ledgers").glob(f"{server.pid}*")
        return json.loads(heapledger("explain", ledger, "--format", "json").stdout), rate


@pytest.mark.slow
def test_redis_grows_at_the_rate_that_it_reports_unless_it_has_reached_maxmemory():
    with ThreadPoolExecutor() as pool:
        limited = pool.submit(explain_after_load, "--maxmemory", "16mb", "--maxmemory-policy",
                              "allkeys-lru")
        explanation, rate = explain_after_load()
    answer = explanation["findings"][0]
    assert answer["kind"] == "growth", explanation
    assert answer["growth_bytes_per_second"] == approx(rate, rel=0.25)
    assert answer["holders"][0]["scope"] == "stack"
    assert answer["holders"][0]["growth_bytes_per_second"] > rate / 2
    assert_accuses_nobody(limited.result()[0])
