"""Reads the files that a message carries, and the files inside them.

`read.py` runs in the scan, and looks only at names and first bytes. Whatever needs a parser goes
through `sandbox.py` to an opener (`opener.py`, `formats/`), a process that `launcher.py` forks and
that can be killed. docs/attachments.md describes the whole.
"""
