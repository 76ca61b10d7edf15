"""The text and links of a PDF, and the QR codes on its first page."""

import ctypes
import math
from collections.abc import Iterator
from typing import Any

import pypdfium2  # type: ignore[import-untyped]
from pypdfium2 import raw

from postsift.engine.mail.attachments import limits
from postsift.engine.mail.attachments.formats import Patience, Read, member
from postsift.engine.mail.attachments.formats.pictures import codes_in
from postsift.engine.mail.attachments.found import File, Shown
from postsift.engine.mail.limits import LINKS
from postsift.engine.mail.links import Link, link_to, links_in_text

# Without this, PDFium reads through all the fonts of the machine, at the first file's expense.
_NO_FOLDERS = (ctypes.POINTER(ctypes.c_char) * 1)()
raw.FPDF_DestroyLibrary()
raw.FPDF_InitLibraryWithConfig(raw.FPDF_LIBRARY_CONFIG(version=2, m_pUserFontPaths=_NO_FOLDERS))

# 140 dots an inch on A4, which reads a code of 15 mm.
_PAGE_PIXELS = 1_900_000
_TEXT_CHARS = 6_000
# The smallest code has 21 rows, and takes as many lines of text or over 100 lines of a path.
_ROWS_OF_A_CODE, _SEGMENTS_OF_A_CODE = 21, 100
_SIDE_OF_A_CODE = 300
_EMBEDDED_FILES = 20


def read(file: File, patience: Patience) -> Iterator[Read]:
    with pypdfium2.PdfDocument(file.data) as document:
        first, chars = document[0], 0
        for number in range(min(len(document), limits.PDF_PAGES)):
            if number and patience.is_half_over:
                break
            page = document[number] if number else first
            text = page.get_textpage().get_text_range() if chars < _TEXT_CHARS else ""
            chars += len(text)
            text = text.replace("\r\n", "\n")
            yield Shown(text, [*_link_annotations(document, page), *links_in_text(text)])
            yield None
            if number:
                page.close()
        for number in range(min(document.count_attachments(), _EMBEDDED_FILES)):
            embedded = document.get_attachment(number)
            yield from member(File(embedded.get_name(), data=bytes(embedded.get_data())))
        if not patience.is_over:
            yield _codes_on(first)


def _link_annotations(document: Any, page: Any) -> Iterator[Link]:
    position, link, target = ctypes.c_int(0), raw.FPDF_LINK(), ctypes.create_string_buffer(32_768)
    while position.value < LINKS and raw.FPDFLink_Enumerate(page, position, ctypes.byref(link)):
        action = raw.FPDFLink_GetAction(link)
        if action and 0 < raw.FPDFAction_GetURIPath(document, action, target, 32_768) <= 32_768:
            yield link_to(target.value.decode(errors="replace"))


def _codes_on(page: Any) -> Shown:
    width, height = page.get_size()
    finest = math.sqrt(_PAGE_PIXELS / (width * height))
    scale = min(max(_finest_detail(page), finest / 2), finest)
    bitmap = page.render(scale=scale, grayscale=True, may_draw_forms=False)
    return codes_in(bytes(bitmap.buffer), bitmap.stride, bitmap.height)


def _finest_detail(page: Any) -> float:
    """In pixels a point. Coarse pictures and a few lines show no more if drawn larger."""
    if raw.FPDFPage_CountObjects(page) >= _ROWS_OF_A_CODE:
        return math.inf
    finest, segments = 0.0, 0
    for each in page.get_objects(max_depth=1):
        if each.type == raw.FPDF_PAGEOBJ_IMAGE:
            left, bottom, right, top = each.get_bounds()
            # A tiny picture may have one pixel for each square of a code, which is too few.
            side = max(*each.get_px_size(), _SIDE_OF_A_CODE)
            finest = max(finest, side / max(right - left, top - bottom, 1))
        elif each.type == raw.FPDF_PAGEOBJ_PATH:
            segments += raw.FPDFPath_CountSegments(each)
        elif each.type != raw.FPDF_PAGEOBJ_TEXT:
            return math.inf
    return finest if segments < _SEGMENTS_OF_A_CODE else math.inf
