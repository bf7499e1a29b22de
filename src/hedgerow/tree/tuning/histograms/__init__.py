"""Growing the self-sizing trees of large tables from histograms, without sorting the features."""
