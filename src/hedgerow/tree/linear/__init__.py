"""Learning a tree with a short formula in each leaf. ``grower`` describes the method."""
