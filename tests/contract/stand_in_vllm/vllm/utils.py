import importlib


def resolve_obj_by_qualname(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)
