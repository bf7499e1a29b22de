"""Scorecards, and the smooth additive fit that they copy."""
