"""The checks that fit many models: against rivals on the same folds, and on resampled rows."""
