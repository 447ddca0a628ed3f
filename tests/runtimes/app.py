"""A Flask service with a route for each way to leak, and one that does not."""

import functools
import itertools

import extension
import flask
import numpy

app = flask.Flask(__name__)
numbers = itertools.count()
kept = []


@app.route("/dicts")
def dicts():
    kept.extend({"id": i, "name": f"visitor {i}"} for i in itertools.islice(numbers, 200))  # dicts
    return "ok"


@app.route("/bytes")
def large_bytes():
    kept.append(b"x" * (64000 + next(numbers) % 2))  # bytes
    return "ok"


@app.route("/numpy")
def arrays():
    kept.append(numpy.ones(8000))  # numpy
    return "ok"


@app.route("/extension")
def handles():
    extension.open_handle(64000)  # extension
    return "ok"


@functools.lru_cache(maxsize=100)
def page(number):
    return [{"id": i, "name": f"page {number}"} for i in range(200)]


@app.route("/cache")
def cached():
    return str(len(page(next(numbers))))
