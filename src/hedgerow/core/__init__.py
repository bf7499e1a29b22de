"""What every kind of model shares: learners, losses, weights, decisions, folds and intervals."""
