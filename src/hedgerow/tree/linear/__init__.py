"""Learning a tree with a short formula in each leaf. ``grower`` describes the method."""

from hedgerow.tree.linear.formulas import Formulas
from hedgerow.tree.linear.grower import LinearLimits, grow_linear

__all__ = ["Formulas", "LinearLimits", "grow_linear"]
