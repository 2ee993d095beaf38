"""The ways in which the stand-in goes wrong. A case lists them by where they strike: `at: {build: [hang]}`."""

import builtins
import json
import logging
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import threading
import time
import types
from pathlib import Path


def strike(point, options):
    for name in options.get("at", {}).get(point, ()):
        globals()[name](options)


def crash(options):
    raise RuntimeError("the stand-in crashes")


def say(options):
    """Raises `text`, or what `file` holds, under the class that `type` names."""
    name = options.get("type", "RuntimeError")
    kind = getattr(builtins, name, None) or type(name, (RuntimeError,), {})
    raise kind(_text(options))


def abort(options):
    """As a runtime does: it prints `text`, and ends the process."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print(_text(options), file=sys.stderr, flush=True)
    os.abort()


def abort_worker(options):
    _worker(abort, options).join()
    raise RuntimeError("Engine core initialization failed. See root cause above.")


def litter(options):
    tempfile.mkdtemp()


def hang(options):
    time.sleep(600)


def segfault(options):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.kill(os.getpid(), signal.SIGSEGV)


def recover(options):
    try:
        raise ValueError("no fast kernel for this shape")
    except ValueError:
        logging.getLogger("vllm.v1.engine.core").exception("using the slow kernel")


def lose_worker(options):
    _worker(segfault, options).join()


def kill_slow_worker(options):
    worker = _worker(hang, options)
    worker.kill()
    worker.join()


def leak(options):
    """Leaves 1 GiB on the visible unit, in the file that the device's query prints."""
    path = Path(options["memory"])
    units = json.loads(path.read_text())
    units[int(os.environ["ACME_VISIBLE_DEVICES"])]["used_bytes"] += 2**30
    path.write_text(json.dumps(units))


def change_query(options):
    """From now on the device's query prints `query`."""
    Path(options["memory"]).write_text(options["query"])


def note_configuring(options):
    """Takes `configure_sleep` seconds, and then adds a line to the trace."""
    time.sleep(options.get("configure_sleep", 0))
    _note(options, "configured")


def use_the_runtime(options):
    sys.modules["torch"].npu._lazy_init()
    _note(options, "used the runtime")


def crash_if_the_unit_is_busy(options):
    lines = Path(options["trace"]).read_text().splitlines()
    if sum('"start"' in line for line in lines) % 2:  # A build has begun, and has not ended.
        _note(options, "found the unit busy")
        crash(options)


def _note(options, event):
    if "trace" in options:
        with Path(options["trace"]).open("a") as file:
            print(json.dumps({"tag": options.get("tag"), "event": event, "end": time.time()}), file=file)


def _text(options):
    return Path(options["file"]).read_text() if "file" in options else options["text"]


def _worker(target, options):
    worker = multiprocessing.get_context("fork").Process(target=target, args=(options,))
    worker.start()
    return worker


def at_import():
    """No case's options are known by then, so variables ask for these."""
    if "STAND_IN_HANGS_AT_IMPORT" in os.environ:
        print("loading the driver")
        hang({})
    if "STAND_IN_RUNTIME" in os.environ:
        torch = sys.modules.setdefault("torch", types.ModuleType("torch"))
        vars(torch).update(float16="float16", npu=types.SimpleNamespace(_lazy_init=bool))
    if "STAND_IN_THREAD" in os.environ:
        threading.Thread(target=hang, args=({},), daemon=True).start()


def in_a_batch(arguments, prompts):
    """Set by a variable, so that it is none of the case's settings: `{"size": 3, "needs": {"seed": 7}}`.

    With `every` and `file`, it strikes only in every so many of the engines that come as far.
    """
    fault = json.loads(os.environ.get("STAND_IN_BATCH_FAULT", "null"))
    if not fault or len(prompts) < fault["size"] or not fault["needs"].items() <= arguments.items():
        return
    if "file" in fault:
        with Path(fault["file"]).open("a") as file:
            file.write(".")
            if file.tell() % fault["every"] != 1:
                return
    raise RuntimeError(f"the stand-in cannot take {len(prompts)} requests")


def crash_if_forked(options):
    """A fork has the command line of its fork server."""
    if sys.argv[1] == "server":
        crash(options)


def crash_if_the_cache_is_warm(options):
    compiled = Path(os.environ["VLLM_CACHE_ROOT"], "compiled")
    if compiled.exists():
        crash(options)
    compiled.touch()
