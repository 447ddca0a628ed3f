"""`report --tree`: which processes belong to a tree, and how their figures are merged."""

import json
import os
import re
import struct
import time
from collections import Counter

import pytest

from subject import used_part
from mappings import started
from support import heapledger, preloaded, row, total, wait_for
from tree import LIVE, MIB, held, processes, report, stack_sum, states, tree

PARENT_PID_OFFSET, PID_OFFSET = 864, 16


def pool(snapshot, name="red"):
    return row(snapshot, "memory_summary_by_pool", pool=name)


def screen(target, *flags):
    done = heapledger("report", "--tree", target, *flags)
    assert done.stderr == ""
    lines = done.stdout.splitlines()
    assert flags or (len(lines) <= 23 and max(map(len, lines[:-1])) <= 80), done.stdout
    return done.stdout


def loaded(family, **options):
    return family.start(stacks="all", **options).use("load", range(8), MIB, pool="red")


def test_a_tree_has_descendants_that_run_died_or_were_adopted_and_nobody_else(family):
    root, stranger = loaded(family), loaded(family)
    idle, killed, middle = root.fork(), root.fork().touch(), root.fork()
    daemon, spawned = middle.fork().touch(), root.fork("spawn")
    orphan = killed.fork().touch()
    stranger.fork().touch().kill()
    killed.kill()
    middle.exit()
    snapshot = tree(root.pid)
    assert states(snapshot) == {killed.pid: "dead", **{
        one.pid: "running" for one in (root, idle, daemon, spawned, orphan)}}
    rows = processes(snapshot)
    assert [rows[one.pid]["parent_pid"] for one in (root, idle, daemon, orphan)] == [
        os.getpid(), root.pid, middle.pid, killed.pid]
    assert rows[idle.pid][LIVE] is None and rows[idle.pid]["command"] == "family"
    assert rows[idle.pid]["rss_bytes"] > 8 * MIB > rows[idle.pid]["pss_bytes"] > 0
    assert rows[killed.pid]["rss_bytes"] is rows[killed.pid]["pss_bytes"] is None
    assert total(snapshot)["resident_bytes"] == sum(one["pss_bytes"] or 0 for one in rows.values())
    assert states(tree(killed.pid)) == {killed.pid: "dead", orphan.pid: "running"}
    assert states(tree(middle.pid)) == {daemon.pid: "running"}


def test_the_ledgers_are_found_beside_the_roots(family, monkeypatch):
    root = loaded(family)
    worker = root.fork().touch()
    worker.kill()
    monkeypatch.delenv("HEAPLEDGER_DIR")
    assert states(tree(root.pid)) == {root.pid: "running", worker.pid: "dead"}


def renumber(path, old, new):
    """Rewrites a dead ledger as if the process `old` had had the pid `new`."""
    data = bytearray(used_part(path))
    for layout, offset in ("q", PID_OFFSET), ("i", PARENT_PID_OFFSET):
        if struct.unpack_from(layout, data, offset)[0] == old:
            struct.pack_into(layout, data, offset, new)
    for note in re.finditer(rb"(?<=\0)%d(:[0-9: ]*\0)" % old, bytes(data)):
        text = b"%d%s" % (new, note[1])
        data[note.start():note.start() + len(text)] = text
    with path.open("r+b") as file:
        file.write(data)


@pytest.mark.parametrize("successor_dies", [False, True])
@pytest.mark.parametrize("verb", ["fork", "spawn"])
def test_a_pid_that_is_used_again_does_not_get_the_earlier_children(
        family, ledger_dir, verb, successor_dies):
    earlier = loaded(family)
    child = earlier.fork(verb).touch()
    child.kill()
    earlier.kill()
    time.sleep(0.03)  # Start times are known to a hundredth of a second.
    later = loaded(family)
    own = later.fork(verb).touch()
    if successor_dies:
        later.kill()
    for process in earlier, child:
        renumber(ledger_dir / f"{process.pid}.ledger", earlier.pid, later.pid)
    assert total(report(child.pid))["parent_pid"] == later.pid
    assert set(processes(tree(ledger_dir / f"{later.pid}.ledger"))) == {later.pid, own.pid}
    assert states(tree(ledger_dir / f"{earlier.pid}.ledger")) == {
        later.pid: "dead", child.pid: "dead"}


