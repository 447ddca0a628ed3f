"""The report page, as headless Chromium shows it."""

import json
import random
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains, Keys

from mappings import mapper
from page import (GROWER, HOLDERS, KIB, MIB, add_stacks, holders, line_in_grower, page_data,
                  page_of, ready, recorder, remembered, sampled, snapshot, started)
from page.browser import Browser, chromium
from subject import SUBJECT, paused, resume
from support import COMMAND, heapledger, wait_for
import trend

pytestmark = pytest.mark.slow

MARKUP = ["</script><b>", "<img src=x>", "<!--<script>", "\"'&amp;`${x}`", "/* script */x",
          "__proto__x"]


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    with chromium(tmp_path_factory) as one:
        yield one


@pytest.fixture
def browser(driver):
    """Fails the test on any script error, bad attribute or refused load."""
    yield Browser(driver)
    driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert driver.get_log("browser") == []


@pytest.fixture(params=[sampled, remembered])
def life(request):
    """The page must say the same from the recorder's samples as from the ledger's history."""
    return request.param


def curves(directory, seconds=600, **functions):
    return page_of(directory, sampled(seconds, functions))


def assert_blames(browser, subject, rate, unit, tolerance=0.02):
    verdict = browser.text("#verdict strong")
    found = re.fullmatch(rf"{subject} grew to the end, by (\S+) {unit}\.", verdict)
    assert found and float(found[1]) == pytest.approx(rate, rel=tolerance), verdict


def record_holders(directory, *names):
    with holders(*names) as program:
        heapledger("record", program.pid, "--html", directory / "page.html", "--duration", "0.1")
    return directory / "page.html"


def test_names_full_of_markup_stay_text(browser, tmp_path):
    browser.open(record_holders(tmp_path, *MARKUP))
    assert set(MARKUP) <= set(browser.legend("pool"))
    assert set(MARKUP) <= set(browser.texts("#handoffs .name"))
    for view in ("Pools", "Pools by event", "Threads", "Handoffs"):
        browser.press("#tables", view)
        assert set(MARKUP) <= set(browser.texts("#tables .name"))
    assert len(browser.all("script")) == 2 and not browser.all("img, .name *")


def test_markup_in_a_growing_pool_the_command_and_a_warning_stays_text(browser, tmp_path):
    name = "</script><img src=x>"
    browser.open(page_of(tmp_path, [
        {**snapshot(t, {name: t * MIB}), "command": name, "warnings": [name]} for t in range(50)]))
    for place in ("h1", "#warnings", "#verdict", "#growth"):
        assert name in browser.text(place)
    assert name in browser.driver.title and not browser.all("img")


def test_control_characters_and_stray_bytes_are_spelled_out(browser, tmp_path):
    browser.open(record_holders(tmp_path, b"a\nb\xffc", "x\u202ey", "größe"))
    assert {r"a\x0ab\xffc", r"x\u202ey", "größe"} <= set(browser.legend("pool"))


def test_a_blank_name_is_visible(browser, tmp_path):
    browser.open(page_of(tmp_path, [snapshot(0, {"": 3, "  ": 2, "\u200b": 1})]))
    names = ['""', '"  "', r'"\u200b"']
    assert list(browser.legend("pool"))[:3] == browser.texts("#tables .name") == names


def test_the_page_requests_nothing_but_itself(browser, tmp_path):
    page = record_holders(tmp_path, "cache")
    browser.open(page)
    events = [json.loads(entry["message"])["message"]
              for entry in browser.driver.get_log("performance")]
    urls = {event["params"]["request"]["url"] for event in events
            if event["method"] == "Network.requestWillBeSent"
            and event["params"]["documentURL"] == page.as_uri()}
    assert urls - {"data:,"} == {page.as_uri()}


