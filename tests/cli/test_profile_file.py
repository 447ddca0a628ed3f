"""`profile top|pprof|folded FILE`: the figures, the three outputs, and bad input."""

import os
import pty
import re
import subprocess
from datetime import datetime, timezone

import pytest

from hoard import build, folded, leaf_holding, take_profile
from support import COMMAND, heapledger, preloaded, run

STOCK = "store::Shelf<>::stock"
HOLDERS = {STOCK, "inlined_leaf", "exported_neighbour", "hidden_holder", "recurse", "many_small"}
HEADER = "heap_v2/524288\n  t*: 1: 8 [0: 0]\n"
STACK = "@ 0x1000 0x2001\n  t*: 1: 8 [0: 0]\n"
MAP = "\nMAPPED_LIBRARIES:\n"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("built") / "hoard")


@pytest.fixture(scope="module")
def exact(program):
    return take_profile(program)


@pytest.fixture(scope="module")
def sampled(program):
    return take_profile(program, "lg_prof_sample:15,prof_accum:true")


def top(*words):
    """The self and total figures of each function, in the order of the table."""
    text = heapledger("profile", "top", "--exact", *words).stdout
    rows = re.findall(r"^ *(\d+) +[\d.]+% +(\d+) +[\d.]+% (.*?)(?: \S+:\d+\+?)?(?: +\[.*\])?$",
                      text, re.M)
    return {name: (int(own), int(total)) for own, total, name in rows}


def write(tmp_path, text):
    path = tmp_path / "written.heap"
    path.write_bytes(text.encode("latin-1"))
    return path


@pytest.mark.parametrize("figure, flag", [
    ("live-bytes", "--inuse_space"), ("live-blocks", "--inuse_objects"),
    ("allocated-bytes", "--alloc_space"), ("allocated-blocks", "--alloc_objects")])
@pytest.mark.slow
def test_figures_agree_with_jeprof(program, sampled, figure, flag):
    theirs = run("jeprof", "--text", "--show_bytes", flag, program, sampled).stdout
    their_total = int(re.search(r"Total: (\d+)", theirs)[1])
    their_small = int(re.search(r"^ *(\d+) .* many_small$", theirs, re.M)[1])
    ours = top(sampled, "--figure", figure, "--limit", 0)
    assert sum(own for own, _ in ours.values()) == pytest.approx(their_total, abs=1)
    assert sum(folded(sampled, "--figure", figure).values()) == pytest.approx(their_total, abs=1)
    assert ours["many_small"][0] == pytest.approx(their_small, abs=4)


def test_samples_are_scaled_up_to_the_heap(tmp_path):
    path = write(tmp_path, HEADER + "@ 0x10\n  t*: 2: 1048576 [0: 0]\n  t0: 2: 1048576 [0: 0]\n"
                 + MAP)
    assert folded(path) == {("0x10",): 1658822}  # 1048576 / (1 - 1/e)


def test_rounding_loses_nothing_over_many_stacks(tmp_path):
    stacks = "".join(f"@ {at:#x}\n  t*: 1: 524288 [0: 0]\n" for at in range(1, 1001))
    blocks = folded(write(tmp_path, HEADER + stacks + MAP), "--figure", "live-blocks")
    assert sum(blocks.values()) == 1581  # 1000 / (1 - 1/e)


def test_top_ranks_functions_by_their_own_bytes(exact):
    rows = top(exact)
    assert list(rows.items())[:5] == [
        ("many_small", (4 << 20, 4 << 20)), ("hidden_holder", (2 << 20, 2 << 20)),
        ("inlined_leaf", (1 << 20, 1 << 20)), (STOCK, (409600, 409600)),
        ("recurse", (1 << 18, 1 << 18))]
    assert "inlining_caller" not in rows and "short_lived" not in rows


def test_top_can_rank_by_total(exact):
    rows = top(exact, "--sort", "total")
    totals = [total for _, total in rows.values()]
    assert totals == sorted(totals, reverse=True)
    assert rows["inlining_caller"] == (0, 1 << 20)
    assert rows["main"] == (0, (7 << 20) + 409600 + (1 << 18) + (1 << 16))


