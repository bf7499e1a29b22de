"""Compiling, threads, progress and hashing. Nothing here knows of tables or models."""

import time

IMPORTED_AT = time.time()
"""No module of kernels was read before this, since each imports this package."""
