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
from scan import Program, marked_lines
from subject import SUBJECT, paused, resume
from support import COMMAND, heapledger, wait_for
from tracing import Server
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
    assert browser.texts(".problem .charged")[0] == subject
    text = browser.texts(".problem li .note")[0]
    found = re.search(rf"growing by (\S+) {unit}", text)
    assert found and float(found[1]) == pytest.approx(rate, rel=tolerance), text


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
    for place in ("h1", "#warnings", "#verdict", "#charts"):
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
    assert browser.text("#state") == "Exited with status 0"
    assert browser.legend("pool").items() >= {"small": "1.00 MiB", "large": "2.00 MiB"}.items()
    assert browser.legend("event")["memory/holders"] == "3.00 MiB"
    assert ["large", "main", "", "4.00 KiB"] in browser.rows("#handoffs tr")
    assert browser.rows("#tables tbody tr")[0][:3] == ["large", "2.00 MiB", "1"]
    assert [row[0] for row in browser.rows("#resident tr")] == [
        "Heap blocks", "Heap unused", "Mappings", "Thread stacks", "Files", "heapledger", "Other"]


@pytest.mark.parametrize("name, state, is_alarm", [("KILL", "Killed by SIGKILL", True),
                                                   ("TERM", "Stopped by SIGTERM", False)])
def test_the_page_leads_with_the_signal_and_a_normal_stop_is_no_alarm(browser, tmp_path, name,
                                                                      state, is_alarm):
    page = tmp_path / "page.html"
    heapledger("run", "--html", page, "--", "sh", "-c", f"kill -{name} $$",
               status=128 + getattr(signal, f"SIG{name}"))
    browser.open(page)
    assert (browser.text("#state"), bool(browser.all(".alarm"))) == (state, is_alarm)


@pytest.mark.parametrize("ending", ["Died", "Called exec"])
def test_a_recorder_that_saw_the_end_tells_a_death_from_an_exec(browser, tmp_path, ending):
    page = tmp_path / "page.html"
    with paused("pause", "exec", SUBJECT, "pause") as program, recorder(program, page) as command:
        program.kill() if ending == "Died" else resume(program)
        assert command.wait(60) == 0
    browser.open(page)
    assert browser.text("#state") == ending


def test_the_time_of_a_death_is_not_the_time_when_it_was_read(browser, tmp_path):
    [one] = remembered(90, {"main": lambda t: MIB})
    browser.open(page_of(tmp_path, [one]))
    assert "died at or after 2026-01-31 12:01:30 UTC" in browser.text("#ending")
    assert browser.text("#chart-pool .total span") == "live at 1 min 30 s"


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
    assert_blames(browser, "cache", 600, "KiB a minute")


def test_a_small_leaking_pool_among_36_has_a_series(browser, tmp_path, life):
    crowd = {f"pool{i}x": lambda t: 2 * MIB for i in range(36)}
    browser.open(page_of(tmp_path, life(15, {**crowd, "leak": lambda t: t * 100 * KIB}, 0.25)))
    assert_blames(browser, "leak", 100, "KiB a second")
    assert browser.texts("#chart-pool .name:has(+ .badge)") == ["leak"]
    assert browser.legend("pool")["all others"].endswith("58.0 MiB")


def test_a_leak_comes_before_a_larger_cache_that_has_filled(browser, tmp_path, life):
    browser.open(page_of(tmp_path, life(130, {"cache": lambda t: min(t, 50) * 4 * MIB,
                                              "leak": lambda t: t * 512 * KIB})))
    assert_blames(browser, "leak", 512, "KiB a second")
    assert browser.texts("#chart-pool .name:has(+ .badge)") == ["leak"]


def test_a_leak_that_began_just_before_the_kill_is_named(browser, tmp_path, life):
    browser.open(page_of(tmp_path, life(19.5, {"late": lambda t: (5 + max(t - 15, 0) * 20) * MIB},
                                        0.1)))
    assert_blames(browser, "late", 20, "MiB a second")


