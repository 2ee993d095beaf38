"""Generates two images and two sounds. Any model can tell the two images apart, and the two sounds too."""

from __future__ import annotations

import base64
import io
from typing import Any

SAMPLE_RATE = 16_000
_SIZE = (448, 112)
"""The image is wide and not tall, so that a model which cuts images into tiles makes only a few."""


def image(number: int) -> Any:
    """Image 0 is a red disc on white, and image 1 has yellow stripes on blue.

    Both stay distinct if cropped to the centre.
    """
    from PIL import Image, ImageDraw

    width, height = _SIZE
    picture = Image.new("RGB", _SIZE, "blue" if number else "white")
    draw = ImageDraw.Draw(picture)
    if number:
        for left in range(0, width, 32):
            draw.rectangle((left, 0, left + 12, height), fill="yellow")
    else:
        draw.ellipse((width // 2 - 48, height // 2 - 48, width // 2 + 48, height // 2 + 48), fill="red")
    return picture


def image_url(number: int) -> str:
    file = io.BytesIO()
    image(number).save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def audio(number: int) -> Any:
    """Four seconds of samples. Sound 0 is a tune whose notes fade quickly, and sound 1 is bursts of noise."""
    import numpy

    time = numpy.arange(4 * SAMPLE_RATE) / SAMPLE_RATE
    if number:
        wave = numpy.random.RandomState(0).uniform(-1, 1, len(time)) * numpy.exp(-12 * (time % 0.7))
    else:
        # Each note lasts half a second. Twelve steps of pitch double the frequency.
        pitch_steps = numpy.array([0, 4, 7, 12, 7, 4, 2, 0])[(2 * time).astype(int)]
        phase = 2 * numpy.pi * 262 * 2 ** (pitch_steps / 12) * time
        wave = sum(numpy.sin(multiple * phase) / multiple for multiple in (1, 2, 3)) * numpy.exp(-5 * (time % 0.5))
    return (0.4 * wave).astype(numpy.float32)
