"""Nearest neighbours whose training rows stay on the workers."""