def test_a_spike_in_the_middle_of_a_run_is_neither_growth_nor_a_clean_up(browser, tmp_path, life):
    snapshots = life(12, {"spike": lambda t: (1 + t * 50 * (t < 2.8)) * MIB}, 0.1)
    snapshots[-1]["reason"] = "exit"
    if life is remembered:
        snapshots[-1]["time"] = snapshots[-1]["tables"]["memory_history"][-1]["end_time"]
    browser.open(page_of(tmp_path, snapshots))
    assert browser.all(".finding")[0].get_attribute("data-kind") == "steady"
    assert not browser.all(".badge, .problem") and "freed" not in browser.text("#verdict")


def test_a_program_that_frees_everything_shows_its_peak_by_pool_and_line(browser, tmp_path):
    page, spike = tmp_path / "page.html", f"burst {line_in_grower('the spike')}"
    heapledger("run", "--html", page, "--", GROWER, "spike")
    browser.open(page)
    assert spike in browser.texts(".charged")
    assert browser.text("#flame [aria-pressed=true]") == "At the peak"
    for view in ("At the peak", "Allocated"):
        browser.press("#flame", view)
        browser.press(".flame", spike)
        assert browser.text(".status") == f"200 MiB, 96%: {spike}"


def test_the_page_of_a_killed_program_has_its_curves_and_the_leaking_line(browser, tmp_path):
    page, leak = tmp_path / "page.html", f"leak_block {line_in_grower('the leak')}"
    with ready(GROWER, "leak") as program:
        time.sleep(4)
    killed = time.time()
    time.sleep(1.5)
    heapledger("record", program.pid, "--html", page)
    browser.open(page)
    assert_blames(browser, leak, 4, "MiB a second", 0.25)
    assert browser.texts("#chart-stack .name:has(+ .badge)") == [leak]
    assert len(browser.all("#chart-stack .area")[-1].get_attribute("points").split()) > 20
    assert leak in browser.texts(".flame button")
    assert page_data(page)["time_ms"][-1] / 1000 <= killed


def test_a_spike_within_an_epoch_is_not_put_down_to_all_others(browser, tmp_path):
    def size(t):
        return (90 if t == 1.5 else 10) * MIB

    [last] = remembered(3, {"main": size})
    between = {**snapshot(1.5, {"main": size(1.5)}), "start_time": last["start_time"]}
    history = add_stacks(last, [(["load"], 10 * MIB)])["tables"]["memory_history"]
    history += [{**row, "scope": "stack", "stack_id": 1} for row in history[:3]]
    browser.open(page_of(tmp_path, [between, last]))
    assert list(browser.legend("stack")) == ["load server.c:7"]


def test_the_history_shows_its_bounds(browser, tmp_path):
    [last] = remembered(100, {"main": lambda t: (90 if t == 1.5 else 10) * MIB})
    first = {**snapshot(0, {"main": 10 * MIB}), "start_time": last["start_time"]}
    browser.open(page_of(tmp_path, [first, last]))
    browser.all(".plot")[0].send_keys(Keys.HOME)
    assert browser.legend("pool")["main"] == "10.0 MiB"
    browser.all(".plot")[0].send_keys(Keys.RIGHT)
    assert browser.legend("pool")["main"] == browser.text("#chart-pool .total b") == (
        "10.0 – 90.0 MiB")
    assert "all others" not in browser.legend("pool")


