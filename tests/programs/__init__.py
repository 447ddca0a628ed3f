"""Checks that the tests of real programs share."""

from stack_sums import check_stack_sums
from support import check_relations, row, total

MIB = 1 << 20
SUMS = ("count_alloc", "count_free", "sum_number_of_bytes_alloc", "sum_number_of_bytes_free")


def live(one):
    return one["current_number_of_bytes_used"]


def peak(one):
    return one["high_number_of_bytes_used"]


def event(snapshot, module):
    return row(snapshot, "memory_summary_global_by_event_name", event_name=f"memory/{module}")


def pool(snapshot, name):
    return row(snapshot, "memory_summary_by_pool", pool=name)


def check_tables(snapshot, threads_may_be_exiting=False):
    """The program was counted, without a warning, and each breakdown adds up to the total."""
    check_relations(snapshot)
    check_stack_sums(snapshot, threads_may_be_exiting)
    assert snapshot["warnings"] == []
    assert total(snapshot)["count_alloc"] > 0
    for table in ("memory_summary_global_by_event_name", "memory_summary_by_pool",
                  "memory_summary_by_pool_by_event_name"):
        rows = snapshot["tables"][table]
        for column in SUMS:
            assert sum(one[column] for one in rows) == total(snapshot)[column], (table, column)
    owned = sum(map(live, snapshot["tables"]["memory_summary_by_thread"]))
    unplaced = live(total(snapshot)) - total(snapshot)["orphan_bytes"] - owned
    # A thread that exits during the reading has lost its row, but its blocks are not yet orphans.
    assert unplaced >= 0 if threads_may_be_exiting else unplaced == 0


def check_light(snapshots):
    """They are of light mode, and have no warning."""
    assert snapshots
    for snapshot in snapshots:
        check_relations(snapshot, at_rest=False)
        assert row(snapshot, "variables", variable_name="mode")["value"] == "light"
        assert snapshot["warnings"] == []
