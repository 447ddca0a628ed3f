"""What `heapledger leaks` says of a C++ server, and what the other views make of its scan."""

import json
import os
import re
import signal
import time

import pytest

from scan import ALLOCATORS, Program, check_sums, marked_lines, roots, scan
from subject import report
from support import BUILD, COMMAND, heapledger, run, total, wait_for
from tracing import IN_PID_NAMESPACE, children, is_left_alone

REQUESTS = 20_000
REQUESTS_PER_SECOND = 2000  # in three_leaks.cc
LINES = marked_lines("containers.cc")


def served(requests=REQUESTS, **options):
    program = Program("containers", **options)
    program.serve(requests)
    return program


def root(tables, name):
    found, = [one for one in roots(tables) if one["name"] == name]
    return found


def below(tables, parent):
    return [one for one in tables["memory_holders"] if one["parent_id"] == parent["holder_id"]]


def lost_at(tables, word, kind, lines=LINES):
    return sum(one["count"] for one in tables["memory_leaks"]
               if (one["line"], one["kind"]) == (lines[word], kind))


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_each_leak_has_its_line_and_each_container_its_blocks(allocator):
    with served(allocator=allocator, stacks="4K") as program:
        tables = scan(program.pid)
    # Stale pointers hold a few lost blocks, and an estimate may give a few to another line.
    assert 0.9 < lost_at(tables, "dropped", "direct") / (REQUESTS / 10) <= 1
    assert 0.8 < lost_at(tables, "session", "cycle") / (REQUESTS / 20) <= 1
    assert 0.8 < lost_at(tables, "connection", "cycle") / (REQUESTS / 20) <= 1
    assert 0.8 < lost_at(tables, "buffer", "indirect") / (REQUESTS / 20) <= 1
    assert {one["type"] for one in tables["memory_leaks"] if one["kind"] == "cycle"} == {
        "Session", "Connection"}

    pending = root(tables, "registry.pending")
    assert (pending["kind"], pending["line"], pending["type"]) == (
        "global", LINES["registry"], "map<long int, std::string>")
    nodes, = below(tables, pending)
    assert (nodes["count"], nodes["type"]) == (REQUESTS / 25, "map<long int, std::string> node")
    assert (below(tables, nodes)[0]["count"], below(tables, nodes)[0]["line"]) == (
        REQUESTS / 25, LINES["track"])
    assert below(tables, root(tables, "cache"))[0]["count"] == 500
    assert 50_001 <= root(tables, "numbers")["retained_count"] < 50_100
    assert "cursor" not in [one["name"] for one in roots(tables)]
    assert root(tables, "stale_buffer")["retained_count"] == 1


