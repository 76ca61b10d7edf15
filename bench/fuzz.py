"""Fuzzes the reader for crashes and for cost. Needs `pip install atheris`.

python -m bench.fuzz FOLDER [LIBFUZZER OPTIONS], such as -max_total_time=600. FOLDER keeps the
corpus, and gets a find-* file for each message that fails a step or costs too much.
"""

import logging
import random
import sys
import time
import zlib
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["postsift.engine.mail"]):
    from postsift.engine.mail.limits import LimitError
    from postsift.engine.mail.message import read_body, read_head

from bench.hostile import HTML, SHAPES
from tests.integration.test_against_chromium import generated_page
from tests.rigs.common import ROOT
from tests.unit.mail.test_against_email import generated_part, mutated

# A short input cannot be slow unless it is exponential. So a piece of it is also repeated to this
# size, at which anything worse than linear stands out.
GROWN_BYTES = 60_000
SECONDS = 0.5


class Complaints(logging.Handler):
    count = 0

    def emit(self, record):
        self.count += bool(record.exc_info)


def seed(folder):
    chance = random.Random(0)
    messages = [path.read_bytes()[:3000] for path in ROOT.glob("tests/cases/**/*.eml")]
    messages += [build(600)[:3000] for build in SHAPES.values()]
    messages += [HTML + generated_page(chance).encode() for _ in range(150)]
    messages += [mutated(generated_part(chance), chance) for _ in range(50)]
    for number, raw in enumerate(messages):
        (folder / f"seed-{number}").write_bytes(raw)


def grown(raw):
    chance = random.Random(zlib.crc32(raw))
    start = chance.randrange(len(raw))
    piece = raw[start : start + chance.choice([1, 2, 3, 5, 8, 13, 30, 80])]
    return raw[:start] + piece * (GROWN_BYTES // len(piece)) + raw[start:]


def main():
    folder, complaints = Path(sys.argv[1]), Complaints()
    folder.mkdir(exist_ok=True)
    seed(folder)
    logging.getLogger().addHandler(complaints)

    def read(raw):
        before, started = complaints.count, time.process_time()
        try:
            read_body(read_head(raw), open_files=lambda *_: [])
        except LimitError:
            return
        kind = "fault" * (complaints.count > before) or "slow" * (
            time.process_time() - started > SECONDS
        )
        if kind:
            (folder / f"find-{kind}-{zlib.crc32(raw):08x}").write_bytes(raw)

    def try_one(raw):
        read(raw)
        if raw and zlib.crc32(raw) % 24 == 0:
            read(grown(raw))

    atheris.Setup([*sys.argv, "-max_len=3000", f"-artifact_prefix={folder}/find-"], try_one)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
