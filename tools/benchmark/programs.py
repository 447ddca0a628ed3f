"""Real programs, chosen because they allocate a great deal."""

import json
import os
import statistics
from collections import defaultdict
from pathlib import Path

from calls import chosen, instructions
from harness import Bench, Contender, cells, print_heading, print_row, ratios, run

SQL = """
create table t(id integer primary key, name text, score real);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 80000)
  insert into t select i, printf('name-%d', i * 7919 % 50021), i % 1000 from n;
create index by_name on t(name);
select count(*), sum(length(ids)) from (select group_concat(id) ids from t group by name);
"""
JQ = "group_by(.group) | map({group: .[0].group, names: map(.name) | join(\",\")}) | length"
PERL = """
my %h; for my $i (1 .. 100000) { push @{$h{"key" . $i % 70001}}, {n => $i, s => "v$i"} }
print scalar(map { join ",", map { $_->{s} } @{$h{$_}} } sort keys %h), "\\n";
"""
PYTHON = """
import json
rows = [{"id": i, "name": f"name-{i}", "tags": [str(i % 7), str(i % 11)]} for i in range(50000)]
print(len(sorted(json.loads(json.dumps(rows)), key=lambda row: row["name"])))
"""
C_FUNCTION = """
int f{0}(int *a, int n) {{ int s = {0}; for (int i = 0; i < n; i++) s += a[i] % 3 ? a[i] : i * s;
  return s; }}
"""
CXX_SOURCE = """
#include <iostream>
#include <map>
#include <string>
int main() { std::map<std::string, int> words; for (std::string w; std::cin >> w;) words[w]++; }
"""


def workloads(bench: Bench) -> dict[str, list[object]]:
    """heaptrack follows no child or exec, and fails on an argument with a newline in it."""
    def saved(name: str, text: str) -> Path:
        (bench.scratch / name).write_text(text)
        return bench.scratch / name

    rows = [{"group": i % 997, "name": f"name-{i}", "tags": [i, str(i)]} for i in range(30_000)]
    functions = "".join(C_FUNCTION.format(i) for i in range(60))
    compiler = run(Contender("gcc"), "gcc", "-print-prog-name=cc1").output.strip()
    os.environ["PYTHONMALLOC"] = "malloc"
    return {
        "sqlite3": ["sqlite3", ":memory:", f".read '{saved('load.sql', SQL)}'"],
        "jq": ["jq", JQ, saved("rows.json", json.dumps(rows))],
        "perl": ["perl", saved("load.pl", PERL)],
        "Python": ["python3", saved("load.py", PYTHON)],
        "gcc": [compiler, "-quiet", "-nostdinc", "-O2", saved("many.c", functions), "-o",
                "/dev/null"],
        "clang++": ["clang++", "-O2", "-S", saved("words.cc", CXX_SOURCE), "-o", "/dev/null"],
    }


def compare(bench: Bench, title: str, jemalloc: bool, columns: list[str], share: float) -> None:
    """Prints each program's time as a ratio to the bare allocator's, and their geometric mean."""
    medians = defaultdict(list)
    print_heading(title, columns)
    for name, words in workloads(bench).items():
        figures = bench.alternate(chosen(bench, jemalloc, columns),
                                  lambda contender: run(contender, *words).seconds, share)
        for column in columns[1:]:
            medians[column].append(statistics.median(ratios(figures[column], figures["bare"])))
        print_row(name, cells(figures, columns, " s"))
    print_row("geometric mean",
              ["", *(f"{statistics.geometric_mean(one):.2f}x" for one in medians.values())])


def time_programs(bench: Bench) -> None:
    compare(bench, "time of real programs", False,
            ["bare", "header only", "heapledger", "light", "memusage"], 2)


def time_peers(bench: Bench) -> None:
    compare(bench, "with a stack for every block", False, ["bare", "stacks all", "heaptrack"],
            1 / 3)
    compare(bench, "over jemalloc", True, ["bare", "heapledger", "light", "jemalloc prof"], 1)


def count_instructions(bench: Bench) -> None:
    contenders = chosen(bench, True, ["bare", "heapledger", "light", "jemalloc prof"])
    print_heading("instructions of real programs, over jemalloc", [one.name for one in contenders])
    for name, words in workloads(bench).items():
        bare, *others = (instructions(bench, one, *words) for one in contenders)
        print_row(name, [f"{bare / 1e6:,.0f} million", *(f"{one / bare:.3f}x" for one in others)])


def peak_resident_bytes(bench: Bench, contender: Contender, words: list[object]) -> int:
    """A child's peak starts at its parent's RSS, so the parent must be smaller than Python."""
    figure = bench.scratch / "peak"
    settings = [f"{name}={value}" for name, value in contender.environment.items()]
    run(Contender(contender.name), "time", "-f%M", "-o", figure, "env", *settings, *words)
    return int(figure.read_text()) * 1024


def measure_peaks(bench: Bench) -> None:
    columns = ["bare", "heapledger", "light", "stacks all"]
    print_heading("peak RSS", columns)
    for name, words in workloads(bench).items():
        peaks = {one.name: peak_resident_bytes(bench, one, words)
                 for one in chosen(bench, False, columns)}
        print_row(name, [f"{peaks['bare'] / 2**20:.0f} MiB",
                         *(f"{peaks[one] / peaks['bare'] - 1:+.1%}" for one in columns[1:])])
