"""Imports every module that defines messages, because a message can be decoded only once its class is defined."""

from . import common, contract, discover, doctor, engine, fetch, miniature, packages, readback, reference, transcript  # noqa: F401
