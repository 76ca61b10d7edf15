"""Scores what a message says."""

from pathlib import Path

STARTER = Path(__file__).parent / "starter"