def test_top_uses_human_units_and_says_what_it_cut(exact):
    lines = heapledger("profile", "top", exact, "--limit", 1).stdout.splitlines()
    assert re.fullmatch(r"Live: 7\.\d\d MiB in 16,\d{3} blocks, estimated from .*", lines[0])
    written = datetime.fromtimestamp(int(exact.stat().st_mtime), timezone.utc)
    assert re.fullmatch(rf"Taken {written:%Y-%m-%dT%H:%M:%S}\.\d+Z: {exact}", lines[1])
    assert re.fullmatch(r"( +4\.00 MiB +5\d\.\d%){2} many_small hoard.cc:\d+ \[hoard\]", lines[4])
    assert re.fullmatch(r"\d+ more; --limit 0 shows all\.", lines[6])


def test_folded_stacks_run_from_root_to_leaf(exact):
    stacks = {stack[stack.index("main"):]: held for stack, held in folded(exact).items()
              if "main" in stack}
    assert stacks[("main", "inlining_caller", "inlined_leaf")] == 1 << 20
    assert stacks[("main",) + ("recurse",) * 6] == 1 << 18


def test_freed_blocks_count_only_as_allocated(sampled):
    assert top(sampled, "--figure", "allocated-bytes")["short_lived"][0] == 8 << 20
    assert "short_lived" not in top(sampled, "--limit", 0)


def test_frames_of_the_library_and_jemalloc_are_taken_off(program, tmp_path):
    output = tmp_path / "summary.json"
    env = preloaded(jemalloc=True, output=output, profile_dir=tmp_path)
    stacks = folded(take_profile(program, env=env))
    assert output.exists()
    assert {stack[-1] for stack in stacks if "main" in stack} == HOLDERS


def test_frames_of_a_built_in_jemalloc_are_taken_off(tmp_path):
    program = build(tmp_path / "hoard", "-ljemalloc_pic")
    stacks = folded(take_profile(program, env=os.environ))
    assert {stack[-1] for stack in stacks if "main" in stack} == HOLDERS


def pprof(profile, tmp_path, *words):
    path = tmp_path / "heap.pb.gz"
    with path.open("wb") as out:
        subprocess.run([COMMAND, "profile", "pprof", profile], stdout=out, check=True)
    done = run("go", "tool", "pprof", *words, path)
    assert done.stderr == ""
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("figure, flags", [
    ("live-bytes", ["-unit=B"]), ("live-blocks", ["-inuse_objects"]),
    ("allocated-bytes", ["-alloc_space", "-unit=B"])])
def test_go_pprof_shows_the_same_figures(sampled, tmp_path, figure, flags):
    text = pprof(sampled, tmp_path, "-top", "-nodefraction=0", *flags)
    rows = re.findall(r"^ *(\d+)B? +\S+% +\S+% +(\d+)B? +\S+%  (.*?)(?: \(inline\))?$", text, re.M)
    theirs = {name: (int(own), int(total)) for own, total, name in rows}
    assert STOCK in theirs
    assert theirs == top(sampled, "--figure", figure, "--limit", 0, "--sort", "total")


@pytest.mark.slow
def test_go_pprof_finds_the_source_line(exact, tmp_path):
    text = pprof(exact, tmp_path, "-list", "inlined_leaf")
    assert re.search(r"1MB +1MB +\d+:.*the inlined allocation", text)


def test_pprof_is_not_written_to_a_terminal(exact):
    master, slave = pty.openpty()
    done = subprocess.run([COMMAND, "profile", "pprof", exact], stdout=slave,
                          stderr=subprocess.PIPE, text=True, timeout=60)
    os.close(master)
    os.close(slave)
    assert done.returncode == 2 and "> heap.pb.gz" in done.stderr


def test_a_profile_can_come_through_a_pipe(exact):
    assert leaf_holding(folded("/dev/stdin", input=exact.read_text()), 2 << 20) == "hidden_holder"


def test_an_empty_profile_is_explained(tmp_path):
    path = write(tmp_path, HEADER + MAP)
    assert "No sampled block is live" in heapledger("profile", "top", path).stdout
    assert folded(path) == {}


def test_a_stack_that_was_not_unwound_keeps_its_bytes(tmp_path):
    path = write(tmp_path, "heap_v2/0\n@\n  t*: 1: 8 [0: 0]\n" + MAP)
    assert folded(path) == {("0x0",): 8}


