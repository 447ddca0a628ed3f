import pytest

from stack_sums import SETTINGS


@pytest.fixture(scope="module", params=SETTINGS)
def stacks_setting(request):
    return request.param


@pytest.fixture(autouse=True)
def stacks(stacks_setting, monkeypatch, ledger_dir):
    """It comes after ledger_dir, which clears the environment. Servers inherit it too."""
    monkeypatch.setenv("HEAPLEDGER_STACKS", stacks_setting)
