"""What a gate in CI costs, beside the tools that teams use for the same job."""

from harness import Bench, Contender, cells, print_heading, print_row, run
from programs import workloads

# Its quick unwinder needs frame pointers, which these programs lack. Its report is left out, as
# the gate's is.
WHOLE_STACKS = "fast_unwind_on_malloc=0:malloc_context_size=64:symbolize=0:exitcode=0"


def time_gates(bench: Bench) -> None:
    # The limits are never reached, but the leak gate scans every process all the same.
    command = (str(bench.build / "src/cli/heapledger"), "run", "--output=none")
    valgrind = ("valgrind", "--leak-check=full", "--undef-value-errors=no")
    # GCC 12's crashes if signal comes before the first malloc, which libstdc++ makes as it loads.
    sanitizer = run(Contender("gcc"), "gcc", "-print-file-name=liblsan.so").output.strip()
    sanitizer += " libstdc++.so.6"
    contenders = [
        Contender("bare"),
        bench.contenders(False)["heapledger"],
        *(Contender(flag, launcher=(*command, f"{flag}=100G", "--"))
          for flag in ("--max-rss", "--max-peak", "--max-leak")),
        Contender("LeakSanitizer", {"LD_PRELOAD": sanitizer, "LSAN_OPTIONS": WHOLE_STACKS}),
        Contender("heaptrack", launcher=("heaptrack", "-o", str(bench.scratch / "heaptrack"))),
        Contender("valgrind", launcher=valgrind),
    ]
    columns = [contender.name for contender in contenders]
    print_heading("time under a gate", columns)
    for name, words in workloads(bench).items():
        figures = bench.alternate(contenders, lambda one: run(one, *words).seconds, share=1 / 3)
        print_row(name, cells(figures, columns, " s"))
