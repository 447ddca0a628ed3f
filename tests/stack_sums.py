"""The tests of hosts and of real programs run a second time with HEAPLEDGER_STACKS=all."""

from support import total

SETTINGS = ["auto", "all"]
FIGURES = ("count_alloc", "sum_number_of_bytes_alloc", "current_count_used",
           "current_number_of_bytes_used")
# After these, the library says itself that some blocks are in no stack.
EXCUSES = ("a signal handler used the heap", "some blocks are in no call stack")


def check_stack_sums(snapshot, threads_may_be_exiting=False):
    """For a process at rest. If every block has a stack, the stacks add up to the total."""
    settings = {one["variable_name"]: one["value"] for one in snapshot["tables"]["variables"]}
    if settings["heapledger_stacks"] != "all" or any(
            excuse in warning for excuse in EXCUSES for warning in snapshot["warnings"]):
        return
    rows = snapshot["tables"]["memory_stacks"]
    for name in FIGURES:
        found, wanted = sum(one[name] for one in rows), total(snapshot)[name]
        # A thread that exits may free a few blocks between the readings of the two tables.
        slack = wanted // 200 if threads_may_be_exiting and name.startswith("current") else 0
        assert abs(found - wanted) <= slack, (name, found, wanted)
    assert not any(one["current_bytes_error"] for one in rows)
