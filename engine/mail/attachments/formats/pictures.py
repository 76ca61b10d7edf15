"""QR codes in pictures."""

import io
from collections.abc import Iterator
from importlib import import_module

import zxingcpp
from PIL import AvifImagePlugin, Image

from postsift.engine.mail.attachments import limits
from postsift.engine.mail.attachments.formats import Patience, Read
from postsift.engine.mail.attachments.found import File, Hazard, Shown
from postsift.engine.mail.links import Link, link_to, links_in_text

# Only what mail clients show. Some of Pillow's other plugins run programs.
_FORMATS = ("Png", "Jpeg", "Gif", "WebP", "Bmp", "Tiff", "Avif")
for _plugin in _FORMATS:
    import_module(f"PIL.{_plugin}ImagePlugin")
Image.MAX_IMAGE_PIXELS = None
AvifImagePlugin.DEFAULT_MAX_THREADS = 1  # an opener may start none
_QR_CODES = zxingcpp.barcode_formats_from_str("QRCode")
_SEARCHED_PIXELS = 4_000_000
_PHOTO_SIDE = 1000
_TINY_SIDE = 150


def read(file: File, patience: Patience) -> Iterator[Read]:
    picture: Image.Image = Image.open(io.BytesIO(file.data), formats=_FORMATS)
    width, height = picture.size
    if width * height > max(limits.BOMB_PIXELS, len(file.data) * 100):
        yield Hazard("bomb", file.name, f"is a picture of {width:,} by {height:,} pixels")
        return
    picture.draft("L", (_PHOTO_SIDE, _PHOTO_SIDE))  # JPEG can decode less than the whole
    if picture.width * picture.height > limits.PIXELS:
        return
    if picture.has_transparency_data:
        paint = picture if picture.mode in ("RGBA", "LA") else picture.convert("RGBA")
        picture = Image.new("L", paint.size, 255)
        picture.paste(paint.convert("L"), mask=paint)
    picture = picture.convert("L")
    if picture.width * picture.height > _SEARCHED_PIXELS:
        picture = picture.reduce(2)
    elif max(picture.size) < _TINY_SIDE:  # the message may have it shown larger
        picture = picture.resize((picture.width * 2, picture.height * 2), Image.Resampling.NEAREST)
    yield codes_in(picture.tobytes(), picture.width, picture.height)


def codes_in(grey: bytes, width: int, height: int) -> Shown:
    pixels = memoryview(grey).cast("B", (height, width))
    links: list[Link] = []
    # The search finds a QR code at any angle without turning the picture.
    for code in zxingcpp.read_barcodes(pixels, _QR_CODES, try_rotate=False):
        whole = link_to(code.text)
        links += [whole] if whole.host and " " not in whole.target else links_in_text(code.text)
    return Shown("", links)
