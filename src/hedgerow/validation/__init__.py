"""Checks that fit many models: other models on the same folds, and refits on resampled rows."""
