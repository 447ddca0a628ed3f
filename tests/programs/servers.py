"""Starts real servers under the library, each on a Unix socket, and stops them again."""

import grp
import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support import LIBRARY, check_relations, heapledger, read_dumps, run, wait_for

# Debian keeps servers out of a normal user's PATH.
SERVER_PATH = os.pathsep.join([
    os.environ["PATH"], "/usr/sbin",
    *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))])
# Databases refuse to run as root.
USER = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
AS_USER = [] if os.geteuid() else ["setpriv", f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}",
                                   "--clear-groups"]


def find(program):
    path = shutil.which(program, path=SERVER_PATH)
    assert path, f"{program} is missing: run tools/install-packages slow"
    return path


class Server:
    """A directory that USER owns, and the process that runs in it.

    The directory has a copy of the library, since USER may be unable to read the build tree.
    `variables` adds to the server's environment; with preload=False it runs bare.
    """

    def __init__(self, preload=True, **variables):
        self.directory = Path(tempfile.mkdtemp(prefix="heapledger_test.", dir="/tmp"))
        self.socket = self.directory / "socket"
        self.log = self.directory / "log"
        self.process = self.pid = None
        os.chown(self.directory, USER.pw_uid, USER.pw_gid)
        self.directory.chmod(0o755)
        self.variables = {**variables}
        if preload:
            library = self.directory / LIBRARY.name
            shutil.copy(LIBRARY, library)
            library.chmod(0o755)
            self.variables = {"LD_PRELOAD": library,
                              "HEAPLEDGER_DIR": self.directory / "ledgers",
                              "HEAPLEDGER_OUTPUT": self.directory / "%p.json",
                              "HEAPLEDGER_PROFILE_DIR": self.directory, **variables}

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if self.process and self.process.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.process.wait()
        if failure and self.log.exists():
            print(self.log.read_text(errors="replace"))
        shutil.rmtree(self.directory, ignore_errors=True)

    def prepare(self, program, *words):
        """Runs a set-up step as USER, without the library."""
        run(*AS_USER, find(program), *words, cwd=self.directory, timeout=300)

    def start(self, program, *words, as_user=AS_USER):
        """The kernel ends the server if the tests die first."""
        command = [*as_user, "setpriv", "--pdeathsig=TERM", "env",
                   *(f"{name}={value}" for name, value in self.variables.items()),
                   find(program), *map(str, words)]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=self.directory, stdin=subprocess.DEVNULL,
                                            stdout=log, stderr=log, start_new_session=True)
        self.pid = self.process.pid
        wait_for(lambda: self.process.poll() is not None or self.is_ready(), 120)
        assert self.process.poll() is None, f"{program} did not start"

    def stop(self, number=signal.SIGTERM):
        """Ends it in good order, and returns its snapshots, of which the last is the exit's."""
        self.process.send_signal(number)
        assert self.process.wait(120) == 0
        return self.dumps()

    def connect(self):
        """A binary file that talks to the server."""
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(120)
            client.connect(str(self.socket))
            return client.makefile("rwb")

    def is_ready(self):
        try:
            self.connect().close()
        except (FileNotFoundError, ConnectionRefusedError):
            return False
        return True

    def children(self):
        return [int(pid) for pid in run("pgrep", "-P", self.pid, status=None).stdout.split()]

    def dumps(self, pid=None):
        snapshots = read_dumps(self.directory / f"{pid or self.pid}.json")
        for snapshot in snapshots:
            check_relations(snapshot)
        return snapshots

    def dump_on_signal(self):
        count = len(self.dumps())
        self.process.send_signal(signal.SIGUSR2)
        return wait_for(lambda: self.dumps()[count:])[0]

    def heapledger(self, *words, **arguments):
        return heapledger(*words, **arguments, env={
            **os.environ, "HEAPLEDGER_DIR": str(self.variables["HEAPLEDGER_DIR"])})

    def report(self, *flags, pid=None):
        snapshot = json.loads(
            self.heapledger("report", "--format=json", *flags, pid or self.pid).stdout)
        check_relations(snapshot)
        return snapshot


class Redis(Server):
    def ask(self, *words):
        return run("redis-cli", "-s", self.socket, *words).stdout.strip()

    def info(self, section):
        return dict(line.split(":", 1) for line in self.ask("info", section).splitlines()[1:])

    def benchmark(self, *words):
        run("redis-benchmark", "-s", self.socket, "-q", *words)


@contextmanager
def redis(*flags, **variables):
    with Redis(**variables) as server:
        server.start("redis-server", "--port", 0, "--unixsocket", server.socket, "--save", "",
                     "--enable-debug-command", "yes", *flags)
        yield server


@contextmanager
def memcached(*flags, **variables):
    with Server(**variables) as server:
        server.start("memcached", "-s", server.socket, *flags)
        yield server


class MariaDB(Server):
    def ask(self, query):
        """The rows, as lists of text."""
        done = run("mariadb", "--no-defaults", "-S", self.socket, "-uroot", "-NBe", query)
        return [line.split("\t") for line in done.stdout.splitlines()]

    def sysbench(self, *words):
        return run("sysbench", "--db-driver=mysql", f"--mysql-socket={self.socket}",
                   "--mysql-user=root", "--mysql-db=test", *words, timeout=600).stdout


@contextmanager
def mariadb(*flags, **variables):
    with MariaDB(**variables) as server:
        # A server that starts deletes the temporary tables in its tmpdir, even those of another.
        common = ("--no-defaults", f"--datadir={server.directory}/data",
                  f"--tmpdir={server.directory}",
                  "--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=0")
        server.prepare("mariadb-install-db", *common, "--auth-root-authentication-method=normal")
        server.start("mariadbd", *common, "--skip-networking", f"--socket={server.socket}", *flags)
        server.ask("CREATE DATABASE IF NOT EXISTS test")
        yield server


class PostgreSQL(Server):
    def client(self, program, *words, **arguments):
        return run(find(program), "-h", self.directory, "-p", 5432, "-U", "postgres", *words,
                   "postgres", **arguments)

    def ask(self, query):
        return self.client("psql", "-XAtc", query).stdout.strip()

    def is_ready(self):
        return self.client("pg_isready", "-d", status=None).returncode == 0


@contextmanager
def postgresql(**variables):
    with PostgreSQL(**variables) as server:
        server.prepare("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "--no-sync",
                       "--no-locale")
        server.start("postgres", "-D", "data", "-k", server.directory, "-p", 5432, "-h", "", "-F",
                     "-c", "dynamic_shared_memory_type=mmap")
        yield server


NGINX_CONFIGURATION = """
daemon off;
{user}
worker_processes {workers};
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    gzip on;
    gzip_http_version 1.0;
    gzip_types *;
    server {{ listen unix:{socket}; root .; }}
}}
"""


@contextmanager
def nginx(workers, **variables):
    """Serves its directory. Started by root, it changes the workers' user by itself."""
    with Server(**variables) as server:
        user = f"user {USER.pw_name} {grp.getgrgid(USER.pw_gid).gr_name};" if AS_USER else ""
        (server.directory / "nginx.conf").write_text(
            NGINX_CONFIGURATION.format(user=user, workers=workers, socket=server.socket))
        server.start("nginx", "-p", server.directory, "-c", "nginx.conf", "-e", "stderr",
                     as_user=[])
        yield server
