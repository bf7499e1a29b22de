"""The vector instructions of the brute-force scan."""
