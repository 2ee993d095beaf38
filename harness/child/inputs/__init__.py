"""Generates inputs in code, so that the engine and the reference get identical ones without a download.

The reference is the trusted model with which the engine's output is compared.
`adapters` makes LoRA adapters, and `media` makes images and sounds.
"""
