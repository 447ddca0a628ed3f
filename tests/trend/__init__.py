"""Writes scripts for server.c, runs it under the library, and asks `heapledger explain`."""

import json
import math
import random
import signal
import subprocess
from contextlib import contextmanager
from datetime import datetime

from support import BUILD, heapledger, preloaded, run

SERVER = BUILD / "tests/trend/server"
KIB, MIB, HOUR, DAY = 1 << 10, 1 << 20, 3600, 86400


def part(pool, function, points, block=4 * KIB, most=None, turnover=0):
    """`points` are (seconds, bytes). The level stays at the last one."""
    points = [*points, (1e9, points[-1][1])]
    words = [pool, function, block, most or block, turnover, len(points)]
    return " ".join(map(str, words + [number for point in points for number in point])) + "\n"


def leak(rate, start=0, pool="worker", function="session_open", **how):
    return part(pool, function, [(0, 0), (start, 0), (start + 100 * DAY, 100 * DAY * rate)], **how)


def slowing_leak():
    """The line that fits its first minute rises by more than the 58 MiB that it then holds."""
    return part("worker", "session_open", [(0, 0), (57, 57.5 * MIB), (59.5, 58 * MIB)])


def cache(size, full_at, pool="cache", turnover=8, **how):
    return part(pool, "cache_insert", [(0, 0), (full_at, size)], turnover=turnover, **how)


def spike(size, start, seconds, pool="report"):
    points = [(0, 0), (start, 0), (start, size), (start + seconds, size), (start + seconds, 0)]
    return part(pool, "load_report", points, block=MIB)


def scattered_arenas():
    """Maps 1 MiB a second for a minute, from so many stacks that none takes over three steps."""
    def steps(first):
        return [(first + 20 * turn + 0.5, (turn + rise) * MIB)
                for turn in range(3) for rise in (0, 1)]

    return [part(f"arena{chr(97 + i)}", "map_pages", [(0, 0), *steps(i)], block=MIB)
            for i in range(20)]


def draining_queue(size, period, life):
    points = [point for turn in range(int(life / period) + 2)
              for point in ((turn * period, 0), ((turn + 0.9) * period, size))]
    return part("queue", "queue_push", points, block=16 * KIB)


def daily_load(size, days, hour_at_start):
    """It is nothing at midnight and highest at noon, and no two days have the same peak."""
    peaks = random.Random(1).choices(range(85, 116), k=days + 2)
    points = []
    for hour in range(days * 24 + 1):
        day = (hour + hour_at_start) / 24
        level = size * peaks[int(day)] / 100 * (1 - math.cos(2 * math.pi * day)) / 2
        points.append((hour * HOUR, level))
    return part("queue", "queue_push", points, block=16 * KIB, turnover=2)


@contextmanager
def serving(parts, seconds, tick=0.02, ending="kill", simulated=True, seed=0, before=(), **options):
    env = preloaded(**{"output": "none", **options})
    if simulated:
        env["SIMULATED_SECONDS"] = str(int(seconds))
    words = [*before, SERVER, seconds, tick, ending, seed]
    with subprocess.Popen(list(map(str, words)), env=env, text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        try:
            process.stdin.write("".join(parts))
            process.stdin.close()
            yield process
        finally:
            process.kill()


def wait_until_killed(process):
    assert process.wait(120) == -signal.SIGKILL
    return process.pid


def killed(parts, seconds, **how):
    """The pid of a server that has played its script and has died of SIGKILL."""
    with serving(parts, seconds, **how) as process:
        return wait_until_killed(process)


def exited(parts, seconds, directory, **how):
    """The JSON dump of a server that has played its script and has exited."""
    path = directory / "at exit.json"
    path.unlink(missing_ok=True)
    with serving(parts, seconds, ending="exit", output=path, **how) as process:
        assert process.wait(120) == 0
    return path


def explain(target, *flags):
    return json.loads(heapledger("explain", target, *flags, "--format", "json").stdout)


def answer_of(target, *flags):
    """The first finding, once the text is known to fit a screen and to end in its next step."""
    answer = explain(target, *flags)["findings"][0]
    text = heapledger("explain", target, *flags).stdout
    assert len(text.splitlines()) <= 23
    assert all(len(line) <= 80 or line.startswith("  heapledger ") for line in text.splitlines())
    ending = f"Next: {answer['next_step']} {answer['next_command'] or ''}"
    assert text.split("\n\n")[-1].split() == ending.split()
    return answer


def kinds(explanation):
    return [one["kind"] for one in explanation["findings"]]


def finding(explanation, kind):
    found = [one for one in explanation["findings"] if one["kind"] == kind]
    assert len(found) == 1, explanation["findings"]
    return found[0]


def trends(target):
    """The rows of memory_trends by scope and name. Of stacks with one name, the last stays."""
    query = "select * from memory_trends"
    rows = json.loads(heapledger("sql", target, query, "--format", "json").stdout)
    return {(row["scope"], row["name"]): row for row in rows}


def seconds_before_end(explanation, time):
    end, then = (datetime.fromisoformat(one.rstrip("Z")) for one in (explanation["end_time"], time))
    return (end - then).total_seconds()


def line_of_malloc(function, source):
    found = run("grep", "-n", "-A3", rf"^static .*\*{function}(", source).stdout.splitlines()
    return next(int(line.split("-")[0]) for line in found if "malloc(" in line)


def assert_accuses_nobody(explanation):
    first, *others = kinds(explanation)
    assert first == "steady" and set(others) <= {"past_spike"}, explanation
    for one in explanation["findings"]:
        assert "growing" not in [holder["trend"] for holder in one["holders"]], one
