"""Usage: with_debuginfod.py DIRECTORY BUILD_ID COMMAND...

Runs a command while a debuginfod serves the directory at http://127.0.0.1:8002. Run it in a new
network namespace: debuginfod listens on every interface, and there it finds only the loopback.
"""

import fcntl
import http.client
import socket
import struct
import subprocess
import sys
import time

SIOCSIFFLAGS, IFF_UP, PORT = 0x8914, 1, 8002


def serves(build_id):
    connection = http.client.HTTPConnection("127.0.0.1", PORT)
    try:
        connection.request("GET", f"/buildid/{build_id}/debuginfo")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def main(directory, build_id, *command):
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    with subprocess.Popen(["timeout", "100", "debuginfod", "-d", ":memory:", "-p", str(PORT),
                           "-c1", "-F", directory], env={"PATH": "/usr/local/bin:/usr/bin:/bin"},
                          stdout=subprocess.DEVNULL) as server:
        while server.poll() is None and not serves(build_id):
            time.sleep(0.05)
        status = server.returncode or subprocess.call(command)
        server.terminate()
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
