"""What the tests of call stacks share."""

from support import BUILD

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


def real_program(name):
    """The words and the input that make a distribution's program allocate in many ways."""
    return {
        "sqlite3": (["sqlite3", ":memory:", SQL], ""),
        "jq": (["jq", "-n", JQ], ""),
        "perl": (["perl", "-e", PERL], ""),
        "python3": (["/usr/bin/python3", "-c", PYTHON], ""),
        "clang++": (["clang++", "-O1", "-xc++", "-S", "-o", "-", "-"], CXX),
    }[name]
