"""A stand-in for a plugin's functions."""

import contextlib
import enum
import logging
import os

Mode = enum.Enum("Mode", "FAST")
seen = []


def echo(*args, **kwargs):
    return args, kwargs


def remember():
    seen.append(1)
    return len(seen)


def refuse(kind=ValueError):
    raise kind("not on this device")


def speak():
    logging.getLogger("quiet").debug("a %s", "detail")
    logging.getLogger("loud").warning("falling back")
    print("printed")
    os.environ["ACME_METHOD"] = os.environ.pop("ACME_WISH")


def allocate():
    try:
        from acme_driver.memory import Pool

        return Pool.open(3, zeroed=True).size()
    except (ImportError, OSError) as error:
        return type(error).__name__


def import_late():
    from vllm.config import Gone

    return Gone


def swallowing():
    return contextlib.suppress(Exception)
