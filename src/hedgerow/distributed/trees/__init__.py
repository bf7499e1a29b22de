"""Growing a tree on a cluster."""
