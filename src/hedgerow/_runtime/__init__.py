"""Compiling, threads, progress and hashing. Nothing here knows of tables or models."""
