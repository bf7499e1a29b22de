"""Changing a tree or a scorecard by hand. Each edit gives a new model, which records it."""

from hedgerow.edit.cards import drop, rebin
from hedgerow.edit.table import refit
from hedgerow.edit.trees import merge, split

__all__ = ["drop", "merge", "rebin", "refit", "split"]
