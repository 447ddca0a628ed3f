"""Builds a libFuzzer target with the sanitizers, and runs it from seeds.

A run is short and seeded. For a long one, set FUZZ_RUNS, and FUZZ_SEED=0 for a random seed.
"""

import os
import re

from support import SOURCE, run

CORE = [f"src/{folder}/*.c" for folder in ("base", "ledger", "count", "recorder", "report")]
FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", '-DHEAPLEDGER_VERSION="fuzz"', "-fwrapv", "-g", "-O1",
         "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all",
         *(f"-I{SOURCE / folder}" for folder in ("src", "include"))]


def build_fuzzer(directory, name, patterns, libraries=()):
    """Links tests/fuzz/NAME.c with the sources that match the patterns."""
    sources = [path for pattern in patterns for path in sorted(SOURCE.glob(pattern))]
    fuzzer = directory / f"fuzz-{name}"
    run("clang", *FLAGS, SOURCE / f"tests/fuzz/{name}.c", *sources,
        *(f"-l{library}" for library in libraries), "-o", fuzzer, timeout=900)
    return fuzzer


def run_fuzzer(fuzzer, seeds, runs):
    """Fails on a crash, leak or hang, and leaves that input beside the fuzzer.

    Returns the number of edges covered, by which a test can tell that its seeds were understood.
    """
    corpus = fuzzer.with_suffix(".corpus")
    corpus.mkdir()
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    # Older sanitizer runtimes cannot start under a newer kernel's address randomisation.
    done = run("setarch", "-R", fuzzer, corpus, f"-seed={os.environ.get('FUZZ_SEED', 1)}",
               f"-runs={os.environ.get('FUZZ_RUNS', runs)}", f"-artifact_prefix={fuzzer}.",
               "-timeout=30", timeout=None)
    return int(re.search(r"DONE +cov: (\d+)", done.stderr)[1])
