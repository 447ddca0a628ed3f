"""The stacks that the preloaded library records, with the names that the command gives them."""

import json

import pytest

from stacks import PLUGINS, PROGRAMS, ledger_at_exit
from subject import report
from support import heapledger, preloaded, run, total

FIRST_BYTES = 77001


def named(dump):
    """The stacks of a dump that hold the scene's blocks, each with its frames."""
    def query(text):
        return json.loads(heapledger("sql", "--format=json", dump, text).stdout)

    stacks = query("select * from memory_stacks where current_number_of_bytes_used between "
                   f"{FIRST_BYTES} and {FIRST_BYTES + 9} order by current_number_of_bytes_used")
    return [(stack, query(f"select * from memory_stack_frames where stack_id = {stack['stack_id']}"
                          " order by depth")) for stack in stacks]


def functions(frames):
    return [frame["function"] for frame in frames]


@pytest.fixture
def play(tmp_path):
    def stacks_of(scene):
        dump = tmp_path / "dump.json"
        run(PROGRAMS / "callers", scene, *PLUGINS, env=preloaded(stacks="all", output=dump))
        return named(dump)
    return stacks_of


def test_a_stack_keeps_128_frames_and_a_cut_one_is_not_complete(play):
    (whole, whole_frames), (cut, cut_frames) = play("deep")
    assert whole["complete"] and not cut["complete"]
    assert functions(whole_frames)[:131] == ["keep_block", *["descend"] * 129, "deep"]
    assert functions(cut_frames)[:128] == ["keep_block", *["descend"] * 127]


def test_a_stack_crosses_a_signal_frame(play):
    [(stack, frames)] = play("in_handler")
    ours = [name for name in functions(frames) if name in ("keep_in_handler", "in_handler", "main")]
    assert stack["complete"] and ours == ["keep_in_handler", "in_handler", "main"]


def test_a_module_at_the_address_of_an_unloaded_one_has_its_own_rules_and_name(play):
    for (stack, frames), plugin in zip(play("replaced_module"), PLUGINS, strict=True):
        assert stack["complete"] and frames[1]["module"] == str(plugin)
        assert functions(frames)[:3] == ["keep_block", "plugin_call", "replaced_module"]


@pytest.mark.parametrize("scene", ["beside_dlclose", "stack_without_guard"])
def test_a_false_frame_that_leads_to_unmapped_memory_does_no_harm(play, scene):
    [(stack, _)] = play(scene)
    assert stack["complete"]


@pytest.mark.parametrize("name", ["sqlite3", "jq", "perl"])
def test_the_stacks_of_a_real_program_are_complete(name, ledger_dir):
    snapshot = report(ledger_at_exit(name, ledger_dir, stacks="all"))
    complete = sum(one["count_alloc"] for one in snapshot["tables"]["memory_stacks"]
                   if one["complete"])
    assert complete >= 0.99 * total(snapshot)["count_alloc"] > 10000
