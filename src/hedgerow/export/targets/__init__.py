"""One module for each language that a model is exported to."""
