"""Compiling, threads, progress and hashing. Nothing here knows of tables or models."""

import time

IMPORTED_AT = time.time()
"""The time of this import, which comes before that of any module of kernels."""
