"""Decision trees: one grower, its pruners, and the frozen tree that they make."""

from hedgerow.core.condition import Condition
from hedgerow.tree.model import Tree
from hedgerow.tree.node import Node

__all__ = ["Condition", "Node", "Tree"]
