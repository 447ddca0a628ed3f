import pytest

from hosts import Stage
from stack_sums import SETTINGS


@pytest.fixture(autouse=True, params=[
    pytest.param(one, marks=[pytest.mark.slow] * (one == "all")) for one in SETTINGS])
def stacks(request, monkeypatch, ledger_dir):
    """It comes after ledger_dir, which clears the environment."""
    monkeypatch.setenv("HEAPLEDGER_STACKS", request.param)


@pytest.fixture(params=[False, True], ids=["glibc", "jemalloc"])
def stage(request, tmp_path):
    return Stage(tmp_path, jemalloc=request.param)


@pytest.fixture
def over_glibc(tmp_path):
    return Stage(tmp_path, jemalloc=False)


@pytest.fixture
def over_jemalloc(tmp_path):
    return Stage(tmp_path, jemalloc=True)