def test_ledgers_that_name_each_other_as_parent_make_no_endless_tree(family, ledger_dir):
    parent = loaded(family)
    child = parent.fork().touch()
    child.kill()
    parent.kill()
    renumber(ledger_dir / f"{parent.pid}.ledger", os.getpid(), child.pid)
    assert child.pid in processes(tree(child.pid))
    assert parent.pid in processes(tree(parent.pid))


def test_an_inherited_block_counts_once_whoever_still_holds_it(family):
    root = loaded(family)
    first, second = (root.fork().use("cache", range(10, 11), MIB, pool="red") for _ in range(2))
    grandchild = first.fork().touch()

    def check(own, inherited):
        snapshot = tree(root.pid)
        assert (pool(snapshot)[LIVE], pool(snapshot)["inherited_bytes"]) == (own * MIB,
                                                                             inherited * MIB)
        assert 0 <= held(total(snapshot)) - (own + inherited) * MIB < 10_000
        assert sum(stack_sum(snapshot, function, column) for column in (LIVE, "inherited_bytes")
                   for function in ("load_block", "cache_block")) == (own + inherited) * MIB

    check(10, 0)
    root.use("free", range(3))
    check(7, 3)
    root.kill()
    check(2, 8)
    first.exit()
    check(1, 9)
    grandchild.exit()
    second.use("free", range(6))
    check(1, 2)


def test_children_of_a_parent_that_left_no_ledger_share_what_they_inherited(family):
    root = loaded(family)
    workers = [root.fork().touch() for _ in range(3)]
    root.exit()
    for target in root.pid, "family":
        snapshot = tree(target)
        assert set(processes(snapshot)) == {worker.pid for worker in workers}
        assert held(pool(snapshot)) == 8 * MIB


def test_programs_that_loaded_the_same_data_each_count_and_share_a_stack(family):
    root = loaded(family)
    other = root.fork("spawn").use("load", range(8), MIB, pool="red")
    other.fork().touch()
    other.kill()
    snapshot = tree(root.pid)
    stack = row(snapshot, "memory_stacks", function="load_block", pool="red")
    assert (stack[LIVE], stack["inherited_bytes"], stack["count_alloc"]) == (8 * MIB, 8 * MIB, 16)
    assert row(tree(root.pid), "memory_stacks", function="load_block", pool="red") == stack


def test_an_inherited_mapping_counts_once(family):
    root = family.start()
    root.order("main", "map", size=4 * MIB)
    workers = [root.fork().touch() for _ in range(3)]
    workers[0].order("main", "map", size=MIB)
    for step in lambda: None, root.kill:
        step()
        snapshot = tree(root.pid)
        assert [one["mapped_bytes"] for one in snapshot["tables"]["memory_mappings"]] == [5 * MIB]
        assert total(snapshot)["mapped_bytes"] == 5 * MIB
    assert re.search(r"^  map_pages family.c:.* 5.00 MiB", screen(root.pid), re.M)


def test_peaks_are_not_added_up_and_the_dead_hold_nothing(family):
    root = family.start(stacks="all")
    for size in 5 * MIB, 7 * MIB, 6 * MIB:
        root.fork().use("load", range(1), size, pool="red").use("free", range(1))
    killed = root.fork().use("cache", range(1), 3 * MIB, pool="red")
    killed.kill()
    snapshot = tree(root.pid)
    assert (pool(snapshot)["high_number_of_bytes_used"], pool(snapshot)[LIVE]) == (7 * MIB, 0)
    assert stack_sum(snapshot, "load_block", "bytes_at_peak") == 7 * MIB
    assert stack_sum(snapshot, "cache_block", LIVE) == 0
    dead = processes(snapshot)[killed.pid]
    assert (dead[LIVE], dead["in_total"]) == (3 * MIB, 0)


def test_a_service_that_was_killed_is_found_by_name_with_what_it_held(family):
    root = loaded(family)
    workers = [root.fork().use("cache", range(10, 11), MIB, pool="red") for _ in range(2)]
    for process in root, *workers:
        process.kill()
    snapshot = tree("family")
    assert (snapshot["pid"], snapshot["reason"], held(pool(snapshot))) == (root.pid, "dead",
                                                                           10 * MIB)
    assert "10.0 MiB live when they died" in screen("family")


