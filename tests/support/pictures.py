"""Images and PDFs for tests, and reading them back out of a model's input."""

import base64
import io
import random

from PIL import Image
from pypdf import PdfWriter


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def plain(width, height, colour="red", kind="PNG", **options):
    return encoded(Image.new("RGB", (width, height), colour), kind, **options)


def static(width, height, seed=0):
    pixels = random.Random(seed).randbytes(width * height * 3)
    return encoded(Image.frombytes("RGB", (width, height), pixels), compress_level=0)


def pdf(pages, password=None):
    writer, buffer = PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(100, 100)
    if password:
        writer.encrypt(password, algorithm="RC4-128")
    writer.write(buffer)
    return buffer.getvalue()


def text_of(turn):
    return turn["content"] if isinstance(turn["content"], str) else turn["content"][0]["text"]


def sources(turns):
    """The base64 of each part after the text, in Anthropic's format."""
    return [
        part["source"]["data"]
        for turn in turns
        if isinstance(turn["content"], list)
        for part in turn["content"][1:]
    ]


def decoded(source):
    image = Image.open(io.BytesIO(base64.b64decode(source)))
    image.load()
    return image
