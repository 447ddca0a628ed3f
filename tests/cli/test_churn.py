"""Who keeps malloc busy: temporary blocks, lifetimes and sizes in `profile` and in a tree."""

import gzip
import re
import subprocess

import pytest

from hoard import folded
from names import HERE, named, running
from support import COMMAND, heapledger, run


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    path = tmp_path_factory.mktemp("built") / "busy"
    run("gcc", "-O2", "-g", HERE / "busy.c", "-o", path)
    return path


def top(pid, figure):
    return heapledger("profile", "top", pid, "--exact", "--figure", figure).stdout


def test_with_every_stack_the_temporaries_are_exact(busy):
    with running(busy) as process:
        text = top(process.pid, "allocated-blocks")
        temporary = {stack[-1]: count for stack, count
                     in folded(process.pid, "--figure=temporary-blocks").items()}
        profile = subprocess.check_output([COMMAND, "profile", "pprof", str(process.pid)])
    assert temporary == {"scratch": 200000, "batch": 200}
    assert b"temporary_objects" in gzip.decompress(profile)
    assert re.search(r"^ *200000 .* 100% +100 B +\d+ [nu]s scratch busy.c:", text, re.M), text
    assert re.search(r"^ *100000 .* 0% +2.93 KiB +\d+ [um]s batch busy.c:", text, re.M), text
    small = re.search(r"^ +64 to +127 +(\d+) +0$", text, re.M)[1]
    assert int(small) == pytest.approx(200000, rel=0.4)


def test_sampled_counts_have_an_error_that_covers_the_truth(busy):
    with running(busy, stacks="16K") as process:
        for figure in "allocated-blocks", "temporary-blocks":
            text = top(process.pid, figure)
            count, error = map(int, re.search(r"^ *(\d+) +\S+% +(\d+) .* scratch ", text,
                                              re.M).groups())
            # About 1,220 samples give a 95% interval of 5.6%. Three of those cannot be chance.
            assert 0.04 < error / 200000 < 0.075 and abs(count - 200000) < 3 * error, text


def test_a_tree_adds_up_temporaries_and_sizes(busy):
    script = f"exec 3<&0; {busy} <&3 | {{ read -r _; exec {busy} <&3; }}"
    with running("sh", "-c", script) as process:
        tables = named(process.pid, "--tree")["tables"]
    [row] = [one for one in tables["memory_stacks"] if one["function"] == "batch"]
    assert (row["count_alloc"], row["count_temporary"]) == (200000, 400)
    assert 0.002 <= row["mean_lifetime_seconds"] < 1
    [size] = [one for one in tables["memory_sizes"] if one["low_bytes"] == 2048]
    assert size["count_alloc"] == pytest.approx(200000, rel=0.2)


@pytest.mark.slow
def test_heaptrack_counts_the_same_temporaries(busy, tmp_path):
    run("heaptrack", "-o", tmp_path / "trace", busy)
    [trace] = tmp_path.glob("trace.*")
    text = run("heaptrack_print", "--print-peaks=0", "--print-allocators=0", trace).stdout
    theirs = {name: int(count) for count, name
              in re.findall(r"^(\d+) temporary allocations of .*\n(scratch|batch)$", text, re.M)}
    with running(busy) as process:
        ours = folded(process.pid, "--figure=temporary-blocks")
    assert {stack[-1]: count for stack, count in ours.items()} == theirs
