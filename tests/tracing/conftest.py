import os

import pytest


@pytest.fixture(autouse=True)
def root():
    if os.geteuid():
        pytest.skip("tracing any process, and reading its seccomp filters, needs root")