def test_a_real_program_is_shown_with_its_exact_figures(browser, tmp_path):
    page = tmp_path / "page.html"
    with started(COMMAND, "run", "--html", page, "--", HOLDERS, "small", "large",
                 stdin=subprocess.PIPE) as command:
        wait_for(page.exists)
        command.stdin.close()
        assert command.wait(60) == 0
    browser.open(page)
    assert browser.text("h1 .name") == "holders"
    assert "Exited with status 0" in browser.text("#ending")
    assert browser.legend("pool").items() >= {"small": "1.00 MiB", "large": "2.00 MiB"}.items()
    assert browser.legend("event")["memory/holders"] == "3.00 MiB"
    assert ["large", "main", "", "4.00 KiB"] in browser.rows("#handoffs tr")
    assert browser.rows("#tables tbody tr")[0][:3] == ["large", "2.00 MiB", "1"]
    assert [row[0] for row in browser.rows("#resident tr")] == [
        "Heap blocks", "Heap unused", "Mappings", "Thread stacks", "Files", "heapledger", "Other"]


def test_the_page_leads_with_the_signal_that_ended_the_program(browser, tmp_path):
    page = tmp_path / "page.html"
    heapledger("run", "--html", page, "--", "sh", "-c", "kill -9 $$", status=128 + signal.SIGKILL)
    browser.open(page)
    assert re.fullmatch(r"Killed by SIGKILL on \d.*, after .*s, holding \d.*B\.",
                        browser.text("h1 + #ending"))


@pytest.mark.parametrize("ending", ["Died", "Called exec"])
def test_a_recorder_that_saw_the_end_tells_a_death_from_an_exec(browser, tmp_path, ending):
    page = tmp_path / "page.html"
    with paused("pause", "exec", SUBJECT, "pause") as program, recorder(program, page) as command:
        program.kill() if ending == "Died" else resume(program)
        assert command.wait(60) == 0
    browser.open(page)
    assert browser.text("#ending").startswith(f"{ending} on ")


def test_the_time_of_a_death_is_not_the_time_when_it_was_read(browser, tmp_path):
    [one] = remembered(90, {"main": lambda t: MIB})
    browser.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "UTC"})
    browser.open(page_of(tmp_path, [one]))
    assert re.fullmatch(r"Died or called exec\. It last used the heap on 31 Jan 2026,? (at )?"
                        r"12:01:30 UTC, after 1 min 30 s, holding 1\.00 MiB\.",
                        browser.text("#ending"))
    assert browser.text("#chart-pool .total span") == "live at 1 min 30 s"
    browser.open(page_of(tmp_path, [snapshot(0, {"main": MIB}, "dead")]))
    assert browser.text("#ending").endswith("does not say when.")


@pytest.mark.parametrize("kills", [3, 4])
def test_a_death_is_put_down_to_memory_only_on_evidence(browser, tmp_path, kills):
    (tmp_path / "memory.events").write_text(f"oom 9\noom_kill {kills}\n")
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    noted = {"cgroup_directory": tmp_path, "cgroup_id": f"{boot}/{tmp_path.stat().st_ino}",
             "cgroup_oom_kills": 3, "cgroup_memory_limit": 100 * MIB}
    one = snapshot(0, {"main": 90 * MIB}, "dead")
    one["tables"]["variables"] = [{"variable_name": name, "value": str(value)}
                                  for name, value in noted.items()]
    browser.open(page_of(tmp_path, [one]))
    assert "limit was 100 MiB" in browser.text("#ending")
    assert ("killed for memory" in browser.text("#ending")) == (kills > 3)


def test_a_small_leak_under_heavy_load_is_named_with_its_rate(browser, tmp_path):
    load = random.Random(1)
    browser.open(curves(tmp_path, worker=lambda t: load.uniform(100, 900) * MIB,
                        cache=lambda t: MIB + t * 10 * KIB))
    assert_blames(browser, "Pool cache", 600, "KiB/min")
    assert "mostly in memory/libcache.so" in browser.text("#verdict")
    assert [row[:2] for row in browser.rows("#growth tbody tr")] == [
        ["pool", "cache"], ["event", "memory/libcache.so"]]


def test_a_small_leaking_pool_among_36_has_a_series(browser, tmp_path, life):
    crowd = {f"pool{i}x": lambda t: 2 * MIB for i in range(36)}
    browser.open(page_of(tmp_path, life(15, {**crowd, "leak": lambda t: t * 100 * KIB}, 0.25)))
    assert_blames(browser, "Pool leak", 100, "KiB/s")
    assert browser.texts("#chart-pool .name:has(+ .badge)") == ["leak"]
    assert browser.legend("pool")["all others"].endswith("58.0 MiB")


