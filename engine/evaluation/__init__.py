"""Measures models on labelled mail, and reports on them."""
