"""Exact nearest neighbours: the search, and the models that vote on what it finds."""

from hedgerow.neighbors.index import NeighborIndex

__all__ = ["NeighborIndex"]
