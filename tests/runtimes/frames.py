"""Allocates in many kinds of Python frames, and prints what `traceback` says of each place.

Each block has a size of its own, by which the test finds its stack. It runs on Python 3.9 too.
"""

import asyncio
import ctypes
import json
import os
import sys
import threading
import traceback

FIRST_BYTES = 700001
places = {}
# The second kind of library keeps the GIL during a call.
without_gil, with_gil = ctypes.CDLL(None).malloc, ctypes.PyDLL(None).malloc


def size_for(name):
    """Notes the caller's stack, so the call that allocates must be on the same line."""
    frames = [[getattr(frame.f_code, "co_qualname", frame.f_code.co_name),
               frame.f_code.co_filename, line]
              for frame, line in traceback.walk_stack(sys._getframe(1))]
    places[name] = {"size": FIRST_BYTES + len(places), "frames": frames}
    return places[name]["size"]


def keep(name):
    with_gil(size_for(name))


class Cart:
    def __init__(self):
        keep("constructor")

    @property
    def total(self):
        return [keep("comprehension") for _ in range(1)]

    def __del__(self):
        keep("destructor")


def inner_generator():
    yield keep("generator")
    try:
        yield
    except KeyError:
        yield keep("thrown into")


def outer_generator():
    yield from inner_generator()


async def handler():
    await asyncio.sleep(0)
    keep("coroutine")


async def server():
    await asyncio.gather(handler())


def recurse(depth):
    return recurse(depth - 1) if depth else keep("recursion")


def hot(name):
    return name and keep(name)


def größe_主𠀀():
    keep("unicode")


def compare(left, right):
    keep("callback")
    return 0


def generated(name, source, file):
    exec(compile(source, file, "exec"), {"keep": keep, "name": name})


def traced(frame, event, argument):
    return traced


def main():
    without_gil(size_for("released GIL"))
    Cart().total
    generator = outer_generator()
    next(generator), next(generator), generator.throw(KeyError())
    asyncio.run(server())
    recurse(20)
    # The interpreter has specialised the call by the last round, and each thread may have a copy.
    thread = threading.Thread(target=lambda: [hot(name) for name in [None] * 5000 + ["thread"]])
    thread.start()
    thread.join()
    größe_主𠀀()
    sorted([1], key=lambda _: keep("key of sorted"))
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, callback)
    generated("long steps", "x = 1\n" * 300 + "\n" * 70000 + "y = [" + "x + 1, " * 200 + "]\n"
              + "for _ in [0]:\n" + "\n" * 300 + " x = 2\nkeep(name)", "/é/long.py")
    generated("step back", "print(\n" + "\n" * 200 + "end=''\n) or keep(name)", "/主/back.py")
    # Each of these is likely to get the addresses of the one before.
    for i in range(5):
        generated(f"reused {i}", "\n" * i + "keep(name)", "/reused.py")
    sys.settrace(traced)
    keep("traced")
    sys.settrace(None)


if __name__ == "__main__":
    main()
    keep("module")
    with open(os.environ["PLACES"], "w") as out:
        json.dump(places, out)