def test_a_leak_comes_before_a_larger_cache_that_has_filled(browser, tmp_path, life):
    browser.open(page_of(tmp_path, life(130, {"cache": lambda t: min(t, 50) * 4 * MIB,
                                              "leak": lambda t: t * 512 * KIB})))
    assert_blames(browser, "Pool leak", 30, "MiB/min")
    pools = [row for row in browser.rows("#growth tbody tr") if row[0] == "pool"]
    assert [(row[1], row[4]) for row in pools] == [("leak", "growing"), ("cache", "steady")]
    assert 47 <= float(pools[1][5].removesuffix(" s")) <= 50


def test_a_leak_that_began_just_before_the_kill_is_named(browser, tmp_path, life):
    browser.open(page_of(tmp_path, life(19.5, {"late": lambda t: (5 + max(t - 15, 0) * 20) * MIB},
                                        0.1)))
    assert_blames(browser, "Pool late", 20, "MiB/s")


def test_a_spike_that_was_freed_is_not_growth(browser, tmp_path, life):
    snapshots = life(3, {"spike": lambda t: t * 50 * MIB * (t < 2.8)}, 0.05)
    snapshots[-1]["reason"] = "exit"
    if life is remembered:
        snapshots[-1]["time"] = snapshots[-1]["tables"]["memory_history"][-1]["end_time"]
    browser.open(page_of(tmp_path, snapshots))
    assert browser.text("#verdict strong") == "Nothing was growing at the end."
    assert not browser.all(".badge")


def test_the_pool_that_had_the_peak_between_two_samples_is_named(browser, tmp_path):
    snapshots = sampled(10, {"cache": lambda t: 8 * MIB, "burst": lambda t: 0})
    tables = snapshots[-1]["tables"]
    tables["memory_summary_global"][0]["high_number_of_bytes_used"] = 208 * MIB
    tables["memory_summary_by_pool"][1]["high_number_of_bytes_used"] = 200 * MIB
    browser.open(page_of(tmp_path, snapshots))
    assert browser.text("#peak") == (
        "No sample saw the peak of 208 MiB. Pool burst had the highest peak of any: 200 MiB.")


def test_a_program_that_frees_everything_shows_its_peak_by_pool_and_line(browser, tmp_path):
    page, spike = tmp_path / "page.html", f"burst {line_in_grower('the spike')}"
    heapledger("run", "--html", page, "--", GROWER, "spike")
    browser.open(page)
    assert browser.text("#peak") == ("At the peak of 208 MiB, pool burst held the most: about 200 "
                                     f"MiB. Its largest stack was {spike}, with 100% of that.")
    assert browser.text("#flame [aria-pressed=true]") == "At the peak"
    for view in ("At the peak", "Allocated"):
        browser.press("#flame", view)
        browser.press(".flame", spike)
        assert browser.text(".status") == f"200 MiB, 96%: {spike}"
    browser.press("#flame", "Live")
    assert spike not in browser.text("#flame")


def test_the_page_of_a_killed_program_has_its_curves_and_the_leaking_line(browser, tmp_path):
    page, leak = tmp_path / "page.html", f"leak_block {line_in_grower('the leak')}"
    with ready(GROWER, "leak") as program:
        time.sleep(4)
    killed = time.time()
    time.sleep(1.5)
    heapledger("record", program.pid, "--html", page)
    browser.open(page)
    assert_blames(browser, f"Memory from {leak}", 4, "MiB/s", 0.25)
    assert browser.texts("#chart-stack .name:has(+ .badge)") == [leak]
    assert len(browser.all("#chart-pool .area")[-1].get_attribute("points").split()) > 20
    assert leak in browser.texts(".flame button")
    assert page_data(page)["start_unix_ms"] / 1000 <= killed


def test_a_spike_within_an_epoch_is_not_put_down_to_all_others(browser, tmp_path):
    def size(t):
        return (90 if t == 1.5 else 10) * MIB

    [last] = remembered(3, {"main": size})
    between = {**snapshot(1.5, {"main": size(1.5)}), "start_time": last["start_time"]}
    history = add_stacks(last, [(["load"], 10 * MIB)])["tables"]["memory_history"]
    history += [{**row, "scope": "stack", "stack_id": 1} for row in history[:3]]
    browser.open(page_of(tmp_path, [between, last]))
    assert list(browser.legend("stack")) == ["load server.c:7"]


