"""Generates inputs in code, so that the engine and the reference get identical ones without a download.

`adapters` makes LoRA adapters, and `media` makes images and sounds.
"""
