"""What a gate in CI costs, beside the tools that teams use for the same job."""

from harness import Bench, Contender, cells, print_heading, print_row, run
from programs import workloads


def time_gates(bench: Bench) -> None:
    # The limits are never reached, but the leak gate sorts every live stack all the same.
    command = (str(bench.build / "src/cli/heapledger"), "run", "--output=none")
    valgrind = ("valgrind", "--leak-check=full", "--undef-value-errors=no")
    contenders = [
        Contender("bare"),
        *(Contender(flag, launcher=(*command, f"{flag}=100G", "--"))
          for flag in ("--max-rss", "--max-peak", "--max-leak")),
        Contender("heaptrack", launcher=("heaptrack", "-o", str(bench.scratch / "heaptrack"))),
        Contender("valgrind", launcher=valgrind),
    ]
    columns = [contender.name for contender in contenders]
    print_heading("time under a gate", columns)
    for name, words in workloads(bench).items():
        figures = bench.alternate(contenders, lambda one: run(one, *words).seconds, share=1 / 3)
        print_row(name, cells(figures, columns, " s"))
