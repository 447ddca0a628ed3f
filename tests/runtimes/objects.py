"""Usage: objects.py SCENE. Keeps objects of many kinds, and ends without freeing them.

Under tracemalloc, it also prints the bytes that each of its lines holds. It runs on Python 3.9 too.
"""

import json
import os
import sys
import threading
import tracemalloc

COUNT = 20000
kept = []


class Point:
    def __init__(self, number):
        self.number = number


def fill(count=COUNT):
    zeros = os.open("/dev/zero", os.O_RDONLY)
    # With one byte waiting, a read allocates what was asked for and then shrinks it.
    read_end, write_end = os.pipe()
    slots = [[None] * 6 for _ in range(count)]
    for i in range(count):
        slots[i][0] = f"{i:200}"  # strings
        slots[i][1] = {"id": None, "name": None}  # dicts
        slots[i][2] = Point(None)  # instances
        slots[i][3] = bytes(300 + i % 400)  # on both sides of 512 bytes
        slots[i][4] = os.read(zeros, 100)  # small reads
        os.write(write_end, b"x" * 200)
        slots[i][5] = os.read(read_end, 4096)  # shrunk
    grown = [bytearray(8) for _ in range(count)]
    for one in grown:
        one += b"x" * 300  # grown
    kept.extend([slots, grown])
    dropped = [f"{i:300}" for i in range(count)]  # dropped
    del dropped


def plain():
    fill()


def threads():
    workers = [threading.Thread(target=fill, args=[COUNT // 4]) for _ in range(4)]
    for one in workers:
        one.start()
    for one in workers:
        one.join()


def under_tracemalloc():
    tracemalloc.start()
    fill()
    print(json.dumps({one.traceback[0].lineno: one.size
                      for one in tracemalloc.take_snapshot().statistics("lineno")
                      if one.traceback[0].filename == __file__}), flush=True)


def after_tracemalloc():
    tracemalloc.start()
    tracemalloc.stop()
    fill()


def reused():
    """The first line takes from the free lists what the second has made and dropped."""
    for i in range(3 * COUNT):
        kept.append(({"name": f"{i:100}"}, [], i / 2))  # leaks
        json.dumps(({"a": i}, {"b": i}, [], [], (i, i, i), i / 3, i / 7))  # keeps nothing


def evicted():
    """The second line takes from the free lists what the first has cached for a long time."""
    cache = [None] * 2000
    for i in range(3 * COUNT):
        cache[i % len(cache)] = json.loads('{"a": [], "b": 1.5}')  # caches
        kept.append({"list": [], "number": i / 2})


def nested():
    """Each of these would overflow the stack, if CPython did not put off the inner parts."""
    fill(1000)
    for wrap in lambda inner: [inner], lambda inner: (inner,), lambda inner: {0: inner}:
        chain = None
        for _ in range(500000):
            chain = wrap(chain)
        del chain


def in_child():
    """The child frees what it has inherited, and its dump is the only one."""
    fill()
    if os.fork():
        os.wait()
        os.execve("/bin/true", ["true"], {})
    kept.clear()
    fill()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    os._exit(0)
