"""What each kind of attachment costs, at its usual size and at ten times that, and what bombs cost.

python -m bench.attachments [kinds] [worst] [postfix]

The last needs root, and the Postfix that scripts/test unpacks.
"""

import bz2
import gzip
import os
import random
import statistics
import sys
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import libarchive
from PIL import Image, ImageDraw, ImageFilter

from postsift.engine.mail.attachments import sandbox
from postsift.engine.mail.message import read_message
from tests.rigs import files
from tests.rigs.common import cpu_seconds, megabytes, open_folder, process_tree, pss_megabytes
from tests.rigs.daemon import Daemon
from tests.rigs.mail import mail, random_text
from tests.rigs.mtas import Postfix

chance = random.Random(1)


def prose(size):
    return "".join(random_text(chance, False) for _ in range(size // 130))


def documents(count):
    return {
        f"papers/{n}.dat": prose(25_000).encode() + chance.randbytes(25_000) for n in range(count)
    }


def seven_zip(inside):
    pieces = []
    with libarchive.custom_writer(
        lambda data: pieces.append(bytes(data)) or len(data), "7zip"
    ) as z:
        for name, data in inside.items():
            z.add_file_from_memory(name, len(data), data)
    return b"".join(pieces)


def sized(width, height, times):
    return round(width * times**0.5), round(height * times**0.5)


def screenshot(size):
    picture = Image.new("RGB", size, "white")
    for top in range(0, size[1], 16):
        ImageDraw.Draw(picture).text((4, top), " ".join(prose(size[0] // 5 + 130).split()), "black")
    return picture


def photo(size):
    grain = Image.effect_noise((size[0] // 4, size[1] // 4), 60).filter(ImageFilter.SMOOTH)
    return grain.resize(size).convert("RGB")


def page(size):
    rows = (f'<tr><td><a href="https://a.test/{n}">{prose(130)}</a>' for n in range(size // 180))
    return f"<table>{''.join(rows)}</table>".encode()


def calendar(events):
    event = "BEGIN:VEVENT\r\nSUMMARY:Meeting\r\nDESCRIPTION:{}\r\nEND:VEVENT\r\n"
    texts = (event.format(prose(2000).replace("\n", "\\n")) for _ in range(events))
    return f"BEGIN:VCALENDAR\r\n{''.join(texts)}".encode()


KINDS = {
    "logo.png": lambda n: files.saved(screenshot(sized(240, 80, n))),
    "screenshot.png": lambda n: files.saved(screenshot(sized(1280, 800, n))),
    "photo.jpg": lambda n: files.saved(photo(sized(2000, 1500, n)), "JPEG"),
    "text.pdf": lambda n: files.pdf(*(prose(2500) for _ in range(2 * n))),
    "scan.pdf": lambda n: files.saved(screenshot(sized(1240, 1754, n)).convert("L"), "PDF"),
    "page.html": lambda n: page(30_000 * n),
    "invite.ics": calendar,
    "message.eml": lambda n: mail(page(30_000 * n).decode(), kind="text/html"),
    "letter.docx": lambda n: files.word_file(documents(2 * n)),
    "letter.doc": lambda n: files.compound({"WordDocument": chance.randbytes(100_000 * n)}),
    "papers.zip": lambda n: files.zipped(documents(20 * n)),
    "papers.7z": lambda n: seven_zip(documents(20 * n)),
    "papers.rar": lambda n: files.rar(documents(20 * n)),
    "papers.tgz": lambda n: files.tarred(documents(20 * n)),
    "winmail.dat": lambda n: files.tnef(documents(4 * n)),
}
WORST = {
    "zip of 1 GB of zeros": lambda: {"a.zip": files.zipped({"a": bytes(10**9)}, zipfile.ZIP_BZIP2)},
    "gzip of 5 GB of zeros": lambda: {"a.gz": gzip.compress(bytes(10**7)) * 500},
    "bzip2 of 400 GB of zeros": lambda: {"a.bz2": bz2.compress(bytes(4 * 10**7)) * 10_000},
    "zip of 200,000 files": lambda: {
        "a.zip": files.zipped(dict.fromkeys(map(str, range(200_000)), ""))
    },
    "zip of 30 MB": lambda: {
        "a.zip": files.zipped({"a.pdf": b"%PDF-" + chance.randbytes(3 * 10**7)})
    },
    "picture of 400 megapixels": lambda: {"a.png": files.blank_png(20_001)},
    "picture of 12 megapixels with alpha": lambda: {
        "a.png": files.saved(Image.new("RGBA", (4000, 3000)))
    },
    "PDF that hangs": lambda: {"a.pdf": files.endless_pdf()},
    "100 such PDFs": lambda: {f"{n}.pdf": files.endless_pdf() for n in range(100)},
    "page of 300,000 open tags": lambda: {"a.html": b"<div><b>" * 150_000},
    "9,000 small zips": lambda: {f"{n}.zip": files.zipped({f"{n}": ""}) for n in range(9000)},
}


def milliseconds(raw, seconds=1.5):
    """Of processor time, in this process and all below it."""
    read_message(raw)
    before, rounds = cpu_seconds(os.getpid()), 0
    while (used := cpu_seconds(os.getpid()) - before) < seconds:
        for _ in range(rounds + 1):
            sandbox._openers.blank.clear()  # as if each picture were new
            read_message(raw)
        rounds += rounds + 1
    return used / rounds * 1000


def peak_megabytes(raw):
    """The most that the largest process below this one holds, as sampled."""
    sandbox._openers.blank.clear()
    reading = threading.Thread(target=read_message, args=(raw,))
    reading.start()
    peak = 0
    while reading.is_alive():
        peak = max(
            [peak, *(megabytes(p, "status", "VmHWM") for p in process_tree(os.getpid())[2:])]
        )
        time.sleep(0.002)
    return peak


def kinds():
    before = cpu_seconds(os.getpid())
    read_message(files.carrying({"a.zip": files.zipped({"a": ""})}))
    print(f"The first attachment: {(cpu_seconds(os.getpid()) - before) * 1000:.0f} ms\n")
    print("| File | Usual size | ms | Ten times that | ms |\n| --- | --- | --- | --- | --- |")
    for name, make in KINDS.items():
        cells = []
        for data in (make(1), make(10)):
            raw = files.carrying({name: data})
            assert not read_message(raw).hazards, name
            cells += [f"{len(data) / 1000:,.0f} KB", f"{milliseconds(raw, 0.7):.1f}"]
        print("|", " | ".join([name, *cells]), "|", flush=True)


def worst():
    print("| Message | ms | Opener's MB | Evidence |\n| --- | --- | --- | --- |")
    for name, make in WORST.items():
        raw = files.carrying(make())
        found = ", ".join(sorted({hazard.danger for hazard in read_message(raw).hazards}))
        cost = f"{milliseconds(raw, 0.3):.0f} | {peak_megabytes(raw):.0f}"
        print(f"| {name} | {cost} | {found or 'none'} |", flush=True)


def postfix(messages=100, senders=4):
    """Zipped programs go through two workers, while hanging PDFs arrive without a pause."""
    program = files.carrying({"a.zip": files.zipped({"a.exe": b"x"})})
    hang = files.carrying({"a.pdf": files.endless_pdf()})
    waits, memory, hangs, is_over = [], [], [], threading.Event()

    def send(raw):
        with mta.smtp() as smtp:
            started = time.monotonic()
            smtp.sendmail("a@sender.test", ["inbox@example.org"], raw)
            return time.monotonic() - started

    def flood():
        while not is_over.is_set():
            hangs.append(send(hang))

    with (
        open_folder() as folder,
        Daemon(folder, listen=Postfix.socket_in(folder), workers=2) as daemon,
        Postfix(folder, daemon.address) as mta,
        ThreadPoolExecutor(senders) as pool,
    ):
        earlier = [mail(), files.carrying({"a.pdf": KINDS["text.pdf"](1)})]
        for raw, label in zip(earlier, ("plain mail", "PDFs"), strict=True):
            list(pool.map(send, [raw] * 20))
            print(f"The daemon after {label}: {pss_megabytes(daemon.process.pid):.0f} MB")
        floods = [pool.submit(flood) for _ in range(senders)]
        for _ in range(messages):
            waits.append(send(program))
            memory.append(pss_megabytes(daemon.process.pid))
            time.sleep(0.1)
        is_over.set()
        [each.result() for each in floods]
        found = sum(b"EXECUTABLE" in raw for raw in mta.delivered(40 + messages + len(hangs)))
    print(f"Beside {len(hangs)} hangs from {senders} senders: {found} of {messages} programs found")
    print(f"Waits: median {statistics.median(waits):.3f} s, longest {max(waits):.2f} s")
    print(f"The daemon at most: {max(memory):.0f} MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (kinds, worst, postfix)}
    for name in sys.argv[1:] or ("kinds", "worst"):
        parts[name]()
        print()
