"""The program keeps its signals, and the dump signal is safe wherever it lands."""

import signal

import pytest

from hosts import live


@pytest.mark.parametrize("scene", [
    "early_handlers", "late_handlers", "print_dispositions", "ignored_signal", "awaited_signal"])
def test_program_keeps_its_signals(stage, scene):
    outcome = stage.play("signals", scene).check()
    assert [snapshot["reason"] for snapshot in outcome.dumps] == ["exit"]


@pytest.mark.parametrize("scene", [
    "dump_on_smallest_stack", "dump_on_alternate_stack", "dump_with_sigpipe_pending",
    "dump_on_own_stack", "dump_in_coroutine", "floating_point_traps"])
def test_dump_disturbs_nothing(stage, scene):
    outcome = stage.play("signals", scene, signal="URG").check(kept=100)
    assert [(snapshot["reason"], live(outcome.own(snapshot))) for snapshot in outcome.dumps] == [
        ("signal", 100), ("exit", 100)]


def test_putting_the_default_back_puts_the_dump_back(stage):
    outcome = stage.play("signals", "dumps_after_the_default_is_put_back", signal="URG")
    assert [snapshot["reason"] for snapshot in outcome.check(kept=100).dumps] == [
        "signal", "signal", "exit"]


def test_a_handler_that_raises_the_signal_again_still_ends_the_program(stage):
    outcome = stage.play("signals", "reraised_signal", status=-signal.SIGUSR2)
    assert [snapshot["reason"] for snapshot in outcome.dumps] == ["signal"]


def test_dumps_that_interrupt_malloc_neither_hang_nor_miscount(stage):
    outcome = stage.play("signals", "dumps_inside_malloc", signal="URG")
    assert outcome.dumps[0]["reason"] == "signal"
    assert live(outcome.own()) == 0 and outcome.last["warnings"] == []
