"""Builds and drives the programs whose call stacks get names, and makes dumps with stacks."""

import gzip
import json
import re
from pathlib import Path

from subject import started
from support import SOURCE, heapledger, preloaded, run

HERE = Path(__file__).parent
FIRST_DUMP = gzip.decompress((SOURCE / "tests/fixtures/version1.json.gz").read_bytes())
LEAK = "shop::Sessions<>::open"
SESSION_BYTES = 4000
EPOCH = {"scope": "stack", "stack_id": 1, "low_bytes": 1, "high_bytes": 2,
         "time": "2026-01-31T13:00:00.250+01:00", "end_time": "2026-01-31T12:00:01.000Z"}


def line_of(comment, source="server.cc"):
    lines = (HERE / source).read_text().splitlines()
    [number] = [i for i, line in enumerate(lines, 1) if line.rstrip(" */").endswith(comment)]
    return number


def build_server(path, *flags, compiler="g++", source=HERE / "server.cc"):
    path.parent.mkdir(parents=True, exist_ok=True)
    run(compiler, "-O2", "-g", "-fomit-frame-pointer", "-pthread", source, *flags, "-o", path)
    return path


def build_plugin(path, holder="plugin_hold", *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    run("gcc", "-O2", "-g", "-shared", "-fPIC", f"-DHOLDER={holder}", HERE / "plugin.c", *flags,
        "-o", path)
    return path


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def running(*words, **options):
    """A program under the library, with every block sampled, once it says that it is ready."""
    return started(*words, env=preloaded(**{"stacks": "all", "output": "none", **options}))


def serve(server, logins):
    server.stdin.write(f"{logins}\n")
    server.stdin.flush()
    assert server.stdout.readline() == "ready\n"


def named(target, *flags, **arguments):
    return json.loads(heapledger("report", "--format=json", "--no-sample", target, *flags,
                                 **arguments).stdout)


def stack_holding(snapshot, size):
    [found] = [one for one in snapshot["tables"]["memory_stacks"]
               if one["current_number_of_bytes_used"] == size]
    return found


def frames_of(snapshot, stack):
    return [one for one in snapshot["tables"]["memory_stack_frames"]
            if one["stack_id"] == stack["stack_id"]]


def made_up(stacks, **members):
    """A dump of stacks (bytes, error, function, ...) in a module that is nowhere to be found."""
    snapshot = {**json.loads(FIRST_DUMP), "ledger_version": 2, **members}
    tables, offsets = snapshot["tables"], {}
    tables["memory_modules"] = [{"module": "/nowhere/server", "build_id": "00ff00ff"}]
    tables["memory_stacks"] = [
        {"stack_id": number, "pool": "reader", "event_name": "memory/server",
         "current_count_used": 1, "current_number_of_bytes_used": size,
         "current_bytes_error": error} for number, (size, error, *_) in enumerate(stacks, 1)]
    tables["memory_stack_frames"] = [
        {"stack_id": number, "depth": depth, **tables["memory_modules"][0], "inlined": 0,
         "offset": offsets.setdefault(function, 16 * len(offsets)), "function": function}
        for number, (_, _, *functions) in enumerate(stacks, 1)
        for depth, function in enumerate(functions)]
    return snapshot


def with_history():
    snapshot = made_up([(300, 0, "xmalloc", "parse", "main"), (200, 0, "load", "main")])
    snapshot["tables"]["memory_history"] = [dict(EPOCH)]
    snapshot["tables"]["memory_trends"] = [
        {"scope": "stack", "stack_id": 1, "trend": "growing", "since": EPOCH["time"]}]
    return snapshot


def save(path, snapshot):
    path.write_text(json.dumps(snapshot) + "\n")
    return path
