"""Numbers, dates, times and categories as people spell them."""