def test_the_history_shows_bounds_and_fills_the_gaps_between_samples(browser, tmp_path):
    [last] = remembered(100, {"main": lambda t: (90 if t == 1.5 else 10) * MIB})
    first = {**snapshot(0, {"main": 10 * MIB}), "start_time": last["start_time"]}
    browser.open(page_of(tmp_path, [first, last]))
    browser.all(".plot")[0].send_keys(Keys.HOME)
    assert browser.legend("pool")["main"] == "10.0 MiB"
    browser.all(".plot")[0].send_keys(Keys.RIGHT)
    assert browser.legend("pool")["main"] == browser.text("#chart-pool .total b") == (
        "10.0 – 90.0 MiB")
    assert "all others" not in browser.legend("pool")


def test_resident_growth_is_named_only_if_live_bytes_do_not_explain_it(browser, tmp_path):
    def record_growth(shape, mappings):
        page = tmp_path / f"{shape} {mappings}.html"

        def has_seen_growth():
            heapledger("record", program.pid, "--html", page, "--duration", 3)
            trends = page_data(page)["timeline"]["trends"]
            return trends["resident" if shape == "leak" else "beyond_live"]["kind"] == "growing"

        with ready(GROWER, shape, mappings=mappings) as program:
            wait_for(has_seen_growth)
        return page

    verdicts = {("mapped", "off"): "Resident memory beyond the live blocks grew",
                ("leak", "on"): "Memory from leak_block",
                ("shrink", "on"): "Nothing was growing",
                ("mapped", "on"): "Memory mapped by map_pages grower.c"}
    with ThreadPoolExecutor(len(verdicts)) as pool:
        pages = list(pool.map(record_growth, *zip(*verdicts)))
    for page, ((shape, _), verdict) in zip(pages, verdicts.items()):
        browser.open(page)
        assert verdict in browser.text("#verdict")
        assert ("beyond" in browser.text("#growth")) == (shape == "mapped")
    [name] = browser.texts("#chart-mapping .name:has(+ .badge)")
    assert browser.text("#flame [aria-pressed=true]") == "Mapped"
    assert name in browser.texts(".flame button")


