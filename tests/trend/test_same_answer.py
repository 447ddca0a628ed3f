"""The page and top give the answer of explain."""

import re

import pytest
from page import page_data
from support import heapledger
from trend import KIB, MIB, cache, explain, killed, leak, scattered_arenas, slowing_leak, spike

SERVERS = {
    "a leak": ([leak(MIB)], 10),
    "a leak beside a cache": ([leak(200 * KIB), cache(30 * MIB, 2)], 30),
    "a leak in several pools": ([leak(MIB, pool=pool) for pool in "abc"], 10),
    "a leak that slows": ([slowing_leak()], 60),
    "a full cache": ([cache(30 * MIB, 2)], 20),
    "a past spike": ([cache(8 * MIB, 1), spike(100 * MIB, 4, 0.5)], 20),
    "a final spike": ([cache(8 * MIB, 1), spike(100 * MIB, 19.5, 9)], 20),
    "mappings beside a slow leak": ([*scattered_arenas(), leak(20 * KIB)], 60),
    "a short life": ([leak(MIB)], 1),
}


@pytest.fixture(params=SERVERS)
def pid(request):
    parts, seconds = SERVERS[request.param]
    return killed(parts, seconds, tick=0.1)


@pytest.mark.parametrize("flags", [[], ["--tree"]])
def test_the_page_has_the_findings_of_explain(pid, flags, tmp_path):
    def without_frames(verdict):
        return [{**one, "next_command": None, "holders": [{**row, "frames": None}
                                                          for row in one["holders"]]}
                for one in verdict["findings"]]

    heapledger("record", pid, *flags, "--html", tmp_path / "page.html")
    data, explanation = page_data(tmp_path / "page.html"), explain(pid, *flags)
    assert without_frames(data["verdict"]) == without_frames(explanation)
    assert data["verdict"]["text"] == explanation["text"]
    named = {row["label"] for one in explanation["findings"] if one["problem"]
             for row in one["holders"]}
    marked = {layer["name"] for chart in data["charts"] if chart["scope"] != "process"
              for layer in chart["layers"] if layer["is_growing"]}
    assert marked == named


def test_top_has_the_headline_of_explain(pid, terminal):
    answer = explain(pid)["findings"][0]
    terminal.start(pid)
    terminal.expect("q quit")
    screen = " ".join(terminal.screen().split())
    if answer["problem"]:
        assert f"{answer['label']} {answer['headline']}" in screen
    else:
        assert not re.search(r"grew|growing", screen)
