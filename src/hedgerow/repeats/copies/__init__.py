"""Telling copied rows from rows that repeat by chance."""

from hedgerow.repeats.copies.detect import Copies, find_copies

__all__ = ["Copies", "find_copies"]
