"""Split criteria, which score splits for the grower. ``interface`` says what one must provide."""
