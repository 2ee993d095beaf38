"""Follows a child process to its end, and collects what it reports.

`observe` exchanges messages with the child and enforces the deadlines. It returns an `Observation`, from `observation`,
which holds only facts. Whether the test passed is decided from those afterwards.
"""