def test_a_worker_that_died_long_before_the_rest_is_not_added_to_them(family, tmp_path):
    root = loaded(family)
    workers = [root.fork().use("cache", range(10, 11), size * MIB, pool="red") for size in (5, 1)]
    for process in root, *workers:
        process.kill()
    snapshots = [report(process.pid) for process in (root, *workers)]
    for hour, snapshot in enumerate(snapshots[:2]):
        snapshot["start_time"] = f"2020-01-01T0{hour}:00:00.000Z"
        total(snapshot)["last_active_time"] = snapshot["start_time"]
    dump = tmp_path / "dump.json"
    dump.write_text("".join(json.dumps(one) + "\n" for one in snapshots))
    assert held(pool(tree(dump))) == pool(tree(dump))["high_number_of_bytes_used"] == 9 * MIB
    assert "9.00 MiB live in the last 2 to die" in screen(dump)


def test_a_name_of_two_services_is_refused_with_their_pids(family):
    roots = loaded(family), loaded(family)
    complaint = heapledger("report", "--tree", "family", status=1).stderr
    assert all(str(root.pid) in complaint for root in roots)


def test_a_child_that_does_not_know_its_inheritance_is_pointed_out(family):
    root = loaded(family)
    root.fork("_Fork").touch()
    assert any("do not know what they inherited" in text for text in tree(root.pid)["warnings"])


def test_many_workers_fit_one_screen_and_the_large_one_has_its_own_line(family):
    root = loaded(family)
    workers = [root.fork().use("cache", range(10, 11), 100 * 1024) for _ in range(30)]
    workers[7].use("cache", range(11, 12), 20 * MIB)
    workers[8].kill()
    text = screen(root.pid)
    assert "30 running, 1 dead" in text
    assert re.search(r"^ *28 x family +running 2.73 MiB +8.0\d MiB +100 KiB", text, re.M), text
    assert re.search(rf"^ *{workers[7].pid} family +running 20.1 MiB", text, re.M)
    assert re.search(rf"^ *{workers[8].pid} family +dead ", text, re.M)
    assert re.search(r"^  load_block family.c:\d+ < use_heap +red +8.00 MiB", text, re.M)
    assert text.endswith(f"heapledger report --tree {root.pid} --all\n")
    everything = screen(root.pid, "--all")
    assert all(f"{worker.pid} family" in everything for worker in workers)


@pytest.mark.slow
@pytest.mark.parametrize("leaking", [1, 3])
def test_growth_is_traced_to_one_worker_or_to_all(family, leaking):
    root = family.start(stacks="all")
    workers = [root.fork().touch() for _ in range(3)]
    for worker in workers[:leaking]:
        worker.order("none", "leak", size=20_000)
    where = f"in process {workers[0].pid}" if leaking == 1 else "over 3 processes"
    wait_for(lambda: time.sleep(0.5) or re.search(
        rf"growing leak_blocks family.c:\d+ by [^,]+ a second[^,]*, {where}",
        " ".join(screen(root.pid).split())))
    wait_for(lambda: {pid for pid, one in processes(tree(root.pid)).items()
                      if one["trend"] == "growing"} == {one.pid for one in workers[:leaking]})


def test_a_dump_of_several_processes_gives_the_same_tree(family, tmp_path):
    root = loaded(family)
    workers = [root.fork().use("cache", range(10, 11), MIB, pool="red") for _ in range(2)]
    early = report(root.pid)
    root.use("free", range(3))
    dump = tmp_path / "dump.json"
    dump.write_text("".join(json.dumps(one) + "\n" for one in (
        early, *(report(process.pid) for process in (*workers, root)))))
    live, saved = tree(root.pid), tree(dump)
    assert states(saved) == states(live)
    for table in "memory_summary_by_pool", "memory_stacks", "memory_stack_frames":
        assert saved["tables"][table] == live["tables"][table]


def test_a_saved_tree_reads_back(family, tmp_path):
    root = loaded(family)
    root.fork().touch()
    snapshot, saved = tree(root.pid), tmp_path / "tree.json"
    saved.write_text(json.dumps(snapshot))
    assert tree(saved)["tables"] == snapshot["tables"]
    assert "2 running" in screen(saved) == heapledger("report", saved).stdout


def test_dumps_at_exit_are_not_added_up(family, tmp_path):
    root = loaded(family, output=tmp_path / "dump.json")
    root.fork().use("cache", range(10, 11), 5 * MIB, pool="red").exit()
    root.exit()
    snapshot = tree(tmp_path / "dump.json")
    assert list(states(snapshot).values()) == ["exited", "exited"]
    assert (held(pool(snapshot)), pool(snapshot)["high_number_of_bytes_used"]) == (8 * MIB,) * 2
    assert "in the last to exit" in screen(tmp_path / "dump.json")