@pytest.mark.parametrize("flags", [[], ["--tree"]])
def test_mappings_that_grow_only_in_sum_outrank_a_slow_leak(browser, tmp_path, flags):
    pid = trend.killed([*trend.scattered_arenas(), trend.leak(20 * KIB)], 60, tick=0.1)
    heapledger("record", pid, *flags, "--html", tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    assert browser.text("#verdict strong").startswith("Memory mapped outside the heap grew")
    assert "mapped bytes" in browser.text("#growth")


def test_a_stack_never_gains_more_than_it_holds(browser, tmp_path):
    pid = trend.killed([trend.slowing_leak()], 60, stacks="all")
    heapledger("record", pid, "--html", tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    assert re.search("gained 58.0 MiB in .* held 58.0 MiB", browser.text("#verdict"))
    assert set(re.findall(r"\+(\S+) MiB", browser.text("#growth"))) == {"58.0"}


def test_every_view_rounds_a_stacks_error_alike(browser, tmp_path):
    pid = trend.killed([trend.leak(MIB)], 10)
    dump = json.loads(heapledger("report", pid, "--format", "json").stdout)
    for row in dump["tables"]["memory_stacks"]:
        row["current_bytes_error"] = int(0.032 * row["current_number_of_bytes_used"])
    browser.open(page_of(tmp_path, [dump]))
    assert "(±3%)" in browser.text("#verdict")
    (tmp_path / "dump.json").write_text(json.dumps(dump) + "\n")
    assert "(±3%)" in heapledger("explain", tmp_path / "dump.json").stdout
    assert re.search("session_open .* 3%\n", heapledger("report", tmp_path / "dump.json").stdout)


def test_no_estimate_is_shown_above_the_exact_total(browser, tmp_path):
    pid = trend.killed([trend.leak(MIB), trend.spike(100 * MIB, 2, 0.1)], 10)
    dump = json.loads(heapledger("report", pid, "--format", "json").stdout)
    for row in dump["tables"]["memory_stacks"]:
        row["current_number_of_bytes_used"] *= 2
        row["bytes_at_peak"] *= 2
    browser.open(page_of(tmp_path, [dump]))
    assert re.search("held (10.0|9.9.) MiB", browser.text("#verdict"))
    (tmp_path / "dump.json").write_text(json.dumps(dump) + "\n")
    explanation = trend.explain(tmp_path / "dump.json")
    growth, spike = (trend.finding(explanation, kind) for kind in ("growth", "past_spike"))
    assert growth["holders"][0]["bytes"] == explanation["heap_bytes"]
    assert spike["holders"][0]["bytes"] == spike["bytes"]


def test_resident_parts_tell_a_mapping_from_what_malloc_holds_unused(browser, tmp_path):
    page = tmp_path / "page.html"
    with mapper(output="none") as program:
        program.do("blocks", 20_000, 1000)
        program.do("thin", 100, 0)
        program.do("private", 500 * MIB, 60 * MIB)
        heapledger("record", program.pid, "--html", page, "--duration=1ms")
    browser.open(page)
    parts = {row[0]: row[2] for row in browser.rows("#resident tr")}
    assert parts["Mappings"] == "60.0 MiB"
    assert re.fullmatch(r"(≈ )?19\.\d MiB", parts["Heap unused"])
    assert re.search("60.0 MiB is not live heap, but .* mmap", browser.text("#outside"))
    for view, size in ("Mapped", "500 MiB"), ("Mapped and resident", "60.0 MiB"):
        browser.press("#flame", view)
        assert browser.text(".status") == f"{size}, 100%: all"


def test_a_forked_child_opens_at_what_it_inherited(browser, tmp_path):
    page = tmp_path / "page.html"
    with mapper(output="none", stacks="all") as program:
        program.do("blocks", 40, MIB)
        program.do("fork", 0, 0)
        program.do("malloc", 0, 0)
        heapledger("record", program.pid, "--html", page, "--duration=1ms")
    browser.open(page)
    assert "40.0 MiB from before its fork" in browser.text("#ending")
    assert "40.0 MiB" in browser.text("#inherited") and not browser.all("#outside")
    assert browser.text("#flame [aria-pressed=true]") == "Inherited"
    assert any(name.startswith("allocate_blocks") for name in browser.texts(".flame button"))


def test_a_server_behind_a_shell_script_is_covered_by_tree_and_otherwise_missed_aloud(
        browser, tmp_path):
    def record(*flags):
        page = tmp_path / f"{len(flags)}.html"
        heapledger("run", "--html", page, *flags, "--", "sh", "-c", f"{GROWER} brief; true")
        return page

    with ThreadPoolExecutor(2) as pool:
        alone, tree = pool.map(lambda flags: record(*flags), [[], ["--tree"]])
    browser.open(alone)
    assert re.fullmatch(r"This page is about sh alone\. Its children held more: grower \[\d+\] had "
                        r"16\.0 MiB\. Add --tree to cover them\.", browser.text("#left-out"))
    browser.open(tree)
    leak = f"leak_block {line_in_grower('the leak')}"
    assert_blames(browser, f"Memory from {leak}", 4, "MiB/s", 0.25)
    [grower] = browser.texts("#chart-process .name:has(+ .badge)")
    assert f"It grew only in {grower}." in browser.text("#verdict")
    assert browser.text("h1 .name") == "sh" and not browser.all("#left-out")
    assert re.fullmatch(r"Exited with status 0 on .*, holding 16\.0 MiB\.", browser.text("#ending"))
    assert [row[2:5] for row in browser.rows("#tables tbody tr")][0] == [
        "grower", "exited", "16.0 MiB"]
    assert leak in browser.texts(".flame button")
    assert not re.search("NaN|undefined|null", browser.text("main"))


def test_markup_in_the_name_of_a_child_stays_text(browser, tmp_path):
    name, page = "<img src=x>", tmp_path / "page.html"
    (tmp_path / name).symlink_to(HOLDERS)
    with ready("sh", "-c", '"$0" a b c; true', tmp_path / name) as shell:
        for flags, places in ([], ["#left-out"]), (["--tree"], ["#resident", "#tables", "#peak"]):
            heapledger("record", shell.pid, "--html", page, "--duration=1ms", *flags)
            browser.open(page)
            assert all(name in browser.text(place) for place in places) and not browser.all("img")


def test_the_legend_keeps_the_last_rss_of_a_process_that_has_ended(browser, tmp_path):
    page = tmp_path / "page.html"
    with holders("cache") as program, recorder(program, page) as command:
        wait_for(page.exists)
        program.kill()
        assert command.wait(60) == 0
    browser.open(page)
    assert browser.legend("pool")["resident (RSS)"].endswith("MiB")


def test_cleaning_up_at_exit_does_not_hide_the_holder(browser, tmp_path):
    last = snapshot(101, {"cache": 0}, reason="exit")
    last["tables"]["memory_handoffs"] = [
        {"from_pool": "emptied_by_a_reset", "to_pool": "main", "count": 0, "bytes": 0},
        {"from_pool": "cache", "to_pool": "main", "count": 1, "bytes": 100 * MIB}]
    browser.open(page_of(tmp_path, [*(snapshot(t, {"cache": t * MIB}) for t in range(101)), last]))
    assert ["cache", "main", "", "100 MiB"] in browser.rows("#handoffs tr")
    assert "emptied_by_a_reset" not in browser.driver.page_source
    assert "pool cache held the most: 100 MiB" in browser.text("#verdict")
    assert browser.rows("#tables tbody tr")[0][:2] == ["cache", "100 MiB"]
    assert browser.legend("pool")["cache"] == "100 MiB"
    browser.press("#moment", "Last")
    assert browser.rows("#tables tbody tr")[0][:2] == ["cache", "0 B"]


@pytest.mark.parametrize("pools", [{}, {"main": 5}])
def test_a_single_sample_gives_no_verdict(browser, tmp_path, pools):
    browser.open(page_of(tmp_path, [snapshot(0, pools)]))
    assert "One sample cannot tell" in browser.text("#verdict")
    assert "NaN" not in browser.text("main") and "undefined" not in browser.text("main")


def test_the_legend_follows_the_keys_and_hides_a_series(browser, tmp_path):
    browser.open(curves(tmp_path, 10, a=lambda t: (t + 1) * MIB, b=lambda t: KIB))
    browser.all(".plot")[0].send_keys(Keys.HOME, Keys.RIGHT)
    assert browser.legend("pool")["a"] == browser.legend("event")["memory/liba.so"] == "2.00 MiB"
    browser.press("#chart-pool", "a")
    assert len(browser.all("#chart-pool .area")) == 1


def test_dragging_zooms(browser, tmp_path):
    browser.open(curves(tmp_path, 500, hill=lambda t: (300 - abs(t - 300)) * MIB))
    whole = browser.text("#chart-event .plot")
    ActionChains(browser.driver).move_to_element(browser.all(".plot")[0]) \
        .click_and_hold().move_by_offset(-250, 0).release().perform()
    assert "8 min" in whole and "8 min" not in browser.text("#chart-event .plot")
    browser.press("#zoom", "Show the whole")
    assert browser.text("#chart-event .plot") == whole


def test_a_tap_on_the_chart_keeps_its_figures(browser, tmp_path):
    browser.narrow(390)
    browser.open(curves(tmp_path, 10, a=lambda t: (t + 1) * MIB))
    browser.tap(browser.all(".plot")[0], 64)
    assert browser.legend("pool")["a"] == "1.00 MiB"


def test_a_phone_still_shows_whether_growth_went_on(browser, tmp_path):
    browser.narrow(390)
    browser.open(curves(tmp_path, 130, **{"a_cache_with_a_long_name": lambda t: min(t, 50) * MIB,
                                          "leak": lambda t: t * 512 * KIB}))
    shown = {cell.text: cell.rect for cell in browser.all("#growth td")}
    table = browser.all("#growth .scroll")[0].rect
    for text in ("growing", "steady", next(text for text in shown if text.endswith("MiB/min"))):
        assert shown[text]["x"] + shown[text]["width"] <= table["x"] + table["width"] + 1


def test_buttons_that_redraw_themselves_keep_the_focus(browser, tmp_path):
    one = snapshot(0, {f"pool{i}x": MIB for i in range(20)})
    browser.open(page_of(tmp_path, [add_stacks(one, [(["inner", "main"], MIB)])]))
    browser.press("#tables", "Show all")
    assert browser.focused() == "Show fewer"
    browser.press(".flame", "inner")
    assert browser.focused() == "inner server.c:7"


def test_tables_sort_by_value_and_can_be_searched(browser, tmp_path):
    def names():
        return [row[0] for row in browser.rows("#tables tbody tr")]

    browser.open(page_of(tmp_path, [snapshot(0, {"io": 900, "Web": 2 * MIB, "weber": 30 * KIB})]))
    assert names() == ["Web", "weber", "io"]
    browser.press("#tables th", "Live")
    assert names() == ["io", "weber", "Web"]
    browser.press("#tables th", "Pool")
    assert names() == ["io", "Web", "weber"]
    browser.all("#tables input")[0].send_keys(" WEB ")
    assert names() == ["Web", "weber"]


def test_the_flame_graph_has_three_figures_and_ends_at_the_users_frame(browser, tmp_path):
    stacks = [(["xmalloc", "</script><img src=x>", "main"], 3 * MIB), (["main"], MIB)]
    browser.open(page_of(tmp_path, [add_stacks(snapshot(0, {"main": 4 * MIB}), stacks)]))
    for view, size in (("Live", "4.00"), ("At the peak", "8.00"), ("Allocated", "12.0")):
        browser.press("#flame", view)
        assert browser.text(".status") == f"{size} MiB, 100%: all"
    assert browser.texts(".flame button") == [
        "all", "main server.c:7", "</script><img src=x> server.c:7"]


def test_a_page_without_stacks_says_why(browser, tmp_path):
    browser.open(page_of(tmp_path, [snapshot(0, {"main": 5})]))
    assert "older library" in browser.text("#flame")


def test_a_heap_profile_becomes_a_flame_graph(browser, tmp_path):
    page = tmp_path / "page.html"
    heapledger("run", "--profile", "--profile-dir", tmp_path, "--html", page, "--",
               HOLDERS, *"abcdefgh")
    browser.open(page)
    browser.press("#flame", "Newest profile")
    assert browser.texts(".flame button")[0] == "all"
    browser.press(".flame", "hold_memory")
    assert browser.text(".status").endswith("%: hold_memory")
    browser.all("#flame input")[0].send_keys("HOLD_")
    assert browser.texts(".flame .found") == ["hold_memory"]


def test_the_profile_at_exit_does_not_push_out_a_fuller_one(browser, tmp_path):
    def with_profile(second, size, reason="signal"):
        path = tmp_path / f"{second}.heap"
        path.write_text(f"heap_v2/1\n  t*: 1: {size} [0: 0]\n@ 0x10 0x20\n"
                        f"  t*: 1: {size} [0: 0]\n\nMAPPED_LIBRARIES:\n")
        one = snapshot(second, {"main": size}, reason)
        one["tables"]["heap_profiles"] = [{"path": str(path), "time": one["time"]}]
        return one

    browser.open(page_of(tmp_path, [with_profile(0, MIB), with_profile(1, 9 * MIB),
                                    with_profile(2, 2 * MIB), with_profile(3, KIB, "exit")]))
    assert browser.text(".status") == "9.00 MiB, 100%: all"
    browser.press("#flame", "Newest profile, 3 s")
    assert browser.text(".status") == "1.00 KiB, 100%: all"


def test_a_profile_that_is_gone_costs_only_the_flame_graph(browser, tmp_path):
    one = snapshot(0, {"main": 5})
    one["tables"]["heap_profiles"] = [{"path": str(tmp_path / "gone.heap"), "time": one["time"]}]
    browser.open(page_of(tmp_path, [one]))
    assert "gone.heap could not be read" in browser.text("#flame")
    assert browser.legend("pool")["main"] == "5 B"


def test_long_names_do_not_widen_a_narrow_page(browser, tmp_path):
    browser.narrow(360)
    browser.open(page_of(tmp_path, [{**snapshot(t, {"W" * 127: t * MIB}), "command": "W" * 127}
                                    for t in range(50)]))
    assert browser.driver.execute_script("return document.documentElement.scrollWidth") <= 360


def test_the_page_follows_the_colour_scheme(browser, tmp_path):
    browser.open(page_of(tmp_path, [snapshot(0, {"main": 5})]))
    for scheme in ("dark", "light"):
        browser.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})
        ink, paper = (int(browser.all("body")[0].value_of_css_property(name).split(",")[1])
                      for name in ("color", "background-color"))
        assert (ink - paper if scheme == "dark" else paper - ink) > 150
