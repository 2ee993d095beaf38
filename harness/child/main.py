"""Runs one job: reads the request, hands it to the module that it names, and reports any error."""

from __future__ import annotations

import importlib
import os
import sys
import traceback

from . import notes, server
from .channel import Channel


def main(role: str, descriptor: int) -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    if role == "server":
        descriptor = server.serve(descriptor)
    channel = Channel(descriptor)
    request = channel.receive()
    os.environ[notes.FOLDER] = request["notes"]
    notes.watch()
    channel.send("hello", keeper=os.getppid())
    try:
        orderly = importlib.import_module(f".{request['job']}", __package__).run(request, channel)
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        traceback.print_exc()
        channel.send("error", **notes.describe(error))
        orderly = False
    if not orderly:  # Unloading torch takes a second, which only an engine's own shutdown is worth.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)
