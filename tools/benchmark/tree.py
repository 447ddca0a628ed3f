"""How long the command takes to read a service of many processes."""

import subprocess

from harness import Bench, Contender, print_heading, print_row, run, with_spread

PROCESSES = 2000


def time_tree(bench: Bench) -> None:
    ours, client = bench.contenders(False)["output none"], Contender("client")
    command = bench.build / "src/cli/heapledger"
    print_heading(f"reading a tree of {PROCESSES:,} processes", ["time"])
    with subprocess.Popen(ours.command([bench.program("workers"), PROCESSES]), env=ours.environ(),
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as service:
        assert service.stdout
        service.stdout.readline()
        query = "select count(pss_bytes) from processes where in_total"
        for words, expected in ((("explain", "--tree", service.pid), f"{PROCESSES:,} processes"),
                                (("report", "--tree", service.pid), f" {PROCESSES} running"),
                                (("sql", "--tree", service.pid, query), f" {PROCESSES} ")):
            outcomes = [run(client, command, *words) for _ in range(bench.rounds)]
            if not all(expected in outcome.output for outcome in outcomes):
                raise SystemExit(f"bench: {words[0]} has not found all the processes")
            print_row(f"`{words[0]} --tree`",
                      [with_spread([outcome.seconds for outcome in outcomes], " s")])
