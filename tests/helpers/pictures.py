"""Small real images."""

import base64
from io import BytesIO

import PIL.Image


def picture(colour, kind="PNG"):
    PIL.Image.new("RGB", (8, 8), colour).save(saved := BytesIO(), kind)
    return saved.getvalue()


def encoded(colour, kind="PNG"):
    return base64.b64encode(picture(colour, kind)).decode()


def data_url(colour, kind="PNG"):
    return f"data:image/{kind.lower()};base64,{encoded(colour, kind)}"
