"""The steps of docs/install.md that save a report at a death, run as they are printed there."""

import json
import os
import re
import shlex
import shutil

import pytest

from subject import SUBJECT
from support import COMMAND, SOURCE, heapledger, preloaded, run

PAGE = (SOURCE / "docs/install.md").read_text()
DEATH = ["hold", 5 << 20, "raise", 9]


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{COMMAND.parent}:{os.environ['PATH']}")
    return shutil.copy(SUBJECT, tmp_path / "server")


def check_names_outlive(server):
    server.unlink()
    [saved] = server.parent.glob("*.json")
    assert "take_step" in heapledger("report", saved).stdout


@pytest.mark.slow
def test_a_service_saves_a_named_report_only_when_it_fails(server, tmp_path):
    drop_in = re.search(r"```ini\n(.*?)```", PAGE, re.DOTALL)[1]
    (tmp_path / "db.service").write_text(drop_in + "ExecStart=/bin/true\n")
    assert "db.service" not in run("systemd-analyze", "verify", tmp_path / "db.service").stderr
    step = re.search(r"ExecStopPost=-(.*)", drop_in)[1].replace("$$", "$")
    step = step.replace("/var/log/heapledger-%N", str(tmp_path)).replace("mariadbd", "server")
    run(server, *DEATH, env=preloaded(), status=-9)
    for result in "success", "oom-kill":
        run(*shlex.split(step),
            env={**preloaded(output="none"), "SERVICE_RESULT": result, "INVOCATION_ID": result})
    check_names_outlive(server)


def test_a_container_saves_a_named_report_when_its_server_is_killed(server, tmp_path):
    *words, _ = json.loads(re.search(r"^CMD (.*)", PAGE, re.MULTILINE)[1])
    run(*(word.replace("/ledgers", str(tmp_path)) for word in words), server, *DEATH, status=137)
    check_names_outlive(server)
