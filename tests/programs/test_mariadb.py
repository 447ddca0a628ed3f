"""Under a steady load MariaDB's own watermarks drift apart for ever, and heapledger's stay put."""

import json
import re

import pytest

from programs import MIB, check_tables, live, peak, pool, servers
from support import total

pytestmark = pytest.mark.slow

ROUNDS = 6
WORKLOAD = ("oltp_read_write", "--tables=2", "--table-size=5000")
INSTRUMENTED = ("--performance-schema=ON", "--performance-schema-instrument=memory/%=ON")
# Clients allocate undo records, and the purge threads free them.
OWN_MARKS = """SELECT low_number_of_bytes_used, current_number_of_bytes_used,
    high_number_of_bytes_used FROM performance_schema.memory_summary_global_by_event_name
    WHERE event_name = 'memory/innodb/trx0undo'"""
# What a client holds while it sorts. By chance all may do so at once, so one gives a sharper test.
CLIENT_BYTES = 3.5 * MIB
CLIENTS_BEFORE, CLIENTS_AFTER = 4, 1


def low(one):
    return one["low_number_of_bytes_used"]


def error(one):
    return one["high_bytes_error"]


def run_round(server, clients):
    """Returns our snapshot after it, and MariaDB's (low, current, high)."""
    output = server.sysbench(*WORKLOAD, f"--threads={clients}", "--events=500", "--time=0",
                             "--rand-seed=1", "run")
    assert re.search(r"transactions: +500 ", output)
    # Returns once the purge threads have caught up, which they might otherwise not in this round.
    server.ask("SET GLOBAL innodb_max_purge_lag_wait = 0")
    snapshot = server.report("--no-sample")
    own = [int(figure) for figure in server.ask(OWN_MARKS)[0]]
    ours = total(snapshot)
    print("MariaDB", *own, "heapledger", low(ours), live(ours), peak(ours), error(ours))
    return snapshot, own


@pytest.fixture(scope="module")
def rounds(stacks_setting):
    """Rounds before a reset, rounds after it, and the summary at exit."""
    with servers.mariadb(*INSTRUMENTED, HEAPLEDGER_STACKS=stacks_setting) as server:
        server.sysbench(*WORKLOAD, "prepare")
        before = [run_round(server, CLIENTS_BEFORE) for _ in range(ROUNDS)]
        server.heapledger("reset", server.pid)
        after = [run_round(server, CLIENTS_AFTER) for _ in range(ROUNDS)]
        # Each transaction deletes a row and puts it back.
        assert server.ask("SELECT COUNT(*), SUM(id) FROM test.sbtest1") == [["5000", "12502500"]]
        assert server.ask("CHECK TABLE test.sbtest1")[0][-1] == "OK"
        at_exit, = server.stop()
    return before, after, at_exit


def test_mariadbs_own_marks_drift_while_its_usage_is_flat(rounds):
    before, after, _ = rounds
    lows, currents, highs = zip(*(own for _, own in before + after))
    # A round may leave them where they were, so only the whole run is judged.
    assert lows[-1] < min(lows[0], -max(currents))
    assert highs[-1] > max(highs[0], 2 * max(currents))


def test_no_low_mark_is_negative_and_after_a_reset_it_stays_near_the_usage(rounds):
    before, after, _ = rounds
    for snapshot, _ in before + after:
        assert min(low(one) for name, rows in snapshot["tables"].items()
                   if name.startswith("memory_summary") for one in rows) == 0
    for snapshot, _ in after:
        assert live(total(snapshot)) - low(total(snapshot)) < 4 * MIB


def test_no_high_mark_creeps(rounds):
    for stretch, clients in zip(rounds, (CLIENTS_BEFORE, CLIENTS_AFTER)):
        totals = [total(snapshot) for snapshot, _ in stretch]
        level, working_bytes = max(map(live, totals)), clients * CLIENT_BYTES
        assert level - min(map(live, totals)) < working_bytes
        assert totals[-1]["sum_number_of_bytes_free"] > 500 * working_bytes
        assert peak(totals[-1]) - error(totals[-1]) < level + working_bytes


def test_what_one_pool_frees_for_another_moves_no_mark_of_the_freeing_pool(rounds):
    """MariaDB's drift is these very handoffs. The purge threads' rows here stay small."""
    before, after, _ = rounds
    for snapshot in (before[-1][0], after[-1][0]):
        clients = max(snapshot["tables"]["memory_summary_by_pool"],
                      key=lambda one: one["sum_number_of_bytes_free"])["pool"]
        across = [one for one in snapshot["tables"]["memory_handoffs"]
                  if one["from_pool"] == clients and one["to_pool"] not in (clients, "main")]
        largest = max(across, key=lambda one: one["count"])
        assert largest["count"] > 100
        assert peak(pool(snapshot, largest["to_pool"])) < 4 * MIB


def test_the_stated_error_stays_within_its_bound(rounds):
    before, after, at_exit = rounds
    threads = sum(one["threads_live"] + one["threads_exited"]
                  for one in at_exit["tables"]["memory_summary_by_pool"])
    for snapshot, _ in before + after:
        assert error(total(snapshot)) <= 4 * 64 * 1024 * threads


def test_a_clean_shutdown_frees_nearly_all(rounds):
    *_, at_exit = rounds
    check_tables(at_exit)
    assert live(total(at_exit)) < MIB < 100 * MIB < peak(total(at_exit))


def test_sql_names_the_pool_that_held_the_memory_before_and_after_sigkill():
    query = """select pool, current_number_of_bytes_used as bytes from memory_summary_by_pool
        where pool != 'main' order by bytes desc limit 1"""

    def largest():
        return json.loads(server.heapledger("sql", "--format=json", server.pid, query).stdout)[0]

    with servers.mariadb("--max-heap-table-size=256M") as server:
        server.ask("""CREATE TABLE test.hoard (text CHAR(200)) ENGINE=MEMORY CHARSET=latin1
            SELECT 'x' AS text FROM test.seq_1_to_500000""")
        running = largest()
        server.process.kill()
        server.process.wait()
        dead = largest()
        assert server.report()["reason"] == "dead"
    assert dead["pool"] == running["pool"]
    assert min(dead["bytes"], running["bytes"]) >= 500_000 * 200
