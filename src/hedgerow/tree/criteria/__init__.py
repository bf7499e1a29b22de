"""Split criteria: how good each feature's best split is at a node."""
