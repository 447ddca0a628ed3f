"""What a call costs after an attach, beside light mode from the start."""

import subprocess
from functools import partial

from calls import ALLOCATORS, PAIRS
from harness import Bench, Contender, cells, print_heading, print_row, run


def churn(bench: Bench, mode: str, contender: Contender) -> float:
    words = [bench.program("churn"), mode, 3 * PAIRS, "wait"]
    with subprocess.Popen(contender.command(words), env=contender.environ(), text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as program:
        assert program.stdout and program.stdout.readline() == "ready\n"
        if contender.name == "attached":
            run(Contender("attach"), bench.build / "src/cli/heapledger", "attach", program.pid)
        return float(program.communicate("")[0])


def time_attached(bench: Bench) -> None:
    columns = ["bare", "light", "attached"]
    print_heading("time for a call", columns)
    for allocator, jemalloc in ALLOCATORS.items():
        known = bench.contenders(jemalloc)
        contenders = [known["bare"], known["light"],
                      Contender("attached", known["bare"].environment)]
        for name, mode in {"malloc and free": "one", "realloc": "realloc"}.items():
            figures = bench.alternate(contenders, partial(churn, bench, mode), share=3)
            print_row(f"{allocator}, {name}", cells(figures, columns, " ns"))
