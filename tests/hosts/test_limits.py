"""Each limit in docs/compatibility.md, at it and past it."""

import shutil

import pytest

from hosts import BY_EVENT, HOSTS, documented_table, event, figures, live
from support import row, total

pytestmark = pytest.mark.slow

OVERFLOW = "(other)"


def limit_of(thing):
    [cell] = [cells[1] for cells in documented_table("Limits") if cells[0].startswith(thing)]
    return int(cell.split()[0].replace(",", ""))


def test_a_thousand_modules_each_have_their_event(over_glibc, tmp_path):
    for number in range(1, 1001):
        shutil.copy(HOSTS / "plugin.so", tmp_path / f"{number}.so")
    outcome = over_glibc.play("modules", "many_modules", tmp_path, 1000).check()
    for number in range(1, 1001):
        assert figures(event(outcome.last, f"{number}.so")) == (2, 2 * number, number)


@pytest.mark.parametrize("scene, table, key", [
    ("pools", "memory_summary_by_pool", "pool"),
    ("events", BY_EVENT, "event_name"),
    pytest.param("accounts", "memory_summary_by_account", "user", marks=pytest.mark.slow)])
def test_names_past_the_limit_share_one_row(stage, scene, table, key):
    def named_rows(snapshot):
        return [one for one in snapshot["tables"][table] if one[key].endswith("th")]

    limit = limit_of(scene)
    one = stage.play("limits", scene, 1).last
    # The main pool and the process's own account count even while they have no blocks.
    room = limit - (len(one["tables"][table]) - 1 if scene == "events" else 1)

    at = stage.play("limits", scene, room).last
    assert at["warnings"] == []
    assert [live(each) for each in named_rows(at)] == [100] * room

    past = stage.play("limits", scene, room + 5)
    past.check_warning(f"more than {limit:,} {scene}", OVERFLOW)
    assert [live(each) for each in named_rows(past.last)] == [100] * room
    assert figures(row(past.last, table, **{key: OVERFLOW})) == (10, 550, 500)
    assert live(total(past.last)) - live(total(one)) == 100 * (room + 4)


def test_descendants_past_the_limit_run_uncounted_and_say_so(over_glibc):
    limit = limit_of("forks")
    last, _ = over_glibc.play("children", "chain", limit, dir="none", in_light_mode=False).dumps
    assert (live(total(last)), total(last)["inherited_free_bytes"]) == (7000, 5000)

    past = over_glibc.play("children", "chain", limit + 1, dir="none", complains=True,
                           in_light_mode=False)
    assert len(past.dumps) == 1
    assert f"ran uncounted: it is {limit + 1:,} or more forks away" in past.stderr


@pytest.mark.slow
@pytest.mark.parametrize("extra", [0, 5], ids=["at", "past"])
def test_threads_past_the_limit_count_in_the_total(stage, extra):
    limit = limit_of("threads")
    outcome = stage.play("limits", "live_threads", limit + extra, in_light_mode=False)
    assert len(outcome.last["tables"]["memory_summary_by_thread"]) == limit
    assert figures(outcome.own()) == (*outcome.tally, 100 * (limit + extra))
    assert outcome.own()["orphan_bytes"] == 100 * extra
    if extra:
        outcome.check_warning(f"more than {limit:,} threads")
    else:
        outcome.check(kept=100 * limit)


@pytest.mark.slow
def test_threads_that_have_exited_do_not_count_towards_the_limit(stage):
    count = limit_of("threads") + 5
    stage.play("limits", "passing_threads", count).check(kept=100 * count)


@pytest.mark.slow
def test_full_ledger_keeps_the_total_and_says_so(over_glibc):
    assert limit_of("ledger") == 256
    outcome = over_glibc.play("limits", "full_ledger", 16000, 30, output="stderr", format="text",
                              dir="none", complains=True, in_light_mode=False)
    assert "the ledger could not grow" in outcome.stderr
