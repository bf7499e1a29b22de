"""The self-sizing trees: recoding, growing with one path for each row, and choosing a size."""
