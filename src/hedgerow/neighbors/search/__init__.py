"""Exact nearest-neighbour search over points. It knows nothing of voting."""
