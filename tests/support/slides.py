"""Synthetic slides with text, and videos of them."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT = 854, 480
SAMPLE_INTERVAL_S = 5
#: Smoothed noise, for a camera's picture.
SCENE = Image.fromarray(np.random.default_rng(0).integers(30, 220, (30, 60, 3), np.uint8)).resize((1800, 900))


def draw_text(image, position, text, size, color="black", **options):
    ImageDraw.Draw(image).text(position, text, color, ImageFont.load_default(size), **options)
    return image


def render_slide(heading="", body=(), background="white", color="black"):
    image = Image.new("RGB", (WIDTH, HEIGHT), background)
    draw_text(image, (50, 30), heading, 34, color)
    for index, text in enumerate(body):
        draw_text(image, (60, 150 + 40 * index), text, 22, color)
    return image


def render_footage(index):
    left, top = 37 * index % 900, 11 * index % 400
    return SCENE.crop((left, top, left + WIDTH, top + HEIGHT))


def add_inset(image, index):
    image = image.copy()
    image.paste(render_footage(index).resize((170, 120)), (670, 320))
    return image


def write_images(path, images):
    """Each image is a keyframe, and is shown for SAMPLE_INTERVAL_S."""
    with av.open(path, "w") as container:
        options = {"g": "1", "preset": "ultrafast", "qp": "26"}
        stream = container.add_stream("libx264", Fraction(1, SAMPLE_INTERVAL_S), options, width=WIDTH, height=HEIGHT)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return path
