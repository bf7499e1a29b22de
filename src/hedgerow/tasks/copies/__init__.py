"""Telling copied rows from rows that repeat by chance. A sample weight counts as repeats."""

from hedgerow.tasks.copies.detect import Copies, find_copies

__all__ = ["Copies", "find_copies"]
