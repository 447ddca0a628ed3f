"""Recordings for the tests of `record` and its page: of a real program, or of a made-up dump."""

import json
import re
import subprocess
from contextlib import contextmanager
from datetime import datetime, timedelta

from support import BUILD, COMMAND, SOURCE, heapledger, preloaded

HOLDERS = BUILD / "tests/page/holders"
GROWER = BUILD / "tests/page/grower"
KIB = 1 << 10
MIB = 1 << 20
START = datetime(2026, 1, 31, 12)


@contextmanager
def started(*words, **arguments):
    with subprocess.Popen([w if isinstance(w, bytes) else str(w) for w in words], text=True,
                          **arguments) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def ready(*words, **options):
    with started(*words, env=preloaded(output="none", **options), stdin=subprocess.PIPE,
                 stdout=subprocess.PIPE) as program:
        assert program.stdout.readline() == "ready\n"
        yield program


def holders(*names):
    return ready(HOLDERS, *names)


@contextmanager
def recorder(program, page, *flags, **arguments):
    """The command, once it is ready for signals."""
    with started(COMMAND, "record", program.pid, "--html", page, *flags, stderr=subprocess.PIPE,
                 **arguments) as command:
        assert "recording process" in command.stderr.readline()
        yield command


def page_data(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text())[1])


def curves(data, scope):
    """The low bounds of each layer of a chart. The last is the figure at the end."""
    [chart] = [one for one in data["charts"] if one["scope"] == scope]
    return {layer["name"]: layer["low"] for layer in chart["layers"]}


def live(data):
    return data["charts"][0]["total"]


def flame(data, label):
    [view] = [one for one in data["flames"] if one["label"] == label]
    return view["flame"]


def summary_row(size, **keys):
    zeros = """count_free sum_number_of_bytes_free low_count_used low_number_of_bytes_used
        high_bytes_error orphan_count orphan_bytes threads_live threads_exited
        inherited_free_count inherited_free_bytes""".split()
    return {**keys, **dict.fromkeys(zeros, 0),
            **dict.fromkeys(("count_alloc", "current_count_used", "high_count_used"), 1),
            **dict.fromkeys(("sum_number_of_bytes_alloc", "current_number_of_bytes_used",
                             "high_number_of_bytes_used"), size)}


def time_at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat(timespec="milliseconds") + "Z"


def snapshot(seconds, pools, reason="signal", pid=7):
    """`pools` gives each pool's live bytes. A pool allocates from a library of its own name."""
    def rows(*keys):
        names = {"pool": "{}", "event_name": "memory/lib{}.so"}
        return [summary_row(size, **{key: names[key].format(pool) for key in keys})
                for pool, size in pools.items()]

    return {"format": "heapledger", "version": 1, "pid": pid, "command": "server",
            "time": time_at(seconds), "reason": reason, "warnings": [], "tables": {
                "memory_summary_global": [summary_row(sum(pools.values()))],
                "memory_summary_global_by_event_name": rows("event_name"),
                "memory_summary_by_pool": rows("pool"),
                "memory_summary_by_pool_by_event_name": rows("pool", "event_name")}}


def sampled(seconds, functions, step=1):
    """Snapshots with no history, as the first release wrote. Each pool is a function of time."""
    return [snapshot(i * step, {pool: int(size(i * step)) for pool, size in functions.items()})
            for i in range(round(seconds / step))]


def remembered(seconds, functions, step=1):
    """The same life, as one snapshot with a history. It is read a day after the process died."""
    def epochs(scope, name, size):
        for i in range(round(seconds / step)):
            sizes = [int(size((i + part / 4) * step)) for part in range(4)]
            yield {"scope": scope, "name": name, "time": time_at(i * step),
                   "end_time": time_at((i + 1) * step),
                   "low_bytes": min(sizes), "high_bytes": max(sizes)}

    one = snapshot(seconds + 86400, {pool: int(size(seconds - step / 4))
                                     for pool, size in functions.items()}, "dead")
    one["start_time"] = time_at(0)
    one["tables"]["memory_summary_global"][0]["last_active_time"] = time_at(seconds)
    rows = one["tables"]["memory_history"] = list(
        epochs("global", None, lambda t: sum(size(t) for size in functions.values())))
    for pool, size in functions.items():
        rows += [*epochs("pool", pool, size), *epochs("event", f"memory/lib{pool}.so", size)]
    return [one]


def add_stacks(one, stacks):
    """Each stack is its functions, innermost first, and its live bytes. No binary has them."""
    one["tables"]["memory_stacks"] = [
        {"stack_id": i, "pool": "main", "event_name": "memory/server", "count_alloc": 3,
         "sum_number_of_bytes_alloc": 3 * size, "current_count_used": 1,
         "current_number_of_bytes_used": size, "current_bytes_error": 0, "bytes_at_peak": 2 * size,
         "samples": 1, "complete": 1} for i, (_, size) in enumerate(stacks, 1)]
    offsets = {}
    one["tables"]["memory_stack_frames"] = [
        {"stack_id": i, "depth": depth, "module": "/gone/server", "function": function,
         "offset": offsets.setdefault(function, len(offsets) + 1), "file": "/src/server.c",
         "line": 7, "inlined": 0}
        for i, (functions, _) in enumerate(stacks, 1) for depth, function in enumerate(functions)]
    one["tables"]["memory_modules"] = [{"module": "/gone/server"}]
    return one


def line_in_grower(comment):
    lines = (SOURCE / "tests/page/grower.c").read_text().splitlines()
    return next(f"grower.c:{i}" for i, line in enumerate(lines, 1) if f"/* {comment} */" in line)


def write_dump(directory, snapshots):
    dump = directory / "dump.json"
    with dump.open("w") as stream:
        stream.writelines(json.dumps(one) + "\n" for one in snapshots)
    return dump


def page_of(directory, snapshots):
    page = directory / "page.html"
    heapledger("record", write_dump(directory, snapshots), "--html", page, timeout=600)
    return page
