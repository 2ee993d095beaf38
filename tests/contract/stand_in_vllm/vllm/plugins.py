import logging
import os
from importlib.metadata import entry_points


def load_group(group):
    for point in entry_points(group=group):
        if point.name in os.environ.get("VLLM_PLUGINS", point.name).split(","):
            try:
                yield point.load()
            except Exception:
                logging.getLogger(__name__).exception("Failed to load plugin %s", point.name)


def load_general_plugins():
    for register in load_group("vllm.general_plugins"):
        register()
