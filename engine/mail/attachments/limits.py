"""What attachments may cost. docs/attachments.md states the same figures."""

# Processor time, so that a busy machine reads as much as an idle one. A reader stops of its own
# accord at the first figure, and is killed at the second.
PATIENT_SECONDS = 0.15
FILE_SECONDS = 0.35
MESSAGE_SECONDS = 0.55
# Less if the text was costly to read, down to the second figure, so that all fits the first.
WITH_TEXT_SECONDS = 0.7
LEAST_MESSAGE_SECONDS = 0.15
# Wall time, after which a scan goes on without the rest. That is evidence of nothing.
WAIT_SECONDS = 5.0
MEMORY = 140_000_000
OPENERS = 8
# Wall time, after which an opener ends: without a file, and with one.
IDLE_SECONDS = 5.0
STALLED_SECONDS = 60.0
# Starting the launcher costs as much as a hundred scans.
LAUNCHER_IDLE_SECONDS = 3600.0

# Of a part as it stands in the message, and of a file that is taken out of a container.
ENCODED_BYTES = 40_000_000
UNPACKED_BYTES = 25_000_000
# The signature of a disk image is the last of the first bytes that are looked at.
HEAD_BYTES = 0x8006
FILES = 200
DEPTH = 5
NAMES = 1_000
HAZARDS_OF_A_KIND = 10
NAME_CHARS = 300
TEXT_CHARS = 20_000
PAGE_BYTES = 2_000_000
PDF_PAGES = 20
PIXELS = 13_000_000

# Past these a file is a bomb.
BOMB_BYTES = 50_000_000
BOMB_RATIO = 200
BOMB_FILES = 10_000
BOMB_PIXELS = 100_000_000
# A larger file may run out of time or memory honestly.
SMALL_BYTES = 2_000_000