def test_a_leak_of_mappings_has_its_chart_and_opens_its_flame_graph(browser, tmp_path):
    with ready(GROWER, "mapped") as program:
        heapledger("record", program.pid, "--html", tmp_path / "page.html", "--duration", 4)
    browser.open(tmp_path / "page.html")
    [name] = browser.texts("#chart-mapping .name:has(+ .badge)")
    assert name.startswith("map_pages grower.c") and browser.texts(".problem .charged") == [name]
    assert browser.text("#flame [aria-pressed=true]") == "Mapped"
    assert name in browser.texts(".flame button")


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
    assert re.fullmatch("≈ (10.0|9.9.) MiB", browser.texts("#chart-stack .value")[0])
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
    assert "mmap" in browser.text("[data-kind=outside_heap]")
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
    assert "40.0 MiB" in browser.text("[data-kind=inherited]") and not browser.all(".problem")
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
    assert_blames(browser, leak, 4, "MiB a second", 0.25)
    [grower] = browser.texts("#chart-process .name:has(+ .badge)")
    assert browser.text("#member").startswith(grower)
    assert browser.text("h1 .name") == "sh" and not browser.all("#left-out")
    assert browser.text("#state") == "Exited with status 0"
    assert [row[2:5] for row in browser.rows("#tables tbody tr")][0] == [
        "grower", "exited", "16.0 MiB"]
    assert leak in browser.texts(".flame button")
    assert not re.search("NaN|undefined|null", browser.text("main"))


def test_markup_in_the_name_of_a_child_stays_text(browser, tmp_path):
    name, page = "<img src=x>", tmp_path / "page.html"
    (tmp_path / name).symlink_to(HOLDERS)
    with ready("sh", "-c", '"$0" a b c; true', tmp_path / name) as shell:
        for flags, places in ([], ["#left-out"]), (["--tree"], ["#resident", "#tables", "#charts"]):
            heapledger("record", shell.pid, "--html", page, "--duration=1ms", *flags)
            browser.open(page)
            assert all(name in browser.text(place) for place in places) and not browser.all("img")


def test_cleaning_up_at_exit_does_not_hide_the_holder(browser, tmp_path):
    last = snapshot(101, {"cache": 0}, reason="exit")
    last["tables"]["memory_handoffs"] = [
        {"from_pool": "emptied_by_a_reset", "to_pool": "main", "count": 0, "bytes": 0},
        {"from_pool": "cache", "to_pool": "main", "count": 1, "bytes": 100 * MIB}]
    browser.open(page_of(tmp_path, [*(snapshot(t, {"cache": t * MIB}) for t in range(101)), last]))
    assert ["cache", "main", "", "100 MiB"] in browser.rows("#handoffs tr")
    assert "emptied_by_a_reset" not in browser.driver.page_source
    assert browser.legend("pool")["cache"] == "99.0 – 100 MiB"


@pytest.mark.parametrize("pools", [{}, {"main": 5}])
def test_a_single_sample_gives_no_verdict(browser, tmp_path, pools):
    browser.open(page_of(tmp_path, [snapshot(0, pools)]))
    assert browser.all("[data-kind=no_history]")
    assert "NaN" not in browser.text("main") and "undefined" not in browser.text("main")


def test_the_legend_follows_the_keys_and_hides_a_series(browser, tmp_path):
    browser.open(curves(tmp_path, 10, a=lambda t: (t + 1) * MIB, b=lambda t: KIB))
    browser.all(".plot")[0].send_keys(Keys.HOME, Keys.RIGHT)
    assert browser.legend("pool")["a"] == "2.00 – 3.00 MiB"
    assert browser.legend("event")["memory/liba.so"] == "2.00 – 3.00 MiB"
    browser.press("#chart-pool", "a")
    assert len(browser.all("#chart-pool .area")) == 1


def test_dragging_zooms(browser, tmp_path):
    browser.open(curves(tmp_path, 500, hill=lambda t: (300 - abs(t - 300)) * MIB, b=lambda t: 1))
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
    assert browser.legend("pool")["a"] == "1.00 – 2.00 MiB"


