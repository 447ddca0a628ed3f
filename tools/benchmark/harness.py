"""Runs a program under each contender in turn, and prints ratios with their spread."""

import math
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

JEMALLOC = "libjemalloc.so.2"


@dataclass(frozen=True)
class Contender:
    name: str
    environment: dict[str, str] = field(default_factory=dict)
    launcher: tuple[str, ...] = ()
    # The slow ones get a smaller share of the work, where the figure is per call.
    slowness: int = 1

    def command(self, words: Sequence[object]) -> list[str]:
        return [*self.launcher, *(str(word) for word in words)]

    def environ(self) -> dict[str, str]:
        return {**os.environ, **self.environment}


@dataclass(frozen=True)
class Outcome:
    output: str
    seconds: float


@dataclass(frozen=True)
class Bench:
    build: Path
    scratch: Path
    rounds: int

    def program(self, name: str) -> Path:
        return self.build / "tools/benchmark" / name

    def contenders(self, jemalloc: bool) -> dict[str, Contender]:
        """By column; the first is the bare allocator."""
        after = f" {JEMALLOC}" if jemalloc else ""
        ours = {"LD_PRELOAD": f"{self.build}/src/libheapledger.so{after}"}
        bare = {"LD_PRELOAD": after.strip()}
        everyone = [
            Contender("bare", bare),
            Contender("header only", {"LD_PRELOAD": f"{self.program('libfloor.so')}{after}"}),
            Contender("heapledger", ours),
            Contender("light", {**ours, "HEAPLEDGER_MODE": "light"}),
            Contender("stacks all", {**ours, "HEAPLEDGER_STACKS": "all"}, slowness=3),
            Contender("precision peak", {**ours, "HEAPLEDGER_PRECISION": "peak"}, slowness=2),
            Contender("precision 0", {**ours, "HEAPLEDGER_PRECISION": "0"}, slowness=3),
            Contender("output none", {**ours, "HEAPLEDGER_OUTPUT": "none"}),
        ]
        if jemalloc:
            everyone.append(Contender("jemalloc prof", {**bare, "MALLOC_CONF": "prof:true"}))
        else:
            trace = ("heaptrack", "-o", str(self.scratch / "heaptrack"))
            everyone.append(Contender("memusage", {"LD_PRELOAD": "libmemusage.so"}, slowness=2))
            everyone.append(Contender("heaptrack", launcher=trace, slowness=5))
        return {contender.name: contender for contender in everyone}

    def alternate(self, contenders: Sequence[Contender],
                  measure: Callable[[Contender], float], share: float = 1
                  ) -> dict[str, list[float]]:
        """Each round takes them in the opposite order to the last, so that drift cancels."""
        figures: dict[str, list[float]] = {contender.name: [] for contender in contenders}
        for number in range(math.ceil(self.rounds * share)):
            for contender in reversed(contenders) if number % 2 else contenders:
                figures[contender.name].append(measure(contender))
        return figures


def run(contender: Contender, *words: object) -> Outcome:
    start = time.perf_counter()
    with subprocess.Popen(contender.command(words), env=contender.environ(), text=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as child:
        assert child.stdout
        output = child.stdout.read()
    if child.returncode:
        raise SystemExit(f"bench: {words[0]} failed under {contender.name}: {child.returncode}")
    return Outcome(output, time.perf_counter() - start)


def printed_figure(contender: Contender, *words: object) -> float:
    """The number that a benchmark program prints, among whatever a launcher says."""
    lines = run(contender, *words).output.splitlines()
    return next(float(line) for line in lines if line.replace(".", "", 1).isdigit())


def ratios(figures: Sequence[float], bare: Sequence[float]) -> list[float]:
    return [figure / reference for figure, reference in zip(figures, bare)]


def with_spread(values: Sequence[float], unit: str = "x") -> str:
    """The median, and half the distance between the quartiles."""
    middle = statistics.median(values)
    low, _, high = statistics.quantiles(values, n=4) if len(values) > 1 else (middle,) * 3
    digits = 2 if middle < 10 else 1 if middle < 100 else 0
    return f"{middle:,.{digits}f}{unit} ±{(high - low) / 2:,.{digits}f}"


def cells(figures: dict[str, list[float]], columns: Sequence[str], unit: str) -> list[str]:
    """The bare figure, and the others as ratios to the bare one of the same round."""
    return [with_spread(figures[name], unit) if name == "bare"
            else with_spread(ratios(figures[name], figures["bare"])) if name in figures
            else "" for name in columns]


def print_heading(title: str, columns: Sequence[str]) -> None:
    print()
    print_row(title, columns)
    print_row("---", ["---"] * len(columns))


def print_row(name: str, values: Sequence[str]) -> None:
    print("| " + " | ".join([name, *values]) + " |", flush=True)
