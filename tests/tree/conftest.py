import tempfile
from pathlib import Path

import pytest

from tree import Family


@pytest.fixture
def family(ledger_dir):
    """Its socket is not under tmp_path, which may be too long for an address."""
    with tempfile.TemporaryDirectory(prefix="heapledger_test.", dir="/tmp",
                                     ignore_cleanup_errors=True) as directory:
        processes = Family(Path(directory))
        yield processes
        processes.close()