def test_a_profile_without_its_map_is_read_with_a_warning(tmp_path):
    done = heapledger("profile", "folded", write(tmp_path, HEADER + STACK))
    assert done.stdout.startswith("0x2000;0x1000 ") and "cut short" in done.stderr


def test_names_stay_text(tmp_path):
    mapping = "1000-3000 r-xp 00000000 fe:00 7 /nowhere/a;b\x1b[2J\xff\n"
    done = heapledger("profile", "folded", write(tmp_path, HEADER + STACK + MAP + mapping))
    name = r"a\x3bb\x1b[2J\xff"
    assert done.stdout.startswith(f"{name}+0x1000;{name}+0x0 ")
    assert "\x1b" not in done.stderr


@pytest.mark.parametrize("text, line, cause", [
    ("", 1, "it is empty"),
    ("heap_v2:1\n", 1, "does not begin with heap_v2/"),
    ("heap_v2/-1\n", 1, "sampling period"),
    ("heap_v2/1", 2, "cut short"),
    (HEADER + "@ 0x10 0x2", 3, "cut short"),
    (HEADER + "@ 0x10\n", 4, "cut short"),
    (HEADER + "@ 0x10 main\n", 3, "other than addresses"),
    (HEADER + "@ 0x10\n" + STACK, 4, "no figures"),
    (HEADER + STACK + "  t*: 1: 8 [0: 0]\n", 5, "without a stack"),
    (HEADER + "@ 0x10\n  t*: 1: -8 [0: 0]\n", 4, "figures are not"),
    (HEADER + "@ 0x10\n  t*: 1: 18446744073709551615 [0: 0]\n", 4, "larger than any heap"),
    (HEADER + "@" + " 0x10" * 20000 + "\n", 3, "too long"),
    (HEADER + STACK + MAP + "2000-1000 r-xp 0 fe:00 7 /a\n", 7, "other than a mapping"),
], ids=lambda value: str(value)[-24:])
def test_a_damaged_profile_is_refused_with_its_line(tmp_path, text, line, cause):
    path = write(tmp_path, text)
    done = heapledger("profile", "top", path, status=1)
    assert done.stdout == "" and f"{path}:{line}: " in done.stderr and cause in done.stderr


@pytest.mark.parametrize("path, cause", [
    ("/dev/zero", "does not begin"), ("/", "Is a directory"), ("/nowhere", "No such file")])
def test_what_is_no_profile_is_refused(path, cause):
    assert cause in heapledger("profile", "top", path, status=1).stderr


def test_a_figure_that_was_not_collected_names_the_cure(exact):
    done = heapledger("profile", "top", exact, "--figure", "allocated-bytes", status=1)
    assert "prof_accum:true" in done.stderr


@pytest.mark.parametrize("verb, flag, value", [
    ("top", "--limit", "-1"), ("top", "--limit", "ten"), ("top", "--sort", "name"),
    ("top", "--figure", "bytes"), ("folded", "--limit", "3"), ("top", "--root", "/nowhere")])
def test_a_bad_option_is_named(exact, verb, flag, value):
    assert flag in heapledger("profile", verb, exact, flag, value, status=2).stderr


def test_a_profile_from_macos_gives_its_figures(tmp_path):
    mappings = "0000000000002000-0000000000003000: /usr/lib/libz.dylib\n1000-2000: /opt/server\n"
    done = heapledger("profile", "folded", write(tmp_path, "heap_v2/0\n" + STACK + MAP + mappings))
    assert done.stdout == "libz.dylib+0x0;server+0x0 8\n" and "macOS" in done.stderr


def test_two_profiles_are_compared_by_a_base_and_diff_says_so(exact, tmp_path):
    assert "--base" in heapledger("diff", exact, exact, status=1).stderr
    assert "No function has changed" in heapledger("profile", "top", exact, "--base", exact).stdout
    assert folded(exact, "--base", write(tmp_path, HEADER + MAP)) == folded(exact)


@pytest.mark.parametrize("flag", ["--pool=main", "--figure=peak-bytes"])
def test_what_only_a_ledger_has_is_refused_for_a_profile(exact, flag):
    assert "needs a ledger" in heapledger("profile", "top", exact, flag, status=2).stderr


def test_a_verb_without_a_target_gets_its_own_usage():
    message = heapledger("profile", "top", status=2).stderr
    assert "'heapledger profile top TARGET'" in message and "flush" not in message
