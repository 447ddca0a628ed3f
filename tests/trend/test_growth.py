"""Real programs of known shape, through the ledger's history and the rule, to `explain`."""

import pytest
from pytest import approx
from support import SOURCE
from trend import (DAY, HOUR, KIB, MIB, assert_accuses_nobody, cache, daily_load, draining_queue,
                   exited, explain, finding, killed, leak, line_of_malloc, part,
                   seconds_before_end, serving, spike, trends, wait_until_killed)


def assert_leads_with_the_leak(explanation, rate, within=0.25):
    answer = explanation["findings"][0]
    assert answer["kind"] == "growth", explanation
    [first] = answer["holders"]
    line = line_of_malloc("session_open", SOURCE / "tests/trend/server.c")
    assert (first["name"], first["pool"], first["line"]) == ("session_open", "worker", line)
    assert first["file"].endswith("server.c")
    assert first["growth_bytes_per_second"] == approx(rate, rel=within)
    return first


def assert_pool_grows(pid, rate):
    rows = trends(pid)
    growing = [name for (scope, name), row in rows.items()
               if scope == "pool" and row["trend"] == "growing"]
    assert growing == ["worker"]
    assert rows["pool", "worker"]["growth_bytes_per_second"] == approx(rate, rel=0.1)
    assert_leads_with_the_leak(explain(pid), rate)


@pytest.mark.slow
def test_eight_real_seconds_name_the_leak_and_nothing_without_it():
    healthy = [cache(48 * MIB, 2), draining_queue(8 * MIB, 0.7, 8), spike(150 * MIB, 3, 0.2)]
    with serving([*healthy, leak(2 * MIB)], 8, simulated=False) as leaking, \
            serving(healthy, 8, simulated=False) as sound:
        with_leak, without = (explain(wait_until_killed(one)) for one in (leaking, sound))
    assert_leads_with_the_leak(with_leak, 2 * MIB)
    assert finding(with_leak, "other_holders")["holders"][0]["name"] == "cache_insert"
    assert_accuses_nobody(without)
    for explanation in with_leak, without:
        assert finding(explanation, "past_spike")["holders"][0]["name"] == "load_report"


def sixty_days(tick, load, *leaks):
    parts = [cache(96 * MIB, DAY), load, spike(400 * MIB, 20 * DAY, tick), *leaks]
    return explain(killed(parts, 60 * DAY, tick=tick))


@pytest.mark.slow
def test_leak_in_the_last_three_hours_of_sixty_days_is_named():
    queue = draining_queue(2 * MIB, HOUR, 60 * DAY)
    explanation = sixty_days(900, queue, leak(6 * KIB, 60 * DAY - 3 * HOUR))
    first = assert_leads_with_the_leak(explanation, 6 * KIB)
    assert seconds_before_end(explanation, first["since"]) == approx(3 * HOUR, rel=0.3)
    assert "60 d 0 h" in explanation["text"] or "59 d 23 h" in explanation["text"]
    assert_accuses_nobody(sixty_days(900, queue))


@pytest.mark.slow
@pytest.mark.parametrize("hour", [3, 9, 12, 18])
def test_daily_cycle_of_sixty_days_is_no_leak_and_hides_none(hour):
    load = daily_load(32 * MIB, 60, hour)
    assert_accuses_nobody(sixty_days(1800, load))
    assert_leads_with_the_leak(sixty_days(1800, load, leak(12)), 12)


@pytest.mark.parametrize("seed", range(16))
def test_pools_of_requests_are_not_accused_and_a_short_spike_is_named(seed):
    pools = [part(name, "fill_pages", [(0, 2 * MIB)], 64 * KIB, 192 * KIB, turnover=1)
             for name in "http db log auth mail search queue rpc".split()]
    pid = killed([*pools, spike(100 * MIB, 10, 0.1)], 20, tick=0.05, seed=seed)
    explanation = explain(pid)
    # For some seeds, the gaps between blocks of so many sizes do make RSS climb.
    answer = explanation["findings"][0]
    if answer["kind"] == "resident_growth":
        assert "malloc keeps" in answer["text"] and not answer["holders"]
    else:
        assert_accuses_nobody(explanation)
    assert {scope for (scope, _), row in trends(pid).items()
            if row["trend"] == "growing"} <= {"resident"}
    assert finding(explanation, "past_spike")["holders"][0]["name"] == "load_report"


def test_steep_growth_after_a_long_rest_is_found():
    pid = killed([cache(8 * MIB, 0.1), leak(20 * MIB, 15)], 19.5)
    assert_pool_grows(pid, 20 * MIB)
    explanation = explain(pid)
    since = explanation["findings"][0]["since"]
    assert seconds_before_end(explanation, since) == approx(4.5, abs=1)
    assert "final_spike" not in [one["kind"] for one in explanation["findings"]]


def test_leak_comes_before_a_larger_cache_that_has_filled():
    assert_pool_grows(killed([cache(200 * MIB, 50), leak(512 * KIB)], 130, tick=0.1), 512 * KIB)


def test_small_leak_is_found_among_many_larger_pools():
    pools = [cache(2 * MIB, 0.1, f"pool{chr(97 + i // 6)}{chr(97 + i % 6)}") for i in range(36)]
    assert_pool_grows(killed([*pools, leak(100 * KIB)], 20, tick=0.1), 100 * KIB)


@pytest.mark.parametrize("seconds", [20, 29.5, 31])
def test_leak_in_steps_has_its_mean_rate(seconds):
    assert_pool_grows(killed([leak(MIB, block=3 * MIB)], seconds), MIB)


def test_load_at_the_start_is_not_counted_as_growth():
    points = [(0, 0), (0.5, 2 * MIB), (30.5, 2 * MIB + 30 * 100 * KIB)]
    assert_pool_grows(killed([part("worker", "session_open", points)], 30), 100 * KIB)


@pytest.mark.parametrize("stacks, name", [("auto", "load_report"), ("off", "report")])
def test_holder_of_a_brief_peak_is_named(stacks, name):
    pid = killed([cache(8 * MIB, 0.1), spike(200 * MIB, 5.01, 0.02)], 10, stacks=stacks)
    [holder] = finding(explain(pid), "past_spike")["holders"]
    assert (holder["name"], holder["bytes"]) == (name, approx(200 * MIB, rel=0.02))


def test_short_run_whose_spike_is_wholly_freed_accuses_nobody(tmp_path):
    ramp = part("report", "load_report", [(0, 0), (2.9, 60 * MIB), (2.9, 0)], block=64 * KIB)
    explanation = explain(exited([ramp], 4.5, tmp_path))
    assert explanation["state"] == "exited"
    assert_accuses_nobody(explanation)
    assert finding(explanation, "past_spike")["holders"][0]["name"] == "load_report"
