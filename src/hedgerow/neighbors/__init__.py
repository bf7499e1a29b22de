"""Exact nearest neighbours: the search, and the models that vote on what it finds."""

from hedgerow.neighbors.search.index import NeighborIndex

__all__ = ["NeighborIndex"]
