"""What the tests of call stacks share."""

import os
import subprocess

from support import BUILD, preloaded, wait_for

PROGRAMS = BUILD / "tests/stacks"
PLUGINS = [PROGRAMS / "small_plugin.so", PROGRAMS / "large_plugin.so"]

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
