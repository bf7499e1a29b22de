"""Neighbours models of a SciPy sparse matrix, which is never made dense.

``values`` stands in for an encoded table, ``space`` scales it and ``points`` searches it, so the
voting and tuning are those of any table. ``model`` reads new rows, and ``fit`` puts it together.
"""
