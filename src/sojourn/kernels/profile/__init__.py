"""Recursions on the match, insert and delete states of a profile. `layout.py` describes their tables."""
