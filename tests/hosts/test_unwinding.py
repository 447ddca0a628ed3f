"""No stack, and no lock that the program holds, makes the walk of a stack crash or hang."""

import platform

import pytest

from hosts import event, figures

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="has x86 code")


@pytest.mark.parametrize("scene", [
    pytest.param("wrong_tables", marks=x86_only), "small_fibers", "loader_lock",
    "registered_frames"])
def test_awkward_callers_are_counted(stage, scene):
    stage.play("unwinding", scene).check()


@x86_only
def test_generated_code_is_counted_as_unknown(stage):
    outcome = stage.play("unwinding", "generated_code")
    assert figures(event(outcome.last, "(unknown)")) == (*outcome.tally, 0)
