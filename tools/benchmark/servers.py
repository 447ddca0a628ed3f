"""Redis and MariaDB under load, each on a Unix socket, and the cost of reading a ledger."""

import getpass
import re
import resource
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from calls import chosen
from harness import Bench, Contender, cells, print_heading, print_row, run, with_spread

CLIENT = Contender("client")
LIFE_SECONDS = 600


@contextmanager
def serving(contender: Contender, words: Sequence[object],
            probe: Sequence[object]) -> Iterator[None]:
    """A server that ends by itself if the benchmark does not get to stop it."""
    settings = [f"{name}={value}" for name, value in contender.environment.items()]
    command = CLIENT.command(["timeout", LIFE_SECONDS, "env", *settings, *words])
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while subprocess.run(CLIENT.command(probe), capture_output=True).returncode:
                if server.poll() is not None:
                    raise SystemExit(f"bench: {words[0]} did not start")
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


def first_number(pattern: str, text: str) -> float:
    found = re.search(pattern, text)
    assert found, text
    return float(found[1])


def redis_rate(bench: Bench, contender: Contender) -> float:
    socket = bench.scratch / "redis.sock"
    with serving(contender, ["redis-server", "--port", 0, "--unixsocket", socket, "--save", ""],
                 ["redis-cli", "-s", socket, "ping"]):
        load = run(CLIENT, "redis-benchmark", "-s", socket, "-t", "set", "-n", 300_000, "-r",
                   100_000, "-d", 100, "--csv")
    return first_number(r'"SET","([\d.]+)"', load.output)


def mariadb_rate(bench: Bench, contender: Contender) -> float:
    data, socket = bench.scratch / "mariadb", bench.scratch / "mariadb.sock"
    common = ["--no-defaults", f"--datadir={data}", f"--user={getpass.getuser()}"]
    sysbench = ["sysbench", "oltp_read_only", f"--mysql-socket={socket}", "--mysql-db=mysql",
                "--mysql-user=root", "--table-size=20000"]
    is_new = not data.exists()
    if is_new:
        run(CLIENT, "mariadb-install-db", *common, "--auth-root-authentication-method=normal")
    with serving(contender, ["mariadbd", *common, f"--socket={socket}", "--skip-networking"],
                 ["mariadb-admin", "--no-defaults", "-uroot", "-S", socket, "ping"]):
        if is_new:
            run(CLIENT, *sysbench, "prepare")
        load = run(CLIENT, *sysbench, "--threads=4", "--time=3", "run")
    return first_number(r"queries: +\d+ +\(([\d.]+) per sec", load.output)


def time_servers(bench: Bench) -> None:
    columns = ["bare", "bare again", "heapledger"]
    bare, ours = chosen(bench, False, ["bare", "heapledger"])
    contenders = [bare, Contender("bare again", bare.environment), ours]
    print_heading("throughput (more is better)", columns)
    for name, rate in {"Redis, SET": redis_rate, "MariaDB, oltp_read_only": mariadb_rate}.items():
        figures = bench.alternate(contenders, lambda contender: rate(bench, contender))
        print_row(name, cells(figures, columns, "/s"))


@contextmanager
def holding_threads(bench: Bench, threads: int) -> Iterator[int]:
    """The pid of a program under the library, which has that many threads by now."""
    ours = bench.contenders(False)["output none"]
    command = ours.command([bench.program("hold"), threads, 1, 100, 0, "wait"])
    with subprocess.Popen(command, env=ours.environ(), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as program:
        assert program.stdout
        program.stdout.readline()
        yield program.pid


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_readers(bench: Bench) -> None:
    command, seconds = bench.build / "src/cli/heapledger", 20
    print_heading("reading a ledger", ["cost"])
    with holding_threads(bench, 10_000) as pid:
        dump, page = bench.scratch / "threads.json", bench.scratch / "threads.html"
        dump.write_text(run(CLIENT, command, "report", "--format=json", pid).output)
        for words in (("explain", pid), ("report", pid), ("profile", "top", pid), ("metrics",),
                      ("record", dump, "--html", page)):
            times = [run(CLIENT, command, *words).seconds for _ in range(bench.rounds)]
            print_row(f"`{words[0]}` on 10,000 threads", [with_spread(times, " s")])
    with holding_threads(bench, 100) as pid:
        before = children_cpu_seconds()
        # script gives top a terminal; timeout's status says that top ran to the end.
        run(Contender("top", {"TERM": "xterm"}), "script", "-qec",
            f"timeout --foreground {seconds} {command} top {pid}; test $? = 124", "/dev/null")
        share = (children_cpu_seconds() - before) / seconds
    print_row("`top` on 100 threads", [f"{share:.2%} of a core"])
