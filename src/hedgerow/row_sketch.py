"""What a model keeps of its training rows, to recognise them by."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RowSketch:
    checksum: int
    """Of all the encoded rows, in any order."""