def test_a_phone_shows_the_whole_title_and_each_file_and_line(browser, tmp_path):
    page = tmp_path / "page.html"
    pid = trend.killed([trend.leak(MIB)], 10)
    heapledger("record", "--tree", pid, "--html", page)
    browser.narrow(390)
    browser.open(page)
    assert browser.all("#chart-stack .badge") and browser.all("h1 .name")[0].rect["width"] > 50
    assert browser.driver.execute_script(
        "return [...document.querySelectorAll('h1 .name, .frames .name, .legend .name')]"
        ".filter(one => one.scrollWidth > one.clientWidth + 1 && one.clientWidth"
        " || one.getBoundingClientRect().right > 390).map(one => one.textContent)") == []


def test_a_search_reaches_a_function_that_is_too_narrow_to_be_drawn(browser, tmp_path):
    stacks = [(["churn", "main"], 5000 * MIB), (["log_request", "handle", "main"], MIB)]
    browser.open(page_of(tmp_path, [add_stacks(snapshot(0, {"main": 5001 * MIB}), stacks)]))
    assert "log_request server.c:7" not in browser.texts(".flame button")
    browser.all("#flame input")[0].send_keys("log_")
    browser.press(".results", "1.00 MiB: log_request")
    assert browser.texts(".flame button")[-2:] == ["handle server.c:7", "log_request server.c:7"]


def test_a_scan_shows_what_is_lost_and_its_holders_open_as_a_tree(browser, tmp_path):
    def holder(number, parent, name, retained):
        return {"holder_id": number, "parent_id": parent, "kind": "blocks" if parent else "global",
                "name": name, "type": parent and "<b>Node", "count": 7, "bytes": 0,
                "retained_count": 7, "retained_bytes": retained}

    one = snapshot(0, {"main": 13 * MIB})
    one["tables"].update(
        memory_scan=[{"time": one["time"], "found_count": 9, "found_bytes": 13 * MIB,
                      "expected_count": 9, "expected_bytes": 13 * MIB, "lost_count": 2,
                      "lost_bytes": MIB, "complete": 1, "pause_seconds": 0.002,
                      "suppressed_count": 0, "suppressed_bytes": 0}],
        memory_leaks=[{"kind": "cycle", "type": "Session", "function": "open", "file": "/a/s.cc",
                       "line": 88, "count": 1, "bytes": MIB // 2, "estimated": 0, "pool": pool,
                       "trend": "growing", "growth_bytes_per_second": KIB} for pool in "ab"],
        memory_holders=[holder(1, None, "registry", 8 * MIB), holder(2, 1, "pending", 8 * MIB),
                        holder(3, None, "cache", 4 * MIB), holder(4, 3, "entries", 4 * MIB)])
    browser.open(page_of(tmp_path, [one]))
    assert "1.00 MiBopen s.cc:88 2 blocks of Session, cycle ≈ +2.00 KiB" in browser.text("#leaks")

    def shown():
        return [row.text.split("\n")[-1] for row in browser.all("#holders .holder") if row.text]

    assert shown() == ["registry global", "pending: 7 blocks of <b>Node", "cache global"]
    browser.all("#holders summary")[1].click()
    assert shown()[-1] == "entries: 7 blocks of <b>Node"


def test_the_dump_of_a_real_scan_has_its_leaks_and_holders(browser, tmp_path):
    dump, page, lines = tmp_path / "scan", tmp_path / "page.html", marked_lines("containers.cc")
    with Program("containers", stacks="all") as program:
        program.serve(5000)
        dump.write_text(heapledger("leaks", "--format=json", program.pid).stdout)
    heapledger("record", dump, "--html", page)
    browser.open(page)
    leaks, holders = browser.text("#leaks"), browser.text("#holders .holder")
    # Stale pointers hold a few of the 500 and the 250 lost blocks.
    assert re.search(rf"29\d KiBparse_header containers.cc:{lines['dropped']} (49\d|500) ", leaks)
    assert re.search(rf"containers.cc:{lines['session']} (24\d|250) blocks of Session, cycle",
                     leaks)
    assert re.search(rf"^171 KiBregistry.pending global.*containers.cc:{lines['registry']}.*\n"
                     r"171 KiB200 blocks of map<long int, std::string> node", holders, re.M)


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