def test_the_defaults_show_three_leaks_beside_a_cache_with_their_lines_and_rates():
    seconds, lines = 30, marked_lines("three_leaks.cc")
    # Its history ends in the future, so that a slow scan does not find it at rest since then.
    with Program("three_leaks", seconds, before=["env", "SIMULATED_SECONDS=0"]) as program:
        tables = scan(program.pid)
        text = heapledger("leaks", program.pid).stdout
    requests = seconds * REQUESTS_PER_SECOND
    for word, kind, every in (("dropped", "direct", 10), ("session", "cycle", 20),
                              ("connection", "cycle", 20), ("buffer", "indirect", 20)):
        assert 0.9 < lost_at(tables, word, kind, lines) / (requests / every) <= 1, word
        assert f", three_leaks.cc:{lines[word]} < serve" in text
    dropped = sum(one["growth_bytes_per_second"] for one in tables["memory_leaks"]
                  if one["line"] == lines["dropped"])
    assert dropped == pytest.approx(REQUESTS_PER_SECOND / 10 * 600, rel=0.3)
    for name, every, size in ("cache.entries", 1, 3048), ("inflight", 25, 873):
        holder, line = root(tables, name), lines[name.split(".")[0]]
        assert (holder["line"], holder["trend"]) == (line, "growing")
        assert holder["retained_bytes"] == pytest.approx(requests / every * size, rel=0.01)
        assert holder["growth_bytes_per_second"] == pytest.approx(
            REQUESTS_PER_SECOND / every * size, rel=0.3)
        assert f"{name} (global, three_leaks.cc:{line}), growing by ~" in text


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Dumps of two scans with every stack, and the text of a third."""
    directory = tmp_path_factory.mktemp("scans")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HEAPLEDGER_DIR", str(directory))
        with served(1000, stacks="all") as program:
            for name in "before", "after":
                program.serve(REQUESTS // 2)
                (directory / name).write_text(
                    heapledger("leaks", "--format=json", program.pid).stdout)
            (directory / "text").write_text(heapledger("leaks", program.pid).stdout)
    return directory


def test_holders_of_every_kind_have_the_names_and_types_that_a_person_would_give(saved):
    tables = json.loads((saved / "after").read_text())["tables"]
    check_sums(tables)
    assert {one["estimated"] for one in tables["memory_leaks"]} == {0}
    array, = below(tables, root(tables, "registry.shapes"))
    assert [(one["type"], one["count"]) for one in below(tables, array)] == [("Circle", 2000)]
    titles, = below(tables, root(tables, "titles"))
    assert [one["count"] for one in below(tables, titles)] == [6000]
    orders, = below(tables, root(tables, "registry.orders"))
    assert (orders["type"], orders["count"], orders["function"]) == ("Order", 2000, "load")
    assert [(one["name"], one["type"], one["count"]) for one in below(tables, orders)] == [
        ("note", "char", 2000)]
    for name, kind, size in (("scratch", "thread_local", 500_000),
                             ("keep_on_stack in thread keeper", "stack", 400_000)):
        assert root(tables, name)["kind"] == kind
        assert below(tables, root(tables, name))[0]["bytes"] == pytest.approx(size, abs=100)
    shared, = [one for one in roots(tables) if one["retained_bytes"] == 300_000]
    assert (shared["kind"], set(shared["name"].split(", "))) == (
        "shared", {"first_owner", "second_owner"})
    assert {"type": "Circle", "count": 2000, "bytes": 2000 * 408, "lost_bytes": 0} in tables[
        "memory_types"]


def test_an_array_is_not_counted_as_one_element(saved):
    assert re.search(r" 1 block of (std::)?unique_ptr<Shape", heapledger(
        "leaks", "--all", saved / "after").stdout)


def test_a_dump_gives_the_same_text_and_has_nothing_of_the_memory(saved):
    text = (saved / "text").read_text()
    assert "and all were found. It was paused for" in text
    assert re.search(rf"blocks of 600 B.*\n +from parse_header, containers.cc:{LINES['dropped']}",
                     text)
    assert f"registry.pending (global, containers.cc:{LINES['registry']})" in text
    from_dump = heapledger("leaks", saved / "after").stdout

    def figures(output):
        return re.findall(r"^ +([\d.]+ \w+) ", output, re.MULTILINE)

    assert len(figures(text)) > 15 and figures(from_dump) == figures(text)
    everything = heapledger("leaks", "--all", saved / "after").stdout
    assert "--all" in text and "--all" not in everything and "stale_buffer" in everything
    assert "secret" not in everything + (saved / "after").read_text()
    assert re.search(r"^held .* by cache", heapledger("report", saved / "after").stdout, re.M)
    assert heapledger("sql", "--format=csv", saved / "after", "select typeof(pause_seconds), "
                      "lost_bytes = (select sum(bytes) from memory_leaks) from memory_scan"
                      ).stdout.splitlines()[1] == "real,1"


def test_base_shows_what_grew_and_not_what_is_full(saved):
    changes = heapledger("leaks", saved / "after", "--base", saved / "before").stdout.split(
        "Changes since the scan")[1]
    grown = {name: int(kib) for kib, name in re.findall(r"\+(\d+) KiB +(\S+) \(", changes)}
    assert grown["registry.pending"] == pytest.approx(REQUESTS / 50 * 873 / 1024, rel=0.1)
    assert "lost, from parse_header" in changes and "numbers" not in changes


def test_diff_of_two_scans_shows_which_holders_and_leaks_grew(saved):
    def changes(old, new):
        text = heapledger("diff", "--all", saved / old, saved / new).stdout.split("\nChanges ")[1]
        return {name: int(kib) for kib, name in re.findall(
            r"([+-]\d+) KiB +((?:lost, from )?[\w.]+)", text)}

    grown, requests = changes("before", "after"), REQUESTS / 2
    assert grown["registry.pending"] == pytest.approx(requests / 25 * 873 / 1024, rel=0.02)
    assert grown["lost, from parse_header"] == pytest.approx(requests / 10 * 600 / 1024, rel=0.02)
    assert "numbers" not in grown
    assert changes("after", "before") == {name: -kib for name, kib in grown.items()}
    assert "Changes " not in heapledger("diff", saved / "after", saved / "after").stdout


def test_a_dump_whose_tree_was_shuffled_is_refused(saved, tmp_path):
    dump = json.loads((saved / "after").read_text())
    dump["tables"]["memory_holders"].reverse()
    (tmp_path / "dump").write_text(json.dumps(dump))
    assert "row 1 of memory_holders is out of place" in heapledger(
        "leaks", tmp_path / "dump", status=1).stderr


@pytest.mark.parametrize("stacks", ["all", "4K"])
def test_a_suppression_takes_its_blocks_and_what_they_point_to(stacks, tmp_path):
    (tmp_path / "known").write_text("# Only the Session itself.\nleak:make_shared<Session>\n")
    with served(stacks=stacks) as program:
        whole = scan(program.pid)
        tables = scan(program.pid, "--suppress", tmp_path / "known")
    summary, = tables["memory_scan"]
    assert summary["suppressed_bytes"] > REQUESTS / 25 * 1250
    assert summary["suppressed_bytes"] + summary["lost_bytes"] == whole["memory_scan"][0][
        "lost_bytes"]
    assert root(tables, "(suppressed)")["retained_bytes"] == summary["suppressed_bytes"]
    assert lost_at(tables, "dropped", "direct") == lost_at(whole, "dropped", "direct")
    assert lost_at(tables, "connection", "cycle") == lost_at(tables, "session", "cycle") == 0


def test_a_stripped_program_still_has_its_types_and_whole_containers(tmp_path):
    run("strip", "-o", tmp_path / "stripped", BUILD / "tests/scan/containers")
    with Program(tmp_path / "stripped") as program:
        program.serve(1000)
        tables = scan(program.pid)
    numbers = max(roots(tables), key=lambda one: one["retained_count"])
    assert re.fullmatch(r"stripped\+0x\w+", numbers["name"])
    assert numbers["retained_count"] > 50_000
    assert {"Circle", "Session"} < {one["type"] for one in tables["memory_types"]}


def test_a_missed_block_means_that_nothing_is_called_lost():
    with Program("graph", 1, 300, "damage") as program:
        text = heapledger("leaks", program.pid).stdout
        summary, = json.loads(heapledger("leaks", "--format=json", program.pid).stdout)["tables"][
            "memory_scan"]
    assert "Lost: not known" in text and "(not reached)" in text and "all were found" not in text
    assert (summary["complete"], summary["lost_count"], summary["found_count"]) == (
        0, 0, summary["expected_count"] - 1)


def explained(pid, *flags):
    findings = json.loads(heapledger("explain", "--format=json", *flags, pid).stdout)["findings"]
    return findings[0], {one["line"]: one for one in findings[0]["holders"]}


@pytest.mark.slow
def test_explain_suggests_a_scan_and_then_says_lost_or_held_even_after_a_kill():
    with Program("containers", stacks="all") as program:
        def grows():
            program.serve(500)
            time.sleep(0.05)
            return {LINES["dropped"], LINES["track"]} <= explained(program.pid)[1].keys()

        wait_for(grows)
        # The smaller leak has only just enough history, and the program rests during the scan.
        assert [grows() for _ in range(60)][-1]
        assert explained(program.pid)[0]["next_command"] == f"heapledger leaks {program.pid}"
        answers = [explained(program.pid, "--scan")]
        os.kill(program.pid, signal.SIGKILL)
    answers.append(explained(program.pid))
    for finding, rows in answers:
        assert rows[LINES["dropped"]]["text"].endswith(", lost")
        assert rows[LINES["track"]]["held_by"] == "registry.pending"
        assert "are lost" in finding["next_step"] and "cache" not in finding["next_step"]
    text = heapledger("leaks", program.pid).stdout
    assert text.startswith("This scan was made at")
    assert re.search(r"registry.pending .*, growing by ~", text)
    assert re.search(r"blocks of 600 B, growing by ~", text)
    assert not re.search(r"(cache|numbers) .*growing", text)


def built_program(directory, source, **options):
    (directory / "a.c").write_text(source)
    headers = [f"-include{name}.h" for name in ("fcntl", "stdio", "stdlib", "unistd")]
    run("cc", "-g", "-w", *headers, r'-Dready()=dprintf(1, "ready %d\n", getpid())',
        directory / "a.c", "-o", directory / "a")
    return Program(directory / "a", **options)


def test_a_line_with_several_callers_is_not_put_down_to_a_minor_one(tmp_path):
    source = """
        void make(int count) { while (count--) malloc(1000); }
        void seldom(void) { make(30); }
        void often(void) { make(70); }
        int main(void) { seldom(); often(); ready(); getchar(); }"""
    with built_program(tmp_path, source, stacks="all") as program:
        text = heapledger("leaks", program.pid).stdout
    assert "from make, a.c:2 < often < main, and other callers\n" in text


def test_stale_pointers_in_the_unused_end_of_a_block_do_not_take_a_list(tmp_path):
    source = """
        struct node { struct node *next; char text[32]; } *list;
        void **chunks[100];
        int main(void) {
            for (int i = 0; i < 1000; i++) {
                struct node *node = calloc(1, sizeof(*node));
                node->next = list;
                list = node;
            }
            for (int i = 0; i < 100; i++) {
                chunks[i] = calloc(32, 8);
                for (int j = 0; j < 32; j++)
                    chunks[i][j] = calloc(1, 100);
            }
            for (int j = 30; j < 32; j++)
                free(chunks[99][j]), chunks[99][j] = j % 2 ? list : list->next;
            ready();
            getchar();
        }"""
    with built_program(tmp_path, source) as program:
        assert root(scan(program.pid), "list")["retained_count"] == 1000


def test_a_full_queue_gets_none_of_the_growth_of_a_line_that_leaks_too(tmp_path):
    source = """
        void *queue[1000], *forgotten[100000];
        int main(void) {
            fcntl(0, F_SETFL, O_NONBLOCK);
            for (int i = 0; i < 1000000 && read(0, &(char){ 0 }, 1) < 0; i++) {
                void **place = i % 10 ? &queue[i % 1000] : &forgotten[i / 10];
                free(*place);
                *place = calloc(1, 10000);
                if (i % 10 == 0 && i > 1000)
                    usleep(10000);
                if (i == 1000)
                    ready();
            }
        }"""
    with built_program(tmp_path, source, stacks="1K") as program:
        wait_for(lambda: total(report(program.pid))["current_number_of_bytes_used"] > 15_000_000)
        tables = scan(program.pid)
        assert root(tables, "forgotten")["trend"] == "growing"
        assert root(tables, "queue")["trend"] != "growing"
        assert "held by forgotten" in " ".join(heapledger("explain", program.pid).stdout.split())


def test_a_holder_that_has_only_just_reached_its_level_is_not_called_steady(tmp_path):
    source = """
        void *blocks[1000];
        int main(void) {
            for (int i = 0; i < 1000; i++) {
                blocks[i] = calloc(1, 10000);
                for (int j = 0; i == 400 && j < 300; j++)
                    free(malloc(100000)), usleep(10000);
            }
            for (int j = 0; j < 50; j++)
                free(malloc(100000)), usleep(10000);
            ready();
            getchar();
        }"""
    with built_program(tmp_path, source, stacks="1K") as program:
        assert root(scan(program.pid), "blocks")["trend"] == "unknown"


def test_what_cannot_be_scanned_is_refused_with_the_reason(tmp_path):
    with Program("containers") as program:
        (tmp_path / "report").write_text(heapledger("report", "--format=json", program.pid).stdout)
        (tmp_path / "valgrind").write_text("{\n")
        assert "valgrind's format" in heapledger("leaks", "--suppress", tmp_path / "valgrind",
                                                 program.pid, status=1).stderr
        assert "has no scan" in heapledger("leaks", "--base", tmp_path / "report", program.pid,
                                           status=1).stderr
        os.kill(program.pid, signal.SIGKILL)
    assert "only a running process can be scanned" in heapledger("leaks", program.pid,
                                                                 status=1).stderr
    assert "it is not running" in heapledger("explain", "--scan", program.pid, status=1).stderr
    with Program("containers", mode="light") as program:
        assert "it runs in light mode" in heapledger("leaks", program.pid, status=1).stderr


def test_the_command_does_not_start_a_scan_that_its_cgroup_has_no_room_for(in_small_cgroup):
    with Program("containers", 1_500_000) as program:
        assert "has no room" in run(*in_small_cgroup, COMMAND, "leaks", program.pid,
                                    status=1).stderr


def test_a_process_in_a_pid_namespace_has_its_threads_named():
    with Program("containers", before=IN_PID_NAMESPACE) as program:
        pid, = children(program.process.pid)
        assert program.pid == 1 and root(scan(pid), "keep_on_stack in thread keeper")
        assert wait_for(lambda: is_left_alone(pid) and not children(pid))


def test_a_split_that_rests_on_samples_is_marked(saved, tmp_path):
    with served(stacks="4K") as program:
        (tmp_path / "base").write_text(heapledger("leaks", "--format=json", program.pid).stdout)
        program.serve(REQUESTS)
        text = heapledger("leaks", "--base", tmp_path / "base", program.pid).stdout
    assert re.search(r" ~[\d,]+ blocks of 600 B", text) and "split by line is estimated" in text
    assert "lost (estimated), from parse_header" in text
    assert not re.search("~|estimated", (saved / "text").read_text())


def test_pythons_arenas_are_one_holder_and_blame_no_line():
    script = ("import os, sys; kept = [[bytes(3000)] for _ in range(30000)]; "
              "print('ready', os.getpid(), flush=True); sys.stdin.read()")
    with Program("/usr/bin/python3", "-c", script) as program:
        largest = max(roots(scan(program.pid)), key=lambda one: one["retained_bytes"])
    assert (largest["name"], largest["file"]) == ("Python's objects", None)
    assert largest["retained_bytes"] > 30000 * 3000


def test_a_small_row_that_makes_its_root_grow_is_shown(saved, tmp_path):
    dump = json.loads((saved / "after").read_text())
    cache = root(dump["tables"], "cache")
    row, = below(dump["tables"], cache)[:1]
    row.update(retained_bytes=1000, function="creep", growth_bytes_per_second=500)
    cache.update(growth_bytes_per_second=500)
    (tmp_path / "dump").write_text(json.dumps(dump))
    assert "from creep" in heapledger("leaks", tmp_path / "dump").stdout


def test_the_unused_word_of_a_string_does_not_hold_what_is_behind_a_lost_block():
    with Program("strings", stacks="all") as program:
        program.serve(1000)
        leaks = scan(program.pid)["memory_leaks"]
    lost = {one["bytes"] // one["count"]: one["count"] for one in leaks}
    assert lost == {200: pytest.approx(1000, abs=5), 1000: pytest.approx(1000, abs=5)}


def test_a_large_block_below_the_stack_of_a_thread_is_lost(tmp_path):
    """The library's own guess at where that stack ends must not point into the block."""
    source = """
        #include <pthread.h>
        static int ends[2];
        void *idle(void *unused) { write(ends[1], "", 1); pause(); }
        void lose(void) { malloc(40 << 20); }
        void clear(void) { char frames[16384] = { 0 }; }
        int main(void) {
            pthread_t thread;
            char byte;
            pipe(ends);
            pthread_create(&thread, 0, idle, 0);
            read(ends[0], &byte, 1);
            lose();
            clear();
            ready();
            while (read(0, &byte, 1) > 0);
        }"""
    with built_program(tmp_path, source) as program:
        tables = scan(program.pid)
    assert tables["memory_scan"][0]["lost_bytes"] == 40 << 20, str(tables["memory_holders"])


def test_an_entry_of_the_side_table_is_not_taken_for_a_block(tmp_path):
    source = """
        void *blocks[2000];
        int main(void) {
            for (int i = 0; i < 2000; i++)
                i % 2 ? posix_memalign(&blocks[i], 2048, 32) : !(blocks[i] = malloc(100));
            ready();
            while (read(0, blocks, 1) > 0);
        }"""
    with built_program(tmp_path, source, allocator="jemalloc", mappings="off") as program:
        assert scan(program.pid)["memory_scan"][0]["lost_count"] == 0