def test_a_damaged_ledger_of_a_worker_is_named_and_passed_over(family, ledger_dir):
    root = loaded(family)
    worker = root.fork().touch()
    worker.kill()
    os.truncate(ledger_dir / f"{worker.pid}.ledger", 1000)
    done = heapledger("report", "--tree", root.pid)
    assert f"{worker.pid}.ledger" in done.stderr and "1 running\n" in done.stdout


def test_a_pid_without_any_ledger_is_refused():
    assert "has no ledger" in heapledger("report", "--tree", os.getpid(), status=1).stderr


def test_an_idle_process_gets_its_resident_parts_and_no_complaint(family):
    done = heapledger("report", "--format=json", loaded(family).pid)
    snapshot = json.loads(done.stdout)
    assert done.stderr == ""
    assert row(snapshot, "memory_resident", part="heap blocks")["bytes"] >= 7 * MIB


def test_only_sample_asks_glibc_about_a_heap_of_many_blocks(family):
    root = family.start().use("load", range(60_000), 24).use("free", range(50_000))
    root.order("none", "leak", size=8)

    def allocated(*flags):
        return report(root.pid, *flags)["tables"]["malloc_stats_summary"][0]["allocated"]

    assert allocated() is None
    assert wait_for(lambda: allocated("--sample")) > 10_000 * 24
    heapledger("report", "--sample", "--no-sample", root.pid, status=2)


def test_a_daemons_inherited_stacks_are_marked_as_estimates_and_blocks_are_its_own(family):
    parent = family.start().use("load", range(8), MIB, pool="red")
    daemon = parent.fork().use("cache", range(10, 13), MIB, pool="red")
    parent.exit()
    text = screen(daemon.pid)
    assert re.search(r"^  load_block .* ~[\d.]+ MiB$", text, re.M), text
    assert re.search(r"^  red \(0\) +3.00 MiB +3.00 MiB +3 +8.00 MiB$", text, re.M), text


def test_a_gap_follows_the_processes_even_without_stacks(family):
    assert "\n\nPOOL " in screen(family.start(stacks="off").use("load", range(8), MIB).pid)


def test_the_name_of_a_tree_points_to_the_flag_whether_it_runs_or_is_dead(family):
    root = loaded(family)
    worker = root.fork().touch()
    assert "--tree takes them together in explain" in heapledger("explain", "family").stderr
    worker.kill()
    root.kill()
    assert "--tree takes them together in explain" in heapledger("explain", "family").stderr


def test_a_process_is_shown_by_its_title_before_and_after_its_death():
    script = """$| = 1; $0 = "pool: worker 7"; my @kept;
                for (1 .. 30) { push @kept, "x" x 1e6; select undef, undef, undef, 0.05 }
                print "ready\\n"; <STDIN>"""
    with started("perl", "-e", script, env=preloaded(output="none")) as program:
        program.until_ready()
        running = screen(program.pid)
    for text in running, screen(program.pid):
        assert re.search(rf"^ *{program.pid} pool: worker 7 ", text, re.M), text
    assert processes(tree(program.pid))[program.pid]["title"] == "pool: worker 7"


def test_plain_arguments_are_no_title():
    with started("sh", "-c", "echo ready; read a secret", env=preloaded(output="none")) as program:
        program.until_ready()
        assert processes(tree(program.pid))[program.pid]["title"] is None


def test_sizes_of_blocks_are_added_over_the_processes(family):
    root = family.start(stacks="all").use("load", range(3), 100_000)
    child = root.fork().use("cache", range(10, 15), 100_000).use("cache", range(20, 22), MIB + 1)

    def blocks(*snapshots):
        counts = Counter()
        for one in (one for snapshot in snapshots for one in snapshot["tables"]["memory_sizes"]):
            counts.update({(one["low_bytes"], name): one[name]
                           for name in ("count_alloc", "current_count_used")})
        return counts

    merged = tree(root.pid)
    assert blocks(merged) == blocks(report(root.pid), report(child.pid)) != blocks(report(root.pid))
    lows = [one["low_bytes"] for one in merged["tables"]["memory_sizes"]]
    assert lows == sorted(set(lows))