def test_temporaries_lifetimes_and_sizes_are_shown(browser, tmp_path):
    page = tmp_path / "page.html"
    heapledger("run", "--stacks=all", "--html", page, "--", GROWER, "stacks", input="")
    browser.open(page)
    browser.press("#tables", "Lines")
    [titles, *rows] = browser.rows("#tables tr")
    [row] = [dict(zip(titles, row)) for row in rows if row[0].startswith("branch ")]
    assert row["Allocations"] == row["Temporary"] == "4,096" and row["Mean lifetime"].endswith("s")
    assert ["512 B – 1023 B", "", "4,096", "", "0"] in browser.rows("#sizes tr")
    browser.press("#flame", "Temporary")
    assert browser.text(".status").startswith("4,096 blocks")


def test_light_mode_shows_no_figure_of_the_heap_as_exact(browser, tmp_path):
    with ready(HOLDERS, "small", "large", mode="light") as program:
        heapledger("record", program.pid, "--html", tmp_path / "page.html", "--duration=1ms")
    browser.open(tmp_path / "page.html")
    live, peak = browser.texts("#figures dd")[:2]
    assert re.match(r"≈ \S+ MiB± \d", live) and re.match(r"≈ \S+ MiB.*± \d", peak)
    assert browser.legend("pool")["large"].startswith("≈ ")
    assert all(row[1].startswith("≈ ") for row in browser.rows("#tables tbody tr"))
    assert "light mode" in browser.text("#warnings")


def test_the_page_of_an_attached_process_says_since_attach(browser, tmp_path):
    with Server() as server:
        heapledger("attach", server.pid)
        server.ask("leak")
        heapledger("record", server.pid, "--html", tmp_path / "page.html", "--duration=1ms")
    browser.open(tmp_path / "page.html")
    assert browser.texts("#figures dt")[0] == "Live, since attach"
    assert re.search(r"allocated since attach, on .*\d:\d\d", browser.text("#warnings"))


def test_pythons_objects_have_the_first_chart_when_they_grow(browser, tmp_path):
    page, script = tmp_path / "page.html", tmp_path / "app.py"
    script.write_text("import os, time\n"
                      "seen = []\n"
                      "for step in range(200):\n"
                      "    seen.append([str(i) for i in range(2000)])\n"
                      "    time.sleep(0.02)\n"
                      "os.kill(os.getpid(), 9)\n")
    heapledger("run", "--html", page, "--", "/usr/bin/python3", script, status=128 + signal.SIGKILL)
    browser.open(page)
    assert browser.all(".chart")[0].get_attribute("id") == "chart-object"
    [line, *_] = browser.texts("#chart-object .name:has(+ .badge)")
    assert line.endswith(" app.py:4") and line in browser.texts(".flame button")
    size = re.search(r"about (\S+ MiB) of Python's objects", browser.text("#ending"))[1]
    assert f"Python's objects≈ {size}" in browser.text("#figures")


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
    assert browser.text(".status").split()[-2] == "hold_memory"
    browser.all("#flame input")[0].send_keys("HOLD_")
    assert browser.text(".flame .found").startswith("hold_memory holders.c:")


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
    browser.press("#flame", "Fullest profile")
    assert browser.text(".status") == "9.00 MiB, 100%: all"
    browser.press("#flame", "Newest profile")
    assert browser.text(".status") == "1.00 KiB, 100%: all"


def test_a_profile_that_is_gone_costs_only_the_flame_graph(browser, tmp_path):
    one = snapshot(0, {"main": 5})
    one["tables"]["heap_profiles"] = [{"path": str(tmp_path / "gone.heap"), "time": one["time"]}]
    browser.open(page_of(tmp_path, [one]))
    assert "gone.heap: it could not be read" in browser.text("#flame")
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
