"""Light mode's estimates against exact mode's figures for the same program."""

import pytest

from stacks import PROGRAMS
from support import preloaded, read_dumps, row, run, total

LIVE, PEAK = "current_number_of_bytes_used", "high_number_of_bytes_used"
BY_EVENT = "memory_summary_global_by_event_name"


def play(directory, scene, **options):
    path = directory / "dump.json"
    path.unlink(missing_ok=True)
    run(PROGRAMS / "heaps", scene, env=preloaded(output=path, **options))
    return read_dumps(path)[-1]


def holds(estimate, truth, figure=LIVE, error="current_bytes_error"):
    assert 0 < estimate[error] < estimate[figure]
    return abs(estimate[figure] - truth[figure]) <= estimate[error]


# The library's seed is the clock. Of 600 rows, 5% miss on average, and 10% are 5 deviations more.
@pytest.mark.parametrize("scene", ["mixed_sizes", "resized", "freed_by_others", "short_threads"])
def test_the_truth_lies_within_the_error_of_nine_events_in_ten(tmp_path, scene):
    exact = play(tmp_path, scene)
    sites = [one for _ in range(2)
             for one in play(tmp_path, scene, mode="light", stacks="4K")["tables"][BY_EVENT]
             if "site" in one["event_name"]]
    assert len(sites) == 600
    assert sum(holds(one, row(exact, BY_EVENT, event_name=one["event_name"]))
               for one in sites) >= 540


# Of 40 runs, 2 miss on average. More than 10 do once in a million times.
@pytest.mark.slow
@pytest.mark.parametrize("scene, pool", [("mixed_sizes", "main"), ("freed_by_others", "exchange")])
def test_the_errors_of_totals_pools_and_peaks_hold(tmp_path, scene, pool):
    exact = play(tmp_path, scene, precision=0)
    runs = [play(tmp_path, scene, mode="light") for _ in range(40)]
    assert sum(holds(total(one), total(exact)) for one in runs) >= 30
    assert sum(holds(total(one), total(exact), PEAK, "high_bytes_error") for one in runs) >= 30
    assert sum(holds(*(row(snapshot, "memory_summary_by_pool", pool=pool)
                       for snapshot in (one, exact))) for one in runs) >= 30


@pytest.mark.parametrize("option, value", [("stacks", "all"), ("stacks", "off"), ("precision", 0)])
def test_an_option_that_needs_every_block_is_refused_with_the_reason(tmp_path, option, value):
    path = tmp_path / "dump.json"
    done = run("/bin/true", env=preloaded(output=path, mode="light", **{option: value}))
    assert option in done.stderr and "light mode" in done.stderr
