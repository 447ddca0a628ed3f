"""What the tests of call stacks share."""

import json
import os
import subprocess

from support import BUILD, preloaded, wait_for

PROGRAMS = BUILD / "tests/stacks"
PLUGINS = [PROGRAMS / "small_plugin.so", PROGRAMS / "large_plugin.so"]

# For each scene: how many stacks it compares, and how many of them cross a signal frame.
SHAPES = {"deep": (1, 0), "thread": (1, 0), "large_frame": (1, 0), "realigned": (1, 0),
          "nested_signals": (2, 2), "alternate_stacks": (6, 6), "signal_in_leaf": (1, 1),
          "fiber": (1, 0), "replaced_module": (1, 0), "code_without_table": (1, 0)}
STACK_BYTES = 1280  # about 1 KiB, whichever compiler made it

SQL = """
create table t(id integer primary key, name text);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 5000)
  insert into t select i, printf('name-%d', i * 7919 % 1021) from n;
create index by_name on t(name);
select count(*) from (select group_concat(id) from t group by name);
"""
JQ = '[range(3000) | {group: (. % 97), name: "n\\(.)"}] | group_by(.group) | tojson | length'
PERL = """
use POSIX; use List::Util "first";
my %h; push @{$h{$_ % 701}}, {s => "v$_"} for 1 .. 5000;
print first { join(",", map { $_->{s} } @{$h{$_}}) =~ /v49+$/ } sort keys %h;
"""
PYTHON = """
import ast, ctypes, json, sqlite3, threading
def work():
    return json.loads(json.dumps([ast.dump(ast.parse(open(ast.__file__).read()))]))
thread = threading.Thread(target=work)
thread.start()
thread.join()
sqlite3.connect(":memory:").execute("select 1").fetchall()
"""
CXX = """
#include <map>
#include <string>
int count(const char *name) { std::map<std::string, int> counts; return ++counts[name]; }
"""

# The words and the input that make a distribution's program allocate in many ways.
REAL_PROGRAMS = {
    "sqlite3": (["sqlite3"], SQL),
    "jq": (["jq", JQ], "null"),
    "perl": (["perl"], PERL),
    "python3": (["/usr/bin/python3"], PYTHON),
    "clang++": (["clang++", "-O1", "-xc++", "-S", "-o", "-", "-"], CXX),
}


def check_shape(scene, output):
    result = json.loads(output.stdout)
    assert (result["wrong"], output.stderr) == (0, "")
    assert (result["stacks"], result["signals"]) == SHAPES[scene]
    if scene in ("deep", "thread", "fiber"):
        assert result["deepest"] > 600
    # Whether libc marks the first frame of a fiber depends on its version.
    if scene != "fiber":
        assert result["complete"] == result["stacks"]


def ledger_at_exit(name, ledger_dir, **options):
    """Opens the ledger while the program waits for its input, since it is removed at the exit."""
    words, text = REAL_PROGRAMS[name]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True,
                          env={**preloaded(output="none", **options), "PYTHONMALLOC": "malloc"},
                          ) as process:
        path = ledger_dir / f"{process.pid}.ledger"
        wait_for(path.exists)
        kept = ledger_dir / f"kept-{process.pid}"
        os.link(path, kept)
        process.communicate(text)
        assert process.returncode == 0
    return kept
