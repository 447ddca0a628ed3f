"""What the tests of Python and other runtimes share."""
