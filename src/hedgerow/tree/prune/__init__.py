"""Ways of making a grown tree smaller."""
